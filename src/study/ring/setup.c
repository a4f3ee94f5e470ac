#include "study/ring/setup.h"

#include "base/ascii.h"
#include "base/sized.h"
#include "base/util.h"
#include "protocol/elections/elections.h"
#include "protocol/ring/wrapper.h"
#include "study/ring/shapes.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static int compare_ids(const void *a, const void *b) {
  return COMPARE(*(const uint64_t *)a, *(const uint64_t *)b);
}

static rondo_status copy_ids(struct pool *pool, struct setup *setup) {
  const rondo_election *election = &setup->election;
  if (election->ring)
    return FAIL(RONDO_INVALID, "give ids or a named ring, not both");
  TRY(ring_check_size(election->nodes));
  uint64_t *ids = setup->ids = POOL_NEW(pool, uint64_t, election->nodes);
  TRY(pool_status(pool));
  memcpy(ids, election->ids, election->nodes * sizeof *ids);
  qsort(ids, election->nodes, sizeof *ids, compare_ids);
  for (size_t i = 1; i < election->nodes; i++)
    if (ids[i] == ids[i - 1])
      return FAIL(RONDO_INVALID, "duplicate id %" PRIu64 ": ids must be distinct", ids[i]);
  memcpy(ids, election->ids, election->nodes * sizeof *ids);
  return RONDO_OK;
}

static rondo_status arrange_ids(struct pool *pool, struct setup *setup) {
  rondo_election *election = &setup->election;
  if (election->ids)
    return copy_ids(pool, setup);
  const char *shape = !election->ring && setup->algorithm.anonymous ? "ascending" : election->ring;
  struct random random = {seed_for(election->seed, SEED_RING)};
  return ring_shape_build(pool, shape, &random, &election->nodes, &setup->ids);
}

/* These two pay the n(n+1)/2 messages that A, C and E need in that time. */
static bool takes_time_n_anyway(const rondo_protocol *algorithm, rondo_goal goal) {
  bool is_quick = algorithm->start == le_lann_protocol.start ||
                  algorithm->start == chang_roberts_protocol.start;
  return is_quick && (algorithm->solves & goal & (RONDO_GOAL_A | RONDO_GOAL_C | RONDO_GOAL_E));
}

/* An algorithm that solves A also solves B, without saying so. */
static unsigned with_subproblems(unsigned goals) {
  if (goals & RONDO_GOAL_A)
    goals |= RONDO_GOAL_C;
  if (goals & RONDO_GOAL_C)
    goals |= RONDO_GOAL_B;
  return goals & RONDO_GOAL_E ? goals | RONDO_GOAL_D : goals;
}

static rondo_status reach_goal(struct pool *pool, struct setup *setup) {
  enum { A_TO_E = 2 * RONDO_GOAL_E - 1 };
  rondo_goal goal = setup->election.goal;
  setup->protocol = &setup->algorithm;
  if (goal && (__builtin_popcount(goal) > 1 || goal > RONDO_GOAL_E))
    return FAIL(RONDO_INVALID, "the goal must be one of A to E");
  if (goal && !(setup->algorithm.solves & A_TO_E))
    return FAIL(RONDO_INVALID, "%s solves none of the problems A to E", setup->algorithm.name);
  if (setup->election.time_n && !takes_time_n_anyway(&setup->algorithm, goal))
    TRY(wrap_time_n(pool, goal ? goal : RONDO_GOAL_B, &setup->protocol));
  else if (goal && !(with_subproblems(setup->algorithm.solves) & goal))
    TRY(wrap_announcement(pool, goal, &setup->protocol));
  setup->goals = goal ? goal : setup->protocol->solves;
  return RONDO_OK;
}

static rondo_status check_size(const struct setup *setup) {
  const rondo_protocol *protocol = setup->protocol;
  size_t nodes = setup->election.nodes;
  if (nodes < protocol->least_nodes)
    return FAIL(RONDO_INVALID, "%s needs at least %zu nodes", protocol->name,
                protocol->least_nodes);
  if (protocol->most_nodes && nodes > protocol->most_nodes)
    return FAIL(RONDO_TOO_LARGE, "%s%s has a limit of %zu nodes", protocol->name,
                setup->election.time_n ? " in time n" : "", protocol->most_nodes);
  /* The quadratic algorithms are quick on a random ring, but others may be their worst. */
  bool is_quadratic = protocol->bound && protocol->bound(nodes) > 1024 * (double)nodes;
  if (is_quadratic && protocol->bound(nodes) > (double)MOST_MESSAGES &&
      (setup->election.ids || !ring_shape_is_random(setup->election.ring)))
    return FAIL(RONDO_TOO_LARGE,
                "%s may send %.3g messages, past the limit of %" PRIu64
                "; only a random ring can be this large",
                protocol->name, protocol->bound(nodes), MOST_MESSAGES);
  return RONDO_OK;
}

static rondo_status choose_starters(struct pool *pool, struct setup *setup) {
  const rondo_election *election = &setup->election;
  if (!election->starters)
    return RONDO_OK;
  if (election->starter_count == 0)
    return FAIL(RONDO_INVALID, "at least one node must start");
  if (election->contenders || election->epsilon > 0 || (setup->goals & RONDO_GOAL_ATTRITION))
    return FAIL(RONDO_INVALID, "every node must start here, or the contenders might never wake");
  bool *starts = POOL_NEW(pool, bool, election->nodes);
  TRY(pool_status(pool));
  for (size_t i = 0; i < election->starter_count; i++) {
    if (election->starters[i] >= election->nodes)
      return FAIL(RONDO_INVALID, "position %zu cannot start: the positions are 0 to %zu",
                  election->starters[i], election->nodes - 1);
    starts[election->starters[i]] = true;
  }
  setup->starts = starts;
  return RONDO_OK;
}

static rondo_status choose_contenders(struct pool *pool, struct setup *setup) {
  const rondo_election *election = &setup->election;
  size_t wanted = election->contenders, nodes = election->nodes;
  if (wanted == 0)
    return RONDO_OK;
  if (!setup->algorithm.anonymous)
    return FAIL(RONDO_INVALID, "%s has no contenders: that is for anonymous rings",
                setup->algorithm.name);
  if (election->epsilon > 0)
    return FAIL(RONDO_INVALID, "give a number of contenders or an epsilon, not both");
  if (wanted > nodes)
    return FAIL(RONDO_INVALID, "%zu nodes cannot have %zu contenders", nodes, wanted);
  bool *contenders = POOL_NEW(pool, bool, nodes);
  TRY(pool_status(pool));
  struct random random = {seed_for(election->seed, SEED_CONTENDERS)};
  for (size_t i = 0; i < nodes; i++) {
    contenders[i] = random_below(&random, nodes - i) < wanted;
    wanted -= contenders[i];
  }
  setup->given.contenders = contenders;
  return RONDO_OK;
}

static rondo_status check_chances(const struct setup *setup) {
  const rondo_election *election = &setup->election;
  const rondo_protocol *algorithm = &setup->algorithm;
  double epsilon = election->epsilon;
  if (epsilon != 0 && algorithm->epsilon_limit == 0)
    return FAIL(RONDO_INVALID, "%s never errs, so it takes no epsilon", algorithm->name);
  if (epsilon != 0 && !(epsilon > 0 && epsilon < algorithm->epsilon_limit))
    return FAIL(RONDO_INVALID, "for %s, epsilon must be at least 0 and below %g, not %g",
                algorithm->name, algorithm->epsilon_limit, epsilon);
  const char *coins = election->coins;
  if (coins && !algorithm->randomized)
    return FAIL(RONDO_INVALID, "%s tosses no coins", algorithm->name);
  if (coins && (strlen(coins) != election->nodes || coins[strspn(coins, "01")]))
    return FAIL(RONDO_INVALID, "the coins must be a 0 or 1 for each of the %zu nodes",
                election->nodes);
  return RONDO_OK;
}

rondo_status setup_prepare(struct pool *pool, const rondo_election *election, struct setup *setup) {
  *setup = (struct setup){0};
  TRY(sized_read(&setup->election, sizeof setup->election, election, "rondo_election"));
  election = &setup->election;
  setup->election.size = sizeof *election;
  TRY(protocol_read(&setup->algorithm, election->protocol));
  TRY(reach_goal(pool, setup));
  TRY(arrange_ids(pool, setup));
  setup->given = (struct run_parameters){.nodes = election->nodes,
                                         .seed = election->seed,
                                         .epsilon = election->epsilon,
                                         .coins = election->coins,
                                         .inputs = election->inputs};
  setup->is_lock_step = !election->starters && !election->order &&
                        (!election->schedule || same_word(election->schedule, "unit"));
  TRY(check_size(setup));
  TRY(check_chances(setup));
  TRY(choose_starters(pool, setup));
  return choose_contenders(pool, setup);
}
