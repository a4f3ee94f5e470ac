/* Carries moves between strangers hop by hop, as a network that forwards packets would.
 *
 * Each destination has one fixed shortest route from everywhere, which takes the lowest port that
 * leads closer. On a torus that is dimension order. Every step is stretched to as many steps as
 * the longest route has hops, so the step after it still finds everything delivered. */
#include "base/util.h"
#include "schedule/pattern.h"

struct router {
  const rondo_topology *topology;
  struct pool *pool;
  int **hops_to; /* by destination, on demand; a symmetric topology needs only that to node 0 */
  int *order;
};

static int distance(struct router *router, int from, int to) {
  const rondo_topology *t = router->topology;
  if (t->symmetric) {
    from = cayley_subtract(t, from, to);
    to = 0;
  }
  if (!router->hops_to[to]) {
    router->hops_to[to] = POOL_NEW(router->pool, int, t->nodes);
    if (!router->hops_to[to])
      return 0;
    topology_search(t, to, router->hops_to[to], router->order);
  }
  return router->hops_to[to][from];
}

static void add_hops(struct pattern *pattern, struct router *router, struct move whole,
                     bool keep_apart) {
  const rondo_topology *t = router->topology;
  struct move hop = whole;
  for (int left = distance(router, whole.from, whole.to); left > 0; left--) {
    hop.port = 0;
    while (distance(router, port_peer(t, hop.from, hop.port), whole.to) != left - 1)
      hop.port++;
    hop.to = port_peer(t, hop.from, hop.port);
    bool relays = left > 1 && keep_apart;
    hop.lanes.to = relays ? (uint16_t)(1 + whole.from) : 0;
    hop.action = relays ? ACTION_COPY : whole.action;
    pattern_add(pattern, hop);
    hop.step++;
    hop.from = hop.to;
    hop.lanes.from = hop.lanes.to;
  }
}

rondo_status pattern_route(struct pattern *pattern, rondo_collective collective) {
  const rondo_topology *t = pattern->network->topology;
  if (!pattern->routed || pattern->status != RONDO_OK)
    return pattern->status;
  if (t->nodes > GRAPH_MAX_NODES)
    return FAIL(RONDO_TOO_LARGE, "routing hop by hop is limited to %d nodes", GRAPH_MAX_NODES);
  SCOPED_POOL(pool);
  struct router router = {t, &pool, POOL_NEW(&pool, int *, t->nodes),
                          POOL_NEW(&pool, int, t->nodes)};
  TRY(pool_status(&pool));

  const struct move *moves = pattern->moves.items;
  size_t count = pattern->moves.count;
  int longest = 1;
  double hops = 0;
  for (size_t i = 0; i < count; i++) {
    int length = distance(&router, moves[i].from, moves[i].to);
    longest = MAX(longest, length);
    hops += length;
  }
  TRY(pool_status(&pool));
  TRY(pattern_expect(pattern, hops));

  /* Plain data does no harm to a rank that it passes, and neither does a barrier's token. */
  bool keep_apart = collective_combines_data(collective);
  pattern->moves = (typeof(pattern->moves)){0};
  for (size_t i = 0; i < count; i++) {
    struct move move = moves[i];
    move.step *= longest;
    if (move.port == NO_PORT)
      add_hops(pattern, &router, move, keep_apart);
    else
      pattern_add(pattern, move);
  }
  return pattern->status;
}
