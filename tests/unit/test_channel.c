/* The channel between a launcher and an agent, over pipes that are cut at random. */
#include "base/random.h"
#include "cli/channel/channel.h"
#include "support/command_memory.h"

#include <fcntl.h>
#include <signal.h>
#include <unistd.h>

enum { SEEDS = 20, BYTES = 1 << 20, MOST_A_TURN = 20000, TURNS_A_CUT = 15 };

struct channel_end {
  struct agent_channel channel;
  size_t added, taken;
};

static char byte_at(size_t position) { return (char)random_next(&(struct random){position}); }

static void connect_ends(struct channel_end ends[2]) {
  int pipes[2][2];
  require(!pipe2(pipes[0], O_NONBLOCK) && !pipe2(pipes[1], O_NONBLOCK), "no pipes");
  for (int i = 0; i < 2; i++) {
    struct agent_connection old = channel_move(
        &ends[i].channel, (struct agent_connection){.in = pipes[i][0], .out = pipes[!i][1]});
    connection_close(&old);
  }
}

static void open_ends(struct channel_end ends[2]) {
  for (int i = 0; i < 2; i++)
    ends[i] = (struct channel_end){.channel.connection = {.in = -1, .out = -1}};
  connect_ends(ends);
}

static void close_ends(struct channel_end ends[2]) {
  channel_close(&ends[0].channel);
  channel_close(&ends[1].channel);
}

static void add(struct channel_end *e, size_t length) {
  for (; length > 0; length--)
    queue_add(&e->channel.outgoing, &(char){byte_at(e->added++)}, 1);
  channel_flush(&e->channel);
}

static void serve(struct channel_end *e, bool has_room) {
  struct pollfd fds[CHANNEL_FDS];
  channel_watch(&e->channel, fds);
  poll(fds, CHANNEL_FDS, 0);
  channel_serve(&e->channel, fds, has_room);
  for (struct byte_queue *q = &e->channel.incoming; queue_length(q) > 0;
       queue_drop(q, 1), e->taken++)
    require(*queue_front(q) == byte_at(e->taken), "byte %zu is wrong", e->taken);
}

TEST(every_byte_arrives_once_whatever_is_cut) {
  for (uint64_t seed = 0; seed < SEEDS; seed++) {
    struct random random = {seed};
    struct channel_end ends[2];
    open_ends(ends);
    while (ends[0].taken < BYTES || ends[1].taken < BYTES) {
      struct channel_end *e = &ends[random_below(&random, 2)];
      size_t length = random_below(&random, MOST_A_TURN);
      add(e, MIN(length, BYTES - e->added));
      serve(e, random_below(&random, 4) > 0);
      assert_false(e->channel.has_ended);
      if (random_below(&random, TURNS_A_CUT) == 0)
        connect_ends(ends);
    }
    assert_int_equal(ends[0].taken + ends[1].taken, 2 * BYTES);
    close_ends(ends);
  }
}

TEST(a_receiver_without_room_acknowledges_nothing) {
  struct channel_end ends[2];
  open_ends(ends);
  add(&ends[0], BYTES);
  while (ends[1].taken < BYTES) {
    serve(&ends[1], false);
    serve(&ends[0], true);
  }
  assert_int_equal(queue_length(&ends[0].channel.outgoing), BYTES);
  serve(&ends[1], true);
  serve(&ends[0], true);
  assert_int_equal(queue_length(&ends[0].channel.outgoing), 0);
  close_ends(ends);
}

TEST(a_goodbye_counts_even_behind_a_full_pipe_but_a_cut_does_not) {
  for (int says_goodbye = 0; says_goodbye < 2; says_goodbye++) {
    struct channel_end ends[2];
    open_ends(ends);
    add(&ends[0], BYTES);
    serve(&ends[1], true);
    assert_int_equal(write(ends[0].channel.connection.out, "\n", says_goodbye), says_goodbye);
    channel_close(&ends[0].channel);
    while (ends[1].channel.connection.in >= 0)
      serve(&ends[1], true);
    assert_int_equal(ends[1].channel.has_ended, says_goodbye);
    close_ends(ends);
  }
}

TEST(a_packet_of_another_stream_ends_the_connection) {
  struct channel_end ends[2];
  open_ends(ends);
  ends[0].channel.acknowledged = ends[0].channel.sent = 1;
  add(&ends[0], 1);
  serve(&ends[1], true);
  assert_true(ends[1].channel.has_ended);
  assert_int_equal(ends[1].taken, 0);
  close_ends(ends);
}

int main(void) {
  signal(SIGPIPE, SIG_IGN);
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(every_byte_arrives_once_whatever_is_cut),
      cmocka_unit_test(a_receiver_without_room_acknowledges_nothing),
      cmocka_unit_test(a_goodbye_counts_even_behind_a_full_pipe_but_a_cut_does_not),
      cmocka_unit_test(a_packet_of_another_stream_ends_the_connection)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
