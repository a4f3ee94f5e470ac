/* Disjoint paths as a maximum flow, after Menger: each node is split into an entry and an exit,
 * joined by an edge that one path can cross. The flow fills the shortest paths first. */
#include "topology/flow.h"
#include "topology/paths/paths.h"

enum { FLOW_MAX_CABLES = 1 << 22 };

static int entry_of(int node) { return 2 * node; }
static int exit_of(int node) { return 2 * node + 1; }

/* Arcs are added first, so arc a is edge 2a. */
static bool carries(const struct flow *flow, int arc) { return flow_on(flow, 2 * arc) > 0; }

static rondo_status build_network(struct flow *flow, const rondo_paths *paths,
                                  const rondo_topology *t, const bool *cut) {
  bool *barred = POOL_NEW(flow->pool, bool, t->nodes);
  TRY(pool_status(flow->pool));
  barred[paths->from] = barred[paths->to] = true;
  for (size_t i = 0; i < paths->failed_count; i++)
    barred[paths->failed[i]] = true;
  for (int arc = 0; arc < 2 * t->cables; arc++)
    flow_add(flow, exit_of(arc_tail(t, arc)), entry_of(arc_head(t, arc)),
             !cut || !cut[arc_cable(arc)]);
  for (int node = 0; node < t->nodes; node++)
    flow_add(flow, entry_of(node), exit_of(node), !barred[node]);
  return pool_status(flow->pool);
}

static int next_arc(const struct flow *flow, const rondo_topology *t, int arc) {
  int node = arc_head(t, arc), port = 0;
  while (!carries(flow, port_arc(t, node, port)))
    port++;
  return port_arc(t, node, port);
}

static rondo_status follow(rondo_paths *paths, const struct flow *flow, const rondo_topology *t,
                           int first_arc) {
  struct path path = {.hops = 1};
  for (int arc = first_arc; arc_head(t, arc) != (int)paths->to; arc = next_arc(flow, t, arc))
    path.hops++;
  path.nodes = POOL_NEW(&paths->pool, uint64_t, path.hops + 1);
  path.arcs = POOL_NEW(&paths->pool, int, path.hops);
  TRY(pool_status(&paths->pool));
  path.nodes[0] = paths->from;
  for (int hop = 0; hop < path.hops; hop++) {
    path.arcs[hop] = hop ? next_arc(flow, t, path.arcs[hop - 1]) : first_arc;
    path.nodes[hop + 1] = arc_head(t, path.arcs[hop]);
  }
  VECTOR_PUSH(&paths->pool, &paths->list, path);
  return pool_status(&paths->pool);
}

rondo_status paths_by_flow(rondo_paths *paths, const rondo_topology *t, const bool *cut) {
  if (t->cables > FLOW_MAX_CABLES)
    return FAIL(RONDO_TOO_LARGE, "%s has %d cables; the limit for paths by flow is %d", t->name,
                t->cables, FLOW_MAX_CABLES);
  SCOPED_POOL(pool);
  struct flow flow;
  int from = (int)paths->from;
  TRY(flow_init(&flow, &pool, 2 * t->nodes));
  TRY(build_network(&flow, paths, t, cut));
  flow_push(&flow, exit_of(from), entry_of((int)paths->to), topology_degree(t, from));
  for (int port = 0; port < topology_degree(t, from); port++)
    if (carries(&flow, port_arc(t, from, port)))
      TRY(follow(paths, &flow, t, port_arc(t, from, port)));
  return RONDO_OK;
}
