#include "join/connect/wrong_machine.h"

#include "base/util.h"
#include "join/connect/cable_end.h"
#include "topology/topology.h"

#define TIME_TO_WARN 2.0

static rondo_status plan_warning(struct pool *pool, const struct connect_plan *plan, int owner,
                                 struct connect_plan *warning) {
  const rondo_topology *t = plan->topology;
  int count = topology_degree(t, owner);
  struct cable_plan *cables = POOL_NEW(pool, struct cable_plan, count);
  const char *text = pool_printf(pool, "%.*srank %d is on the wrong machine, which is rank %d's\n",
                                 summary_opening_length(plan->summary.text), plan->summary.text,
                                 plan->rank, owner);
  TRY(pool_status(pool));
  for (int port = 0; port < count; port++) {
    int arc = port_arc(t, owner, port);
    cables[port] = (struct cable_plan){arc_cable(arc), arc_head(t, arc), t->addresses[arc],
                                       .far = t->addresses[arc_reverse(arc)]};
  }
  *warning = *plan;
  warning->cables = cables;
  warning->cable_count = count;
  warning->topology = NULL;
  warning->summary = summary_of(text);
  warning->timeout = MIN(plan->timeout, TIME_TO_WARN);
  return RONDO_OK;
}

rondo_status wrong_machine_check(struct pool *pool, const struct connect_plan *plan,
                                 struct connect_plan *warning) {
  const rondo_topology *t = plan->topology;
  int arc = t && t->addresses ? cable_end_of_another_rank(plan) : -1;
  if (arc < 0)
    return RONDO_OK;
  TRY(plan_warning(pool, plan, arc_tail(t, arc), warning));
  return FAIL(RONDO_INVALID,
              "rank %d is on the wrong machine: this one has %s, which the cluster file gives to "
              "rank %d, and not %s; check RONDO_RANK or the launcher's order of hosts, unless the "
              "file has addresses swapped",
              plan->rank, t->addresses[arc], arc_tail(t, arc), plan->cables[0].near);
}
