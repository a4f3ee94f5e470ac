/* AND, OR, PARITY and SUM on an anonymous ring of known size (Abrahamson, Adler, Higham and
 * Kirkpatrick 1988, section 4). Attrition elects a leader, which sends one message round to fold
 * the inputs and another with the result. The answer is never wrong, but with an epsilon there may
 * be no contender, and so no answer. */
#include "protocol/elections/elections.h"
#include "protocol/ring/ring_node.h"

enum { COIN, FOLD, RESULT };
static const char *const kinds[] = {"COIN", "FOLD", "RESULT", NULL};

static void on_election_fact(rondo_node *election, enum fact fact, uint64_t value) {
  rondo_node *node = election->outer;
  node->report(node, fact, value);
  if (fact == FACT_IS_LEADER) {
    ((struct evaluation_state *)election->owner)->leads = true;
    RONDO_SEND(node, RONDO_RIGHT, FOLD, rondo_node_input(node));
  }
}

static rondo_node nest(rondo_node *node, struct evaluation_state *state) {
  rondo_node election = ring_node_nest(node, &attrition_protocol, state);
  election.report = on_election_fact;
  return election;
}

static void start(rondo_node *node, void *memory) {
  struct evaluation_state *state = memory;
  rondo_node election = nest(node, state);
  attrition_protocol.start(&election, &state->attrition);
}

static void receive(rondo_node *node, void *memory, const rondo_message *message) {
  struct evaluation_state *state = memory;
  uint64_t value = message->words[0];
  if (message->kind == COIN) {
    rondo_node election = nest(node, state);
    attrition_protocol.receive(&election, &state->attrition, message);
  } else if (message->kind == FOLD && state->leads) {
    RONDO_SEND(node, RONDO_RIGHT, RESULT, value);
  } else if (message->kind == FOLD) {
    RONDO_SEND(node, RONDO_RIGHT, FOLD, node->protocol->fold(value, rondo_node_input(node)));
  } else {
    /* Answering is a node's last act, even the leader's, so that another run can follow. */
    if (!state->leads)
      rondo_node_forward(node, message);
    rondo_node_answer(node, value);
  }
}

static uint64_t fold_and(uint64_t a, uint64_t b) { return a & b; }
static uint64_t fold_or(uint64_t a, uint64_t b) { return a | b; }
static uint64_t fold_parity(uint64_t a, uint64_t b) { return a ^ b; }
static uint64_t fold_sum(uint64_t a, uint64_t b) { return a + b; }

#define EVALUATION(function)                              \
  const rondo_protocol evaluate_##function##_protocol = { \
      .size = sizeof(rondo_protocol),                     \
      .name = #function,                                  \
      .solves = RONDO_GOAL_VALUE,                         \
      .start = start,                                     \
      .receive = receive,                                 \
      .state_size = sizeof(struct evaluation_state),      \
      .kinds = kinds,                                     \
      .anonymous = true,                                  \
      .knows_size = true,                                 \
      .randomized = true,                                 \
      .title = "Attrition, then two laps",                \
      .provenance = "from the paper",                     \
      .bound_text = "about n(2.41 log c + 3) expected",   \
      .epsilon_limit = 1,                                 \
      .deadlock_chance = deadlock_chance,                 \
      .fold = fold_##function,                            \
  }

EVALUATION(and);
EVALUATION(or);
EVALUATION(parity);
EVALUATION(sum);
