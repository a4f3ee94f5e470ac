#include "console.h"

#include "cli/cli.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <unistd.h>

enum {
  MICROSECONDS_TO_WRITE = 20000,
  USUAL_HEIGHT = 24,
  MOST_BACKLOG = 1 << 20,
  SECONDS_TO_AWAIT_TERMINAL = 120
};

#define SECONDS_A_DRAWING 0.1
#define SECONDS_A_LOGGED_BAR 5.0

#define ERASE_BELOW "\r\033[J"
#define CURSOR_UP "\033[A"
#define WRAP_OFF "\033[?7l"
#define WRAP_ON "\033[?7h"

static void interrupt_write(__attribute__((unused)) int number) {}

void console_open(struct console *c) {
  struct stat out, errors;
  const char *kind = getenv("TERM");
  *c = (struct console){.is_one_file = !fstat(STDOUT_FILENO, &out) &&
                                       !fstat(STDERR_FILENO, &errors) &&
                                       out.st_dev == errors.st_dev && out.st_ino == errors.st_ino};
  for (int i = 0; i < CONSOLE_FDS; i++)
    c->streams[i].is_terminal = isatty(STDOUT_FILENO + i) && !(kind && !strcmp(kind, "dumb"));
  sigaction(SIGALRM, &(struct sigaction){.sa_handler = interrupt_write}, NULL);
}

void console_join(struct console *c, struct rank_output *o) {
  struct rank_output **end = &c->outputs;
  while (*end && strverscmp((*end)->label, o->label) <= 0)
    end = &(*end)->next;
  o->next = *end;
  *end = o;
}

static struct console_stream *stream_for(struct console *c, int fd) {
  return &c->streams[c->is_one_file ? 0 : fd - STDOUT_FILENO];
}

bool console_is_terminal(struct console *c, int fd) { return stream_for(c, fd)->is_terminal; }

/* ---- Lines ---- */

static void put_text(struct console_stream *s, const char *text) {
  queue_add(&s->unwritten, text, strlen(text));
}

static void erase_bars(struct console_stream *s) {
  for (; s->bars_shown > 0; s->bars_shown--)
    put_text(s, s->bars_shown > 1 ? CURSOR_UP : ERASE_BELOW);
}

static void end_line(struct console_stream *s) {
  put_text(s, s->in_mid_line ? "\n" : "");
  s->in_mid_line = NULL;
}

static void put(struct console *c, const struct rank_output *o, const char *bytes, size_t length) {
  struct console_stream *s = stream_for(c, o->fd);
  if (length == 0 || s->error)
    return;
  erase_bars(s);
  if (s->in_mid_line != o)
    end_line(s);
  for (const char *end = bytes + length; bytes < end;) {
    const char *newline = memchr(bytes, '\n', end - bytes), *next = newline ? newline + 1 : end;
    put_text(s, s->in_mid_line ? "" : o->label);
    queue_add(&s->unwritten, bytes, next - bytes);
    s->in_mid_line = newline ? NULL : o;
    bytes = next;
  }
}

static bool is_full(const struct console_stream *s) {
  return queue_length(&s->unwritten) >= MOST_BACKLOG;
}

static bool is_given_up(const struct console_stream *s) {
  return s->left_out > 0 ||
         (s->is_terminal && is_full(s) && clock_now() > s->kept_up_at + SECONDS_TO_AWAIT_TERMINAL);
}

static void tell_of_gap(struct console *c, struct console_stream *s) {
  char line[128];
  if (s->left_out == 0)
    return;
  snprintf(line, sizeof line,
           "rondo: the terminal stalled, so %zu bytes of output were left out here\n", s->left_out);
  s->left_out = 0;
  put(c, &(struct rank_output){STDOUT_FILENO + (int)(s - c->streams), .label = ""}, line,
      strlen(line));
}

static void put_finished(struct console *c, struct rank_output *o) {
  struct console_stream *s = stream_for(c, o->fd);
  if (is_given_up(s))
    s->left_out += queue_length(&o->finished);
  else
    put(c, o, queue_front(&o->finished), queue_length(&o->finished));
  queue_keep_last(&o->finished, 0);
}

void console_add(struct console *c, struct rank_output *o, const char *bytes, size_t length) {
  rank_output_add(o, bytes, length);
  put_finished(c, o);
}

void console_end(struct console *c, struct rank_output *o) {
  rank_output_end(o);
  put_finished(c, o);
  queue_free(&o->finished);
  if (o->is_redrawn)
    erase_bars(stream_for(c, o->fd));
}

void console_say(struct console *c, const char *lines) {
  static const struct rank_output launcher = {.fd = STDERR_FILENO, .label = ""};
  put(c, &launcher, lines, strlen(lines));
}

/* ---- Bars ---- */

/* The cursor cannot go back to a row that has left the screen. */
static int room_for_bars(int fd) {
  struct winsize size = {0};
  ioctl(fd, TIOCGWINSZ, &size);
  return MAX(1, (size.ws_row ? size.ws_row : USUAL_HEIGHT) - 1);
}

static void put_bars(struct console_stream *s, const struct rank_output *o, int room) {
  for (const struct output_row *row = o->rows; row < o->rows + MOST_ROWS; row++) {
    if (!output_row_shows_bar(row) || s->bars_shown == room)
      continue;
    end_line(s);
    put_text(s, !s->is_terminal ? "" : s->bars_shown++ > 0 ? "\n" WRAP_OFF : WRAP_OFF);
    put_text(s, o->label);
    queue_add(&s->unwritten, queue_front(&row->text), queue_length(&row->text));
    put_text(s, s->is_terminal ? WRAP_ON : "\n");
  }
}

static void draw_bars(struct console *c, struct console_stream *s) {
  bool is_stale = s->is_terminal && s->bars_shown == 0;
  for (const struct rank_output *o = c->outputs; o; o = o->next)
    is_stale |= stream_for(c, o->fd) == s && o->is_redrawn;
  if (!is_stale)
    return;
  size_t before = queue_length(&s->unwritten);
  int room = room_for_bars(STDOUT_FILENO + (int)(s - c->streams));
  erase_bars(s);
  for (struct rank_output *o = c->outputs; o; o = o->next) {
    if (stream_for(c, o->fd) != s)
      continue;
    if (s->is_terminal || o->is_redrawn)
      put_bars(s, o, room);
    o->is_redrawn = false;
  }
  if (queue_length(&s->unwritten) > before)
    s->next_drawing = clock_now() + (s->is_terminal ? SECONDS_A_DRAWING : SECONDS_A_LOGGED_BAR);
}

void console_tick(struct console *c) {
  double now = clock_now();
  for (struct rank_output *o = c->outputs; o; o = o->next) {
    if (queue_length(&stream_for(c, o->fd)->unwritten) > PIPE_BUF)
      o->moved_at = now; /* the rest of its line may only be waiting to be read */
    rank_output_tick(o, now);
    put_finished(c, o);
  }
  for (struct console_stream *s = c->streams; s < c->streams + CONSOLE_FDS; s++)
    if (!s->error && queue_length(&s->unwritten) < PIPE_BUF && now >= s->next_drawing)
      draw_bars(c, s);
}

/* ---- Writing ---- */

size_t console_backlog(const struct console *c) {
  return queue_length(&c->streams[0].unwritten) + queue_length(&c->streams[1].unwritten);
}

bool console_has_room(const struct console *c) {
  for (const struct console_stream *s = c->streams; s < c->streams + CONSOLE_FDS; s++)
    if (is_full(s) && !is_given_up(s))
      return false;
  return true;
}

void console_watch(const struct console *c, struct pollfd *fds) {
  for (int i = 0; i < CONSOLE_FDS; i++) {
    bool has_bytes = queue_length(&c->streams[i].unwritten) > 0;
    fds[i] = (struct pollfd){has_bytes ? STDOUT_FILENO + i : -1, POLLOUT, 0};
  }
}

static void set_alarm(int microseconds) {
  setitimer(ITIMER_REAL, &(struct itimerval){{0, microseconds}, {0, microseconds}}, NULL);
}

/* The descriptors are shared with other processes, so they stay blocking. A terminal that polls as
 * writable may take a single byte, so an alarm ends the write. */
void console_serve(struct console *c, const struct pollfd *fds) {
  for (int i = 0; i < CONSOLE_FDS; i++) {
    struct console_stream *s = &c->streams[i];
    size_t backlog = queue_length(&s->unwritten);
    if (backlog == 0)
      s->kept_up_at = clock_now();
    if (!fds[i].revents)
      continue;
    set_alarm(MICROSECONDS_TO_WRITE);
    s->error = queue_write(&s->unwritten, fds[i].fd, SIZE_MAX) ? 0 : errno;
    set_alarm(0);
    if (s->error)
      queue_free(&s->unwritten);
    if (queue_length(&s->unwritten) < backlog) {
      s->kept_up_at = clock_now();
      tell_of_gap(c, s);
    }
  }
}
