/* Reliable delivery: its round bounds, its erasure code, and its answer to garbled frames. */
#include "support/test.h"

#include "base/random.h"
#include "faults/faults.h"
#include "protocol/control/control.h"

#include <malloc.h>

enum { MOST_TARGETS = 16, LARGE = 10000 };

static rondo_topology *hyperring(int nodes) {
  char name[32];
  rondo_topology *t;
  snprintf(name, sizeof name, "hyperring:%d", nodes);
  assert_ok(rondo_topology_parse(name, &t));
  return t;
}

static int round_bound(int distance) { return MAX(4, log2_up(distance) + 3); }

static void check_rounds(const rondo_topology *t, const bool *dead, const int *targets, int count) {
  int broadcast, sends[MOST_TARGETS];
  assert_ok(count_delivery_rounds(t, dead, targets, count, &broadcast, sends));
  assert_in_range(broadcast, 1, MAX(4, log2_up(t->nodes) + 2));
  for (int i = 0; i < count; i++)
    assert_in_range(sends[i], 1, round_bound(MIN(targets[i], t->nodes - targets[i])));
}

/* All ranks are alike, so rank 0 stands for every source. */
TEST(every_set_of_failures_in_small_hyperrings) {
  for (int nodes = 2; nodes <= 16; nodes++) {
    rondo_topology *t = hyperring(nodes);
    for (unsigned set = 0; set < 1U << nodes; set += 2) {
      if (__builtin_popcount(set) != topology_degree(t, 0) - 1)
        continue;
      bool dead[MOST_TARGETS] = {false};
      int targets[MOST_TARGETS], count = 0;
      for (int rank = 1; rank < nodes; rank++) {
        dead[rank] = set >> rank & 1;
        if (!dead[rank])
          targets[count++] = rank;
      }
      check_rounds(t, dead, targets, count);
    }
    rondo_topology_free(t);
  }
}

/* Deaths spread evenly would hardly ever touch a path, so most fall next to one of the ends. */
TEST(random_failures_in_a_large_hyperring) {
  rondo_topology *t = hyperring(LARGE);
  int degree = topology_degree(t, 0);
  struct random random = {5};
  for (int run = 0; run < 3; run++) {
    static bool dead[LARGE];
    memset(dead, 0, sizeof dead);
    int targets[MOST_TARGETS];
    for (int i = 0; i < MOST_TARGETS; i++)
      targets[i] = 1 + (int)random_below(&random, (LARGE - 1) >> (i + run) % 13);
    for (int deaths = 0; deaths < degree - 1;) {
      int victim = run % 3 == 2 ? (int)random_below(&random, LARGE)
                                : port_peer(t, run % 3 * targets[0], random_below(&random, degree));
      deaths += victim != 0 && victim != targets[0] && !dead[victim];
      dead[victim] = victim != 0 && victim != targets[0];
    }
    for (int i = 1; i < MOST_TARGETS; i++)
      targets[i] = dead[targets[i]] ? targets[0] : targets[i];
    check_rounds(t, dead, targets, MOST_TARGETS);
  }
  rondo_topology_free(t);
}

TEST(one_death_more_is_too_many) {
  rondo_topology *t = hyperring(16);
  bool dead[16] = {false};
  for (int port = 0; port < topology_degree(t, 0); port++)
    dead[port_peer(t, 0, port)] = true;
  assert_fails(count_delivery_rounds(t, dead, NULL, 0, &(int){0}, NULL), RONDO_FAULTY, "never");
  rondo_topology_free(t);
}

TEST(any_shares_in_any_order_give_the_stripe_back) {
  enum { LONGEST = 100, ROOM = ERASURE_MAX_SHARES * LONGEST };
  struct random random = {6};
  for (int run = 0; run < 400; run++) {
    int count = 1 + (int)random_below(&random, run % 8 ? 8 : ERASURE_MAX_SHARES);
    struct stripe_shape shape = {1 + (int)random_below(&random, count),
                                 1 + random_below(&random, LONGEST)};
    uint8_t stripe[ROOM], received[ROOM], scratch[ROOM], shares[ERASURE_MAX_SHARES] = {0};
    for (size_t i = 0; i < sizeof stripe; i++)
      stripe[i] = (uint8_t)random_next(&random);
    for (int i = 0; i < count; i++) {
      size_t other = random_below(&random, i + 1);
      shares[i] = shares[other];
      shares[other] = (uint8_t)i;
    }
    for (int i = 0; i < shape.pieces; i++)
      erasure_encode(shape, stripe, shares[i], received + i * shape.piece_bytes);
    erasure_decode(shape, received, shares, scratch);
    assert_memory_equal(received, stripe, shape.pieces * shape.piece_bytes);
  }
}

/* Small numbers get past the first checks, and so reach the code behind them. */
TEST(garbled_frames_cost_the_cable_and_nothing_else) {
  rondo_topology *t = hyperring(4);
  struct random random = {7};
  int cuts = 0;
  for (int run = 0; run < 4000; run++) {
    struct control control;
    assert_ok(control_init(&control, t, 1, 1, 0));
    if (run % 2)
      membership_join(&control.membership, (struct view_request){0}, (const uint64_t[4]){0});
    unicast_send(&control.unicast, 0, "text", 4, run % 3);
    for (int i = 0; i < 12; i++) {
      uint8_t body[16] = {(uint8_t)random_below(&random, FRAME_TYPES + 1)};
      for (size_t at = 1; at < sizeof body; at++)
        body[at] = (uint8_t)random_below(&random, random_below(&random, 8) ? 3 : 16);
      control_receive(&control, i % 3, body, random_below(&random, sizeof body + 1));
      free(control_next_frame(&control, i % 3));
    }
    cuts += !control_is_open(&control, 0);
    assert_false(control.mesh.pool.failed);
    control_clear(&control);
  }
  assert_true(cuts > 1000);
  rondo_topology_free(t);
}

/* Moves up to `count` frames over the one cable of a line of two. */
static void carry(struct control *from, struct control *to, int count) {
  for (struct frame *frame; count-- > 0 && (frame = control_next_frame(from, 0)); free(frame))
    control_receive(to, 0, frame->bytes + FRAME_PREFIX, frame->size - FRAME_PREFIX);
}

/* A block this large is always mapped by itself. A sanitizer's allocator counts none. */
TEST(half_a_message_is_freed_once_its_sender_is_out_of_reach) {
  enum { BYTES = 100 << 20 };
  rondo_topology *t;
  struct control sender, receiver;
  assert_ok(rondo_topology_parse("line:2", &t));
  assert_ok(control_init(&sender, t, 0, 1, 0));
  assert_ok(control_init(&receiver, t, 1, 1, 0));
  struct reliable_message *large = calloc(1, sizeof *large + BYTES);
  large->bytes = BYTES;
  size_t before = mallinfo2().hblkhd;
  broadcast_post(&sender.broadcast, message_new(0, 0));
  broadcast_post(&sender.broadcast, large);
  unicast_send(&sender.unicast, 1, large->data, BYTES, 0);
  carry(&sender, &receiver, 10);
  assert_true(before == 0 || mallinfo2().hblkhd >= before + (size_t)2 * BYTES);

  control_lose(&receiver, 0, CUT_CLOSED);
  assert_true(mallinfo2().hblkhd < before + BYTES);
  assert_non_null(broadcast_peek(&receiver.broadcast, 0));
  broadcast_take(&receiver.broadcast, 0);
  assert_null(broadcast_peek(&receiver.broadcast, 0));
  control_clear(&sender);
  control_clear(&receiver);
  rondo_topology_free(t);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(every_set_of_failures_in_small_hyperrings),
      cmocka_unit_test(random_failures_in_a_large_hyperring),
      cmocka_unit_test(one_death_more_is_too_many),
      cmocka_unit_test(any_shares_in_any_order_give_the_stripe_back),
      cmocka_unit_test(half_a_message_is_freed_once_its_sender_is_out_of_reach),
      cmocka_unit_test(garbled_frames_cost_the_cable_and_nothing_else)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
