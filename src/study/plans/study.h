/* What stands behind the handles of <rondo/plan.h>. */
#ifndef RONDO_STUDY_PLANS_STUDY_H
#define RONDO_STUDY_PLANS_STUDY_H

#include "base/text_file.h"
#include "study/plans/bound.h"
#include "study/plans/messages.h"

#include <rondo/plan.h>

struct rondo_network {
  struct pool pool;
  struct network network;
  struct planner planner;
};

struct rondo_plan {
  struct pool pool;
  const struct network *network;
  struct call call;
  struct plan plan;
  struct bound bound;
  double time;
  bool is_listed; /* small enough to have the next two */
  struct schedule schedule;
  struct messages messages;
};

/* Checks the options, and makes the call that they describe. */
rondo_status study_call(const rondo_network *network, const rondo_plan_options *options,
                        struct call *call);

/* Makes a plan. One of more transfers than this is not listed, and its time is the estimate. */
rondo_status study_plan(rondo_network *network, const rondo_plan_options *options,
                        double most_transfers, rondo_plan **plan);

/* Fails unless the plan is listed. */
rondo_status study_need_list(const rondo_plan *plan);

/* Sets the summary's formula and its time, if the algorithm has one. */
void study_formula(const rondo_plan *plan, rondo_plan_summary *summary);

#endif
