/* What the launcher's console keeps and shows, with time moved by hand. */
#include "cli/console/console.h"
#include "support/command_memory.h"

#include <fcntl.h>
#include <unistd.h>

enum { MIB = 1 << 20, AN_HOUR = 3600 };

struct console_trial {
  struct console console;
  struct rank_output output;
};

static void open_trial(struct console_trial *t, bool is_terminal) {
  *t = (struct console_trial){.output = {STDOUT_FILENO, .label = "[0] "}};
  t->console.streams[0].is_terminal = is_terminal;
  t->console.streams[0].kept_up_at = clock_now();
  console_join(&t->console, &t->output);
}

static void close_trial(struct console_trial *t) {
  console_end(&t->console, &t->output);
  queue_free(&t->console.streams[0].unwritten);
}

static void print(struct console_trial *t, const char *text) {
  console_add(&t->console, &t->output, text, strlen(text));
}

static void assert_shows(struct console_trial *t, const char *text) {
  t->output.moved_at -= AN_HOUR;
  t->console.streams[0].next_drawing = 0;
  console_tick(&t->console);
  struct byte_queue *q = &t->console.streams[0].unwritten;
  queue_add(q, "", 1);
  assert_string_equal(queue_front(q), text);
  queue_keep_last(q, 0);
}

TEST(a_prompt_is_shown_and_its_line_goes_on) {
  struct console_trial t;
  open_trial(&t, true);
  print(&t, "one\n\nName? ");
  assert_shows(&t, "[0] one\n[0] \n[0] Name? ");
  print(&t, "Ada\r\n");
  assert_shows(&t, "Ada\r\n");
  close_trial(&t);
}

TEST(a_bar_may_return_before_or_after_its_text) {
  struct console_trial t;
  open_trial(&t, false);
  print(&t, "1%\r");
  assert_shows(&t, "[0] 1%\n");
  print(&t, "2%\r3%\r");
  assert_shows(&t, "[0] 3%\n");
  assert_shows(&t, "");
  print(&t, "\r   \r\rdone\n");
  assert_shows(&t, "[0] done\n");
  close_trial(&t);
}

TEST(only_a_terminal_that_has_stalled_for_long_loses_output) {
  for (int is_terminal = 0; is_terminal < 2; is_terminal++) {
    struct console_trial t;
    open_trial(&t, is_terminal);
    struct console_stream *s = &t.console.streams[0];
    while (console_has_room(&t.console))
      print(&t, "a line of output\n");
    assert_in_range(console_backlog(&t.console), MIB, MIB + 100);
    s->kept_up_at -= AN_HOUR;
    assert_int_equal(console_has_room(&t.console), is_terminal);
    print(&t, "more\n");
    assert_int_equal(queue_contains(&s->unwritten, "more"), !is_terminal);
    int ends[2];
    require(!pipe2(ends, O_NONBLOCK), "no pipe");
    console_serve(&t.console, (struct pollfd[CONSOLE_FDS]){{ends[1], POLLOUT, POLLOUT}});
    assert_int_equal(queue_contains(&s->unwritten, "5 bytes of output were left out"), is_terminal);
    print(&t, "again\n");
    assert_true(queue_contains(&s->unwritten, "again"));
    close(ends[0]);
    close(ends[1]);
    close_trial(&t);
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(a_prompt_is_shown_and_its_line_goes_on),
      cmocka_unit_test(a_bar_may_return_before_or_after_its_text),
      cmocka_unit_test(only_a_terminal_that_has_stalled_for_long_loses_output)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
