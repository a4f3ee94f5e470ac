/* The arcs that lead one hop nearer the target hold every shortest path, and no other. There may be
 * very many such paths, so we take a maximum flow along those arcs, and peel it into a few. */
#include "topology/routes.h"

#include "base/util.h"
#include "topology/flow.h"

#include <assert.h>

/* The flow counts in these parts of the fastest cable's rate. */
enum { RATE_STEPS = 1 << 20 };

struct finder {
  const struct route_map *map;
  int *hops;        /* by node, to the target */
  int *edges;       /* by arc: its edge in the flow, or -1 */
  int64_t *carried; /* by arc: the flow that no route has yet */
  double step;      /* bytes a second */
};

static bool leads_nearer(const struct finder *f, int arc, int from) {
  const rondo_topology *t = f->map->topology;
  int before = f->hops[arc_tail(t, arc)], after = f->hops[arc_head(t, arc)];
  return !f->map->is_cut[arc_cable(arc)] && after == before - 1 && before <= f->hops[from];
}

static rondo_status push_flow(struct finder *f, struct pool *scratch, int from, int to) {
  const rondo_topology *t = f->map->topology;
  for (int cable = 0; cable < t->cables; cable++)
    f->step = MAX(f->step, f->map->rates[cable] / RATE_STEPS);
  struct flow flow;
  TRY(flow_init(&flow, scratch, t->nodes));
  for (int arc = 0; arc < 2 * t->cables; arc++) {
    int64_t capacity = MAX(1, (int64_t)(f->map->rates[arc_cable(arc)] / f->step));
    f->edges[arc] = -1;
    if (leads_nearer(f, arc, from))
      f->edges[arc] = flow_add(&flow, arc_tail(t, arc), arc_head(t, arc), capacity);
  }
  TRY(pool_status(scratch));
  flow_push(&flow, from, to, FLOW_UNLIMITED);
  for (int arc = 0; arc < 2 * t->cables; arc++)
    f->carried[arc] = f->edges[arc] < 0 ? 0 : flow_on(&flow, f->edges[arc]);
  return RONDO_OK;
}

/* The arc from a node that carries most, or -1 if none carries any. */
static int fullest_arc(const struct finder *f, int node) {
  const rondo_topology *t = f->map->topology;
  int best = -1;
  for (int port = 0; port < topology_degree(t, node); port++) {
    int arc = port_arc(t, node, port);
    if (f->carried[arc] > (best < 0 ? 0 : f->carried[best]))
      best = arc;
  }
  return best;
}

static struct route peel_route(struct finder *f, int from, int *arcs) {
  int hops = f->hops[from];
  int64_t amount = FLOW_UNLIMITED;
  for (int hop = 0, node = from; hop < hops; hop++) {
    arcs[hop] = fullest_arc(f, node);
    assert(arcs[hop] >= 0); /* what flows into a node flows out */
    amount = MIN(amount, f->carried[arcs[hop]]);
    node = arc_head(f->map->topology, arcs[hop]);
  }
  for (int hop = 0; hop < hops; hop++)
    f->carried[arcs[hop]] -= amount;
  return (struct route){hops, arcs, (double)amount * f->step};
}

rondo_status routes_find(struct pool *pool, const struct route_map *map, int from, int to,
                         route_list *routes) {
  const rondo_topology *t = map->topology;
  SCOPED_POOL(scratch);
  struct finder f = {.map = map,
                     .hops = POOL_NEW(&scratch, int, t->nodes),
                     .edges = POOL_NEW(&scratch, int, 2 * t->cables),
                     .carried = POOL_NEW(&scratch, int64_t, 2 * t->cables)};
  int *order = POOL_NEW(&scratch, int, t->nodes);
  TRY(pool_status(&scratch));
  order[0] = to;
  topology_search_uncut(t, map->is_cut, 1, f.hops, order);
  TRY(push_flow(&f, &scratch, from, to));
  for (int found = 0; found < MOST_ROUTES && fullest_arc(&f, from) >= 0; found++) {
    int *arcs = POOL_NEW(pool, int, f.hops[from]);
    TRY(pool_status(pool));
    VECTOR_PUSH(pool, routes, peel_route(&f, from, arcs));
  }
  return pool_status(pool);
}
