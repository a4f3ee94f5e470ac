/* The checker, the search and the checks on message sets must each catch a broken algorithm. */
#include "support/test.h"

#include "base/random.h"
#include "base/util.h"
#include "protocol/elections/elections.h"
#include "protocol/ring/arrangement.h"
#include "protocol/ring/message_set.h"
#include "study/ring/orders.h"

static rondo_outcome search(const rondo_protocol *protocol, size_t nodes, unsigned every) {
  rondo_election election = {.size = sizeof election, .protocol = protocol, .nodes = nodes};
  rondo_election *witness;
  rondo_outcome worst = {.size = sizeof worst}, replayed = {.size = sizeof replayed};
  rondo_search found = {.size = sizeof found, .worst = &worst};
  assert_ok(rondo_elect_search(&election, RONDO_EVERY_RING | every, &found, &witness));
  assert_ok(rondo_elect(witness, &replayed));
  assert_int_equal(replayed.verdict, worst.verdict);
  rondo_witness_free(witness);
  return worst;
}

static void assert_caught(const rondo_protocol *protocol, rondo_verdict verdict,
                          const char *words) {
  for (unsigned every = 0; every <= RONDO_EVERY_ORDER; every += RONDO_EVERY_ORDER) {
    rondo_outcome outcome = search(protocol, 4, every);
    assert_int_equal(outcome.verdict, verdict);
    require(strstr(outcome.fault, words), "'%s' lacks '%s'", outcome.fault, words);
  }
}

static rondo_protocol chang_roberts_with(void (*receive)(rondo_node *, void *,
                                                         const rondo_message *)) {
  rondo_protocol protocol = chang_roberts_protocol;
  protocol.receive = receive;
  return protocol;
}

/* Franklin's algorithm, but taking any two messages for one from each side. */
struct careless {
  uint64_t heard, rival;
  bool passive;
};

static void careless_franklin(rondo_node *node, void *memory, const rondo_message *message) {
  struct careless *state = memory;
  uint64_t id = rondo_node_id(node);
  if (state->passive) {
    rondo_node_forward(node, message);
    return;
  }
  state->rival = MAX(state->rival, message->words[0]);
  if (++state->heard < 2)
    return;
  if (state->rival == id)
    elect_knowing(node, id);
  else if (state->rival < id)
    send_both_ways(node, 0, id);
  *state = (struct careless){.passive = state->rival > id};
}

TEST(a_race_that_unit_delays_hide_is_found) {
  rondo_protocol broken = franklin_protocol;
  broken.receive = careless_franklin;
  broken.state_size = sizeof(struct careless);
  assert_int_equal(search(&broken, 3, 0).verdict, RONDO_SOLVED);
  assert_int_not_equal(search(&broken, 4, RONDO_EVERY_ORDER).verdict, RONDO_SOLVED);
}

#define RECEIVE(name)                                                     \
  static void name(rondo_node *node, __attribute__((unused)) void *state, \
                   const rondo_message *message)

RECEIVE(beats_one_neighbour) {
  if (message->words[0] < rondo_node_id(node))
    rondo_node_declare_leader(node);
}
RECEIVE(believes_its_neighbour) { rondo_node_know_maximum(node, message->words[0]); }
RECEIVE(forwards_everything) { rondo_node_forward(node, message); }
RECEIVE(sends_back) { RONDO_SEND(node, message->from, 0, 1); }
RECEIVE(sends_a_new_kind) { RONDO_SEND(node, RONDO_RIGHT, 1, message->words[0]); }
RECEIVE(holds_for_ever) { (void)message, rondo_node_hold(node); }

TEST(each_kind_of_fault_is_named) {
  rondo_protocol broken = chang_roberts_with(beats_one_neighbour);
  assert_caught(&broken, RONDO_WRONG, "declared themselves leader");
  broken = chang_roberts_with(believes_its_neighbour);
  assert_caught(&broken, RONDO_WRONG, "took the maximum for 1");
  broken = chang_roberts_with(forwards_everything);
  assert_caught(&broken, RONDO_ENDLESS, "still busy");
  broken = chang_roberts_with(holds_for_ever);
  assert_caught(&broken, RONDO_DEADLOCK, "no node is leader");
  broken = le_lann_protocol;
  broken.bound = triangular_bound;
  assert_caught(&broken, RONDO_OVER_BOUND, "bound of 10");
}

TEST(goals_that_are_only_claimed_are_missed) {
  static const struct {
    const rondo_protocol *protocol;
    rondo_goal goal;
    const char *words;
  } claims[] = {{&chang_roberts_protocol, RONDO_GOAL_A, "some node does not know the maximum"},
                {&ghs_protocol, RONDO_GOAL_B, "no node knows the maximum"},
                {&peterson_protocol, RONDO_GOAL_C, "the maximum's owner"},
                {&franklin_protocol, RONDO_GOAL_E, "does not know the leader"},
                {&attrition_protocol, RONDO_GOAL_SOLITUDE, "a contender has no answer"},
                {&solitude_protocol, RONDO_GOAL_ATTRITION, "not just one contender"}};
  for (size_t i = 0; i < COUNT_OF(claims); i++) {
    rondo_protocol boastful = *claims[i].protocol;
    boastful.solves = claims[i].goal;
    assert_caught(&boastful, RONDO_DEADLOCK, claims[i].words);
  }
}

TEST(leaving_the_model_is_refused) {
  rondo_protocol broken = chang_roberts_with(sends_back);
  rondo_election election = {.size = sizeof election, .protocol = &broken, .nodes = 3};
  rondo_outcome outcome = {.size = sizeof outcome};
  assert_fails(rondo_elect(&election, &outcome), RONDO_INVALID, "without .bidirectional");
  broken = chang_roberts_with(sends_a_new_kind);
  assert_fails(rondo_elect(&election, &outcome), RONDO_INVALID, "not in .kinds");
  broken = chang_roberts_protocol;
  broken.anonymous = true;
  assert_fails(rondo_elect(&election, &outcome), RONDO_INVALID, "asked for an id");
  broken = attrition_protocol;
  broken.randomized = false;
  assert_fails(rondo_elect(&election, &outcome), RONDO_INVALID, "without .randomized");
  election.protocol = NULL;
  assert_fails(rondo_elect(&election, &outcome), RONDO_INVALID, "needs a name");
}

/* A protocol with no sense in it, whose count depends on the order of every arrival. */
static void chaos_start(rondo_node *node, void *state) {
  uint64_t *history = state;
  *history = fingerprint(*(const uint64_t *)rondo_node_context(node), rondo_node_id(node));
  RONDO_SEND(node, *history & 1, 0, 3);
  if (rondo_node_id(node) == 1)
    rondo_node_declare_leader(node);
}

static void chaos_receive(rondo_node *node, void *state, const rondo_message *message) {
  uint64_t *history = state;
  *history = fingerprint(*history, 2 * message->words[0] + message->from);
  if (message->words[0] > 1 && *history % 3)
    RONDO_SEND(node, *history >> 8 & 1, 0, message->words[0] - 1);
}

TEST(the_reduction_loses_no_worst_case) {
  uint64_t full_states = 0, reduced_states = 0;
  for (uint64_t seed = 0; seed < 60; seed++) {
    rondo_protocol chaos = {
        sizeof chaos,  "chaos",          RONDO_GOAL_D,     chaos_start,
        chaos_receive, sizeof(uint64_t), .context = &seed, .bidirectional = true};
    rondo_election election = {.size = sizeof election, .protocol = &chaos, .nodes = 3 + seed % 3};
    SCOPED_POOL(pool);
    struct setup setup;
    struct orders_result full, reduced;
    assert_ok(setup_prepare(&pool, &election, &setup));
    assert_ok(orders_explore(&pool, &setup, false, &full));
    assert_ok(orders_explore(&pool, &setup, true, &reduced));
    assert_int_equal(reduced.messages, full.messages);
    full_states += full.states;
    reduced_states += reduced.states;

    rondo_outcome outcome = {.size = sizeof outcome};
    election.order = reduced.order;
    assert_ok(rondo_elect(&election, &outcome));
    assert_int_equal(outcome.messages, full.messages);
  }
  assert_true(reduced_states < full_states);
}

static rondo_message_set_report checked(const rondo_message_set *set) {
  rondo_message_set_report report = {.size = sizeof report};
  assert_ok(rondo_message_set_check(set, &report));
  return report;
}

static uint64_t messages_on(const rondo_protocol *protocol, const uint64_t *ids, bool time_n) {
  rondo_election election = {sizeof election, protocol, .nodes = 6, .ids = ids, .time_n = time_n};
  rondo_outcome outcome = {.size = sizeof outcome};
  assert_ok(rondo_elect(&election, &outcome));
  assert_int_equal(outcome.verdict, RONDO_SOLVED);
  return outcome.messages;
}

/* Theorem 2.1: N(s, E) counts an algorithm's messages of length up to n. */
TEST(a_set_sends_what_its_algorithm_does) {
  for (size_t i = 0; !rondo_protocol_at(i)->bidirectional; i++) {
    rondo_message_set *set;
    assert_ok(rondo_message_set_of(rondo_protocol_at(i), 6, &set));
    rondo_message_set_report report = checked(set);
    assert_true(report.exhaustive && report.comparison_based && report.ids == 0);
    uint64_t ids[] = {10, 20, 30, 40, 50, 60}, count;
    do {
      assert_ok(rondo_message_set_count(set, ids, 6, &count));
      assert_int_equal(messages_on(rondo_message_set_protocol(set), ids, false), count);
      assert_int_equal(messages_on(rondo_protocol_at(i), ids, true), count);
    } while (next_ring(ids, 6));
    rondo_message_set_free(set);
  }
}

/* Chang and Roberts's algorithm, in an order that comparisons cannot tell. */
RECEIVE(prefers_odd_ids) {
  uint64_t id = rondo_node_id(node), other = message->words[0];
  if (other % 2 != id % 2 ? other % 2 : other > id)
    rondo_node_forward(node, message);
}

TEST(broken_sets_are_caught) {
  rondo_message_set *set;
  rondo_protocol protocol = chang_roberts_with(prefers_odd_ids);
  assert_ok(rondo_message_set_of(&protocol, 4, &set));
  rondo_message_set_report report = checked(set);
  assert_true(report.exhaustive && !report.comparison_based);
  assert_string_equal(report.why_not_comparison_based, "it has 1,2 but not 1,3");
  assert_int_equal(search(rondo_message_set_protocol(set), 4, 0).verdict, RONDO_SOLVED);
  rondo_message_set_free(set);

  protocol = chang_roberts_with(believes_its_neighbour);
  assert_ok(rondo_message_set_of(&protocol, 4, &set));
  assert_string_equal(checked(set).why_not_exhaustive, "on the ring 1,2, no node hears every id");
  rondo_message_set_free(set);

  protocol = chang_roberts_with(holds_for_ever);
  assert_fails(rondo_message_set_of(&protocol, 4, &set), RONDO_INVALID, "holds messages");
}

static void note_exception(rondo_side to, const char *pattern, bool for_any_ids, void *first) {
  if (!for_any_ids && !*(char *)first)
    sprintf(first, "%c %s", to == RONDO_LEFT ? 'L' : 'R', pattern);
}

TEST(sided_sets_that_look_at_more_than_order_are_caught) {
  char exception[64] = "";
  assert_ok(rondo_sided_sets_of(&chang_roberts_protocol, 4, note_exception, exception));
  assert_string_equal(exception, "");
  rondo_protocol protocol = chang_roberts_with(prefers_odd_ids);
  assert_ok(rondo_sided_sets_of(&protocol, 4, note_exception, exception));
  assert_string_equal(exception, "R 1(l:2)");
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(a_race_that_unit_delays_hide_is_found),
      cmocka_unit_test(each_kind_of_fault_is_named),
      cmocka_unit_test(goals_that_are_only_claimed_are_missed),
      cmocka_unit_test(leaving_the_model_is_refused),
      cmocka_unit_test(the_reduction_loses_no_worst_case),
      cmocka_unit_test(a_set_sends_what_its_algorithm_does),
      cmocka_unit_test(broken_sets_are_caught),
      cmocka_unit_test(sided_sets_that_look_at_more_than_order_are_caught)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
