/* By Menger's theorem, the fewest failures that part two nodes are as many as the disjoint paths
 * between them, and those are a maximum flow. Of any k + 1 nodes one survives k failures, so only
 * that many need be tried as the source. */
#include "base/util.h"
#include "study/cabling/cabling.h"
#include "topology/flow.h"

/* Node v is the vertices 2v and 2v + 1, with an edge from the first to the second. */
static rondo_status count_paths(struct flow *flow, const rondo_topology *t, int64_t through_node,
                                int from, int to, int *fewest) {
  flow_clear(flow, 2 * t->nodes);
  for (int node = 0; node < t->nodes; node++)
    flow_add(flow, 2 * node, 2 * node + 1, through_node);
  for (int arc = 0; arc < 2 * t->cables; arc++)
    flow_add(flow, 2 * arc_tail(t, arc) + 1, 2 * arc_head(t, arc), 1);
  TRY(pool_status(flow->pool));
  *fewest = (int)flow_push(flow, 2 * from + 1, 2 * to, *fewest);
  return RONDO_OK;
}

rondo_status count_survivable(const rondo_topology *t, int *machines, int *cables) {
  SCOPED_POOL(pool);
  struct flow flow;
  TRY(flow_init(&flow, &pool, 2 * t->nodes));
  int cable_paths = t->cables, node_paths = t->nodes - 1;
  for (int to = 1; to < t->nodes; to++)
    TRY(count_paths(&flow, t, FLOW_UNLIMITED, 0, to, &cable_paths));
  for (int from = 0; from <= node_paths; from++)
    for (int to = from + 1; to < t->nodes; to++)
      if (arc_between(t, from, to) < 0)
        TRY(count_paths(&flow, t, 1, from, to, &node_paths));
  *machines = node_paths - 1;
  *cables = cable_paths - 1;
  return RONDO_OK;
}
