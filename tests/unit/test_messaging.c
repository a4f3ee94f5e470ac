/* Relays on a ring, whose cables have very different speeds. Each rank learns in its own time of a
 * recovery that costs a cable, and then of the growth that takes it back. */
#include "support/test.h"

#include "base/random.h"
#include "protocol/relay/messaging.h"

enum { RANKS = 5, LOST_CABLE = 0, MESSAGES = 60, LONG_WORDS = 20000, SEEDS = 60 };

struct message {
  struct message_op send, receive;
  uint32_t sent[LONG_WORDS], received[LONG_WORDS];
};

struct rank {
  struct relay relay;
  struct endpoint endpoint;
  struct contact contacts[RANKS];
  bool is_cut[RANKS];
  enum { BEFORE_RECOVERY, RECOVERED, GROWN } stage;
  int speeds[2]; /* by port: the chance in 64 that it passes a packet on */
};

static struct world {
  struct random chance;
  rondo_topology *ring;
  struct rank ranks[RANKS], *sender, *receiver; /* the ends of the lost cable */
  struct message messages[MESSAGES];
  int sends, receives;
} world;

static bool one_in(int n) { return random_below(&world.chance, n) == 0; }

static size_t write_nothing(__attribute__((unused)) void *driver, __attribute__((unused)) int port,
                            __attribute__((unused)) const struct iovec *parts,
                            __attribute__((unused)) int count) {
  return 0;
}

static void start_rank(struct rank *r, int number) {
  static const double rates[RANKS] = {1, 1, 1, 1, 1};
  *r = (struct rank){.endpoint.contacts = r->contacts};
  for (int other = 0; other < RANKS; other++)
    r->contacts[other].rank = other;
  for (int port = 0; port < 2; port++)
    r->speeds[port] = 1 << random_below(&world.chance, 7);
  assert_ok(relay_init(&r->relay, (struct route_map){world.ring, rates, r->is_cut}, number,
                       write_nothing, r));
  endpoint_open(&r->relay, &r->endpoint);
}

static void enter_next_view(struct rank *r) {
  r->is_cut[LOST_CABLE] = r->stage++ == BEFORE_RECOVERY;
  if (r->stage == RECOVERED)
    relay_end_generation(&r->relay, 1);
  else
    relay_note_growth(&r->relay);
}

static void pass_packets(struct rank *r) {
  relay_advance(&r->relay);
  for (int port = 0; port < 2; port++) {
    if ((int)random_below(&world.chance, 64) >= r->speeds[port])
      continue;
    struct packet *packet = outbox_take(&r->relay.outboxes[port]);
    struct rank *next = &world.ranks[port_peer(world.ring, r->relay.rank, port)];
    assert_true(!packet || relay_receive(&next->relay, packet));
  }
}

static void send_next(void) {
  struct message *m = &world.messages[world.sends];
  size_t words = one_in(8) ? LONG_WORDS : 1;
  m->sent[0] = m->sent[words - 1] = world.sends++;
  m->send = (struct message_op){&world.sender->endpoint, .peer = world.receiver->relay.rank,
                                .buffer = (char *)m->sent, .length = words * sizeof *m->sent};
  assert_ok(messaging_send(&world.sender->relay, &m->send));
}

static void receive_next(void) {
  struct message *m = &world.messages[world.receives++];
  m->receive =
      (struct message_op){&world.receiver->endpoint, .peer = MESSAGING_ANY, .tag = MESSAGING_ANY,
                          .buffer = (char *)m->received, .length = sizeof m->received};
  messaging_receive(&world.receiver->relay, &m->receive);
}

static bool all_have_arrived(void) {
  for (int i = 0; i < world.receives; i++)
    if (world.messages[i].receive.state != MESSAGE_OP_DONE)
      return false;
  return world.receives == MESSAGES;
}

static void take_step(struct rank *r) {
  bool may_grow = world.sends > MESSAGES / 2;
  if ((r->stage == BEFORE_RECOVERY || (r->stage == RECOVERED && may_grow)) && one_in(20))
    enter_next_view(r);
  if (r == world.sender && r->stage > BEFORE_RECOVERY && world.sends < MESSAGES && one_in(3))
    send_next();
  if (r == world.receiver && r->stage > BEFORE_RECOVERY && world.receives < MESSAGES && one_in(3))
    receive_next();
  pass_packets(r);
}

static void run(uint64_t seed) {
  world.chance.state = seed;
  world.sends = world.receives = 0;
  for (int rank = 0; rank < RANKS; rank++)
    start_rank(&world.ranks[rank], rank);
  for (int steps = 0; !all_have_arrived(); steps++) {
    require(steps < 1000000, "seed %d: a message is lost", (int)seed);
    take_step(&world.ranks[random_below(&world.chance, RANKS)]);
  }
  for (int i = 0; i < MESSAGES; i++) {
    const struct message *m = &world.messages[i];
    require(m->receive.length == m->send.length && !memcmp(m->received, m->sent, m->send.length),
            "seed %d: receive %d gave message %u", (int)seed, i, m->received[0]);
  }
  for (struct rank *r = world.ranks; r < world.ranks + RANKS; r++) {
    endpoint_close(&r->relay, &r->endpoint);
    relay_clear(&r->relay);
  }
}

TEST(messages_keep_their_order_when_a_shorter_route_comes_back) {
  assert_ok(rondo_topology_parse("ring:5", &world.ring));
  world.sender = &world.ranks[arc_tail(world.ring, 2 * LOST_CABLE)];
  world.receiver = &world.ranks[arc_head(world.ring, 2 * LOST_CABLE)];
  for (uint64_t seed = 0; seed < SEEDS; seed++)
    run(seed);
  rondo_topology_free(world.ring);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(messages_keep_their_order_when_a_shorter_route_comes_back)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
