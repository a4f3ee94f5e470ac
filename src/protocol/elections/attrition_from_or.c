/* Attrition from an algorithm for OR: the reduction by which Theorem 4.1 of Abrahamson, Adler,
 * Higham and Kirkpatrick (1988) shows that OR is as dear as attrition.
 *
 * A few nodes choose to contend, and run attrition. The others compute the OR of their choices,
 * until attrition reaches them. Contenders swallow the OR's messages, so it ends only if there is
 * none, and then all choose again. The ring falls silent only if the OR fails as well.
 *
 * The attrition here is the one with a counter, so the result is an election. */
#include "protocol/elections/elections.h"
#include "protocol/ring/ring_node.h"

/* The OR's kinds follow attrition's. */
enum { COIN, FIRST_OR_KIND };
static const char *const kinds[] = {"COIN", "OR-COIN", "OR-FOLD", "OR-RESULT", NULL};

struct attrition_from_or_state {
  struct attrition_state attrition;
  struct evaluation_state evaluation;
  bool in_attrition, all_zeros;
};

static double lambda(size_t nodes, double epsilon) {
  return fmin(log((double)nodes), log(-log(epsilon)));
}

static void send_for_or(rondo_node *inner, const rondo_message *message) {
  rondo_node_send(inner->outer, RONDO_RIGHT, FIRST_OR_KIND + message->kind, message->words,
                  message->length);
}

static void on_or_fact(rondo_node *inner, enum fact fact, uint64_t value) {
  if (fact == FACT_ANSWER)
    ((struct attrition_from_or_state *)inner->owner)->all_zeros = value == 0;
}

static rondo_node nest_or(rondo_node *node, struct attrition_from_or_state *state) {
  rondo_node inner = ring_node_nest(node, &evaluate_or_protocol, state);
  inner.send = send_for_or;
  inner.report = on_or_fact;
  return inner;
}

static void choose(rondo_node *node, void *memory) {
  struct attrition_from_or_state *state = memory;
  const struct run_parameters *given = &node->host->given;
  bool contends = ring_node_tosses_to_contend(node, lambda(given->nodes, given->epsilon));
  *state = (struct attrition_from_or_state){.in_attrition = contends};
  if (contends) {
    rondo_node inner = ring_node_nest(node, &attrition_protocol, NULL);
    inner.is_chosen = true;
    attrition_protocol.start(&inner, &state->attrition);
  } else {
    rondo_node inner = nest_or(node, state);
    evaluate_or_protocol.start(&inner, &state->evaluation);
  }
}

static void receive(rondo_node *node, void *memory, const rondo_message *message) {
  struct attrition_from_or_state *state = memory;
  if (message->kind == COIN) {
    rondo_node inner = ring_node_nest(node, &attrition_protocol, NULL);
    state->in_attrition = true;
    attrition_protocol.receive(&inner, &state->attrition, message);
  } else if (!state->in_attrition) {
    rondo_node inner = nest_or(node, state);
    rondo_message bare = *message;
    bare.kind -= FIRST_OR_KIND;
    evaluate_or_protocol.receive(&inner, &state->evaluation, &bare);
    if (state->all_zeros)
      choose(node, state);
  }
}

/* Any number of empty attempts that the OR notices, and then one that it does not. */
static double chance(size_t nodes, double epsilon) {
  double empty = chance_of_no_contender(nodes, lambda(nodes, epsilon));
  double unnoticed = deadlock_chance(nodes, epsilon);
  return empty * unnoticed / (1 - empty * (1 - unnoticed));
}

const rondo_protocol attrition_from_or_protocol = {
    .size = sizeof(rondo_protocol),
    .name = "attrition-from-or",
    .solves = RONDO_GOAL_D,
    .start = choose,
    .receive = receive,
    .state_size = sizeof(struct attrition_from_or_state),
    .kinds = kinds,
    .anonymous = true,
    .knows_size = true,
    .randomized = true,
    .least_nodes = 3,
    .title = "Attrition from OR, 1988",
    .provenance = "from the paper",
    .bound_text = "O(OR's cost + n log c) expected",
    .epsilon_limit = 0.135, /* just under e^-2 */
    .deadlock_chance = chance,
};
