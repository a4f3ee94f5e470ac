#include "study/ring/checker.h"

#include "base/util.h"

#include <inttypes.h>

#define RULE(outcome, ruling, ...) \
  ((outcome)->verdict = (ruling), snprintf((outcome)->fault, sizeof(outcome)->fault, __VA_ARGS__))

void checker_begin(struct ring_checker *checker, const struct setup *setup) {
  const uint64_t *inputs = setup->given.inputs;
  *checker = (struct ring_checker){0};
  for (size_t i = 0; i < setup->given.nodes; i++) {
    checker->maximum = MAX(checker->maximum, setup->ids[i]);
    uint64_t input = inputs ? inputs[i] : 0;
    if (setup->goals & RONDO_GOAL_VALUE)
      checker->value = i ? setup->algorithm.fold(checker->value, input) : input;
  }
  for (int fact = 0; fact < FACT_COUNT; fact++)
    checker->least[fact] = UINT64_MAX;
}

void checker_record(struct ring_checker *checker, struct ring_node_memory *node, enum fact fact,
                    uint64_t value) {
  bool is_new = !(node->facts >> fact & 1);
  node->facts |= 1U << fact;
  checker->tally[fact] += is_new;
  if (fact == FACT_CONTENDS || fact == FACT_WITHDRAWS) {
    checker->contender_ids ^= is_new ? node->id : 0;
    return;
  }
  if (fact == FACT_IS_LEADER) {
    value = node->id;
    checker_record(checker, node, FACT_LEADER, node->id);
  }
  checker->least[fact] = MIN(checker->least[fact], value);
  checker->most[fact] = MAX(checker->most[fact], value);
  if (fact == FACT_MAXIMUM && node->id == checker->maximum)
    checker->maximum_knows = true;
}

void checker_merge(struct ring_checker *checker, const struct ring_checker *other) {
  for (int fact = 0; fact < FACT_COUNT; fact++) {
    checker->tally[fact] += other->tally[fact];
    checker->least[fact] = MIN(checker->least[fact], other->least[fact]);
    checker->most[fact] = MAX(checker->most[fact], other->most[fact]);
  }
  checker->maximum_knows |= other->maximum_knows;
  checker->contender_ids ^= other->contender_ids;
}

static void check_claims(const struct ring_checker *checker, enum fact fact, uint64_t truth,
                         const char *what, rondo_outcome *outcome) {
  uint64_t claim = checker->least[fact] != truth ? checker->least[fact] : checker->most[fact];
  if (checker->tally[fact] && claim != truth)
    RULE(outcome, RONDO_WRONG, "a node took the %s for %" PRIu64 ", but it is %" PRIu64, what,
         claim, truth);
}

static void find_falsehood(const struct ring_checker *checker, unsigned goals,
                           rondo_outcome *outcome) {
  if (checker->tally[FACT_IS_LEADER] > 1) {
    RULE(outcome, RONDO_WRONG, "both %" PRIu64 " and %" PRIu64 " declared themselves leader",
         checker->least[FACT_IS_LEADER], checker->most[FACT_IS_LEADER]);
    return;
  }
  if (checker->tally[FACT_IS_LEADER])
    check_claims(checker, FACT_LEADER, checker->most[FACT_IS_LEADER], "leader", outcome);
  check_claims(checker, FACT_MAXIMUM, checker->maximum, "maximum", outcome);
  if (goals & RONDO_GOAL_VALUE)
    check_claims(checker, FACT_ANSWER, checker->value, "answer", outcome);
  if (goals & RONDO_GOAL_SOLITUDE)
    check_claims(checker, FACT_ANSWER, checker->tally[FACT_CONTENDS] == 1, "answer", outcome);
}

static void find_shortfall(const struct ring_checker *checker, const struct setup *setup,
                           rondo_outcome *outcome) {
  const uint64_t *tally = checker->tally;
  size_t nodes = setup->given.nodes;
  const struct {
    unsigned goals;
    bool met;
    const char *shortfall;
  } needs[] = {
      {setup->given.epsilon > 0 ? ~0U : 0, tally[FACT_CONTENDS], "no node chose to contend"},
      {RONDO_GOAL_D | RONDO_GOAL_E, tally[FACT_IS_LEADER], "no node is leader"},
      {RONDO_GOAL_B, tally[FACT_MAXIMUM], "no node knows the maximum"},
      {RONDO_GOAL_C, checker->maximum_knows, "the maximum's owner does not know that it is"},
      {RONDO_GOAL_A, tally[FACT_MAXIMUM] == nodes, "some node does not know the maximum"},
      {RONDO_GOAL_E, tally[FACT_LEADER] == nodes, "some node does not know the leader"},
      {RONDO_GOAL_ATTRITION, checker_contenders(checker) == 1, "there is not just one contender"},
      {RONDO_GOAL_SOLITUDE, tally[FACT_ANSWER] == tally[FACT_CONTENDS],
       "a contender has no answer"},
      {RONDO_GOAL_VALUE, tally[FACT_ANSWER] == nodes, "some node has no answer"},
  };
  for (size_t i = 0; i < COUNT_OF(needs) && !outcome->verdict; i++)
    if ((needs[i].goals & setup->goals) && !needs[i].met)
      RULE(outcome, RONDO_DEADLOCK, "the ring is silent, and %s", needs[i].shortfall);
}

static void check_bounds(const struct setup *setup, rondo_outcome *outcome) {
  const rondo_protocol *algorithm = &setup->algorithm;
  size_t nodes = setup->given.nodes;
  if (algorithm->bound && algorithm->bound_is_proved &&
      (double)outcome->messages > algorithm->bound(nodes))
    RULE(outcome, RONDO_OVER_BOUND, "%" PRIu64 " messages are more than the bound of %.0f",
         outcome->messages, algorithm->bound(nodes));
  if (setup->election.time_n && setup->is_lock_step && outcome->time > nodes)
    RULE(outcome, RONDO_OVER_BOUND, "it took time %" PRIu64 ", which is more than n",
         outcome->time);
}

void checker_judge(const struct ring_checker *checker, const struct setup *setup, bool ended,
                   rondo_outcome *outcome) {
  const uint64_t *tally = checker->tally;
  bool has_survivor = (setup->goals & RONDO_GOAL_ATTRITION) && checker_contenders(checker) == 1;
  outcome->size = sizeof *outcome;
  outcome->nodes = setup->given.nodes;
  outcome->contenders = tally[FACT_CONTENDS];
  outcome->has_elected = tally[FACT_IS_LEADER] == 1 || has_survivor;
  outcome->elected = has_survivor ? checker->contender_ids : checker->most[FACT_IS_LEADER];
  bool names_maximum = tally[FACT_MAXIMUM] && tally[FACT_LEADER] <= 1;
  outcome->has_leader = names_maximum || outcome->has_elected;
  outcome->leader = names_maximum ? checker->most[FACT_MAXIMUM] : outcome->elected;
  outcome->has_answer = tally[FACT_ANSWER];
  outcome->answer = checker->most[FACT_ANSWER];

  outcome->verdict = RONDO_SOLVED;
  find_falsehood(checker, setup->goals, outcome);
  if (!outcome->verdict && !ended)
    RULE(outcome, RONDO_ENDLESS, "the ring is still busy after %" PRIu64 " messages",
         outcome->messages);
  if (!outcome->verdict)
    find_shortfall(checker, setup, outcome);
  if (!outcome->verdict)
    check_bounds(setup, outcome);
}
