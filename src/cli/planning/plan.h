/* What the two halves of rondo plan share: one plan's results, and tables of many. */
#ifndef RONDO_CLI_PLANNING_PLAN_H
#define RONDO_CLI_PLANNING_PLAN_H

#include "model.h"

struct plan_result {
  const struct modelled_network *network;
  rondo_plan_options call;
  rondo_plan_summary summary;
  bool verified;
  char verdict[400]; /* what was checked, or the fault */
};

/* Plans a result's call on its network. The caller frees the plan. */
rondo_status plan_make(const struct plan_result *result, rondo_plan **plan);

/* Verifies the plan, and fills in the rest of the result. */
void plan_examine(struct plan_result *result, const rondo_plan *plan);

/* How much longer than the lower bound, as a fraction of it. */
double plan_gap(const rondo_plan_summary *summary);

json_t *plan_json(const struct plan_result *result);

/* Returns the exit status. `chart` is a path, or NULL. */
int plan_compare(const struct model *model, bool all_algorithms, const char *chart);

#endif
