/* Chooses an algorithm and a number of segments for a call.
 *
 * The choice depends only on the network and the call, so every rank makes the same one. */
#ifndef RONDO_SCHEDULE_PLANNER_H
#define RONDO_SCHEDULE_PLANNER_H

#include "schedule/algorithm.h"
#include "schedule/cost.h"

enum { ALGORITHM_NAME_SIZE = 32 };

/* Keeps the patterns that it has built. Start it as {.network = ...}. */
struct planner {
  const struct network *network;
  bool keeps_all; /* so that its plans stay valid */
  struct plan_candidate *candidates;
  size_t kept_moves;
};

/* Valid until the planner's next use, unless that keeps all. */
struct plan {
  const struct pattern *pattern;
  char algorithm[ALGORITHM_NAME_SIZE];
  size_t segments;
  double estimate; /* seconds, if every step waited for the one before */
  struct cost cost;
  bool pipelines; /* as its algorithm's trait says */
  struct plan_candidate *candidate;
};

/* Plans with the named algorithm, or with the best one if `algorithm` is NULL. A named algorithm
 * is routed hop by hop where it lacks a cable, and a bare "kary" or "knomial" gets the best K. */
rondo_status planner_plan(struct planner *planner, const struct call *call, const char *algorithm,
                          struct plan *plan);

/* Covers all that schedule_build turns into transfers, which it does in whole numbers. */
uint64_t plan_fingerprint(const struct plan *plan, const struct call *call);

/* The plan's pattern with the weight of each move, which lasts as long as the plan. */
rondo_status plan_weighted_pattern(const struct plan *plan, const struct pattern **pattern);

void planner_clear(struct planner *planner);

/* Fails if no collective has an algorithm of this name. */
rondo_status algorithm_check_name(const char *name);
bool algorithm_serves(const char *name, const struct call *call);

static inline size_t plan_steps(const struct plan *plan) {
  const struct pattern *p = plan->pattern;
  return p->steps ? p->steps + (plan->segments - 1) * p->period : 0;
}

/* As planner_plan, for blocks that differ in size. Where those were not worth weighing, the cost
 * and the estimate are those that the call would have if every block were as large as the largest.
 */
rondo_status plan_uneven(struct planner *planner, const struct call *call, const char *algorithm,
                         struct plan *plan);

#endif
