/* Allreduces for the sizes between short and long, on any graph.
 *
 * Some ranks are hubs, and every rank is within K - 1 hops of one. Values are reduced up trees to
 * the nearest hub. The hubs gather each other's sums and fold them, and the result goes back down
 * the trees. With every rank a hub that would be gather-sum, in the fewest steps, and with one hub
 * it is a reduce and a broadcast, in the fewest bytes. The vector is cut into parts with different
 * hubs, so that all cables share the load.
 *
 * On ring:9 with K = 2, one part's hubs are 0, 3 and 6. It takes 1 + 3 + 1 steps, where gathering
 * takes 4 with three times the bytes in each, and breadth-first takes 8.
 *
 * Invariant: in one part, lane 1 + i only ever holds the sum of the tree under hub i. */
#include "base/util.h"
#include "schedule/algorithm.h"

#include <string.h>

enum { MOST_RANKS = 256, MOST_PARTS = 16, NONE = -1 };

struct hub_layout {
  struct pattern *pattern;
  const rondo_topology *topology;
  int radius;
  int *hops;      /* by pair of nodes */
  int *load;      /* by step and arc: in parts */
  int *times_hub; /* by node, in the parts so far */

  /* The part in hand. */
  struct share share;
  int *hubs, hub_count;
  int *depth;    /* by node: hops to the nearest hub */
  int *farthest; /* by node: hops to the farthest hub */
  int *gain;     /* by node: how many ranks that lack a hub it would serve */
  bool *has_sum; /* by node: of the hub whose sum is being spread */
};

static const int *hops_from(const struct hub_layout *l, int node) {
  return &l->hops[node * l->topology->nodes];
}

/* ---- Choosing hubs ---- */

static void count_towards_gains(struct hub_layout *l, int node, int amount) {
  const int *hops = hops_from(l, node);
  for (int other = 0; other < l->topology->nodes; other++)
    l->gain[other] += hops[other] <= l->radius ? amount : 0;
}

static void add_hub(struct hub_layout *l, int hub) {
  const int *hops = hops_from(l, hub);
  l->hubs[l->hub_count++] = hub;
  for (int node = 0; node < l->topology->nodes; node++) {
    if (l->depth[node] > l->radius && hops[node] <= l->radius)
      count_towards_gains(l, node, -1);
    l->depth[node] = MIN(l->depth[node], hops[node]);
    l->farthest[node] = MAX(l->farthest[node], hops[node]);
  }
}

/* Staying near the other hubs leaves no small gaps, which would each need one more. */
static bool is_better_hub(const struct hub_layout *l, int node, int rival) {
  if (l->gain[node] != l->gain[rival])
    return l->gain[node] > l->gain[rival];
  if (l->depth[node] != l->depth[rival])
    return l->depth[node] < l->depth[rival];
  return l->times_hub[node] < l->times_hub[rival];
}

/* Greedily adds hubs that lie within `spread` hops of each other. Returns whether they serve all.
 */
static bool try_hubs(struct hub_layout *l, int first_hub, int spread) {
  int nodes = l->topology->nodes;
  l->hub_count = 0;
  memset(l->gain, 0, nodes * sizeof *l->gain);
  for (int node = 0; node < nodes; node++) {
    l->depth[node] = INT32_MAX;
    l->farthest[node] = 0;
    count_towards_gains(l, node, +1);
  }
  for (int next = first_hub; next != NONE;) {
    add_hub(l, next);
    next = NONE;
    for (int node = 0; node < nodes; node++)
      if (l->gain[node] > 0 && l->farthest[node] <= spread &&
          (next == NONE || is_better_hub(l, node, next)))
        next = node;
  }
  for (int node = 0; node < nodes; node++)
    if (l->depth[node] > l->radius)
      return false;
  return true;
}

/* Each hop between two hubs is a step, so they lie as close together as will do. */
static void choose_hubs(struct hub_layout *l, int first_hub) {
  int spread = MAX(0, l->topology->diameter - 2 * l->radius);
  while (!try_hubs(l, first_hub, spread))
    spread++;
  for (int i = 0; i < l->hub_count; i++)
    l->times_hub[l->hubs[i]]++;
}

/* ---- Moving a part ---- */

static int *load_on(const struct hub_layout *l, int step, int arc) {
  return &l->load[(size_t)step * 2 * l->topology->cables + arc];
}

/* The arc into a node that would be done first, of those from nodes of a lower level. Unless
 * `holders` is NULL, the arcs from those come before all others. */
static int best_arc_into(const struct hub_layout *l, int step, int node, const int *levels,
                         const bool *holders) {
  const rondo_topology *t = l->topology;
  int best = NONE;
  double best_time = 0;
  bool best_holds = false;
  for (int port = 0; port < topology_degree(t, node); port++) {
    int arc = arc_reverse(port_arc(t, node, port)), from = arc_tail(t, arc);
    if (levels[from] >= levels[node])
      continue;
    double time = (*load_on(l, step, arc) + 1) / arc_rate(l->pattern->network, arc);
    bool holds = holders && holders[from];
    if (best == NONE || holds > best_holds || (holds == best_holds && time < best_time)) {
      best = arc;
      best_time = time;
      best_holds = holds;
    }
  }
  return best;
}

static struct move take_arc(struct hub_layout *l, int step, int arc) {
  ++*load_on(l, step, arc);
  return move_over(l->pattern, step, arc, 0, l->share);
}

/* Takes one hub's sum to the others, on shortest paths that share what they can. */
static void spread_sum(struct hub_layout *l, int first_step, int index) {
  const rondo_topology *t = l->topology;
  int hub = l->hubs[index];
  const int *hops = hops_from(l, hub);
  memset(l->has_sum, 0, t->nodes * sizeof *l->has_sum);
  l->has_sum[hub] = true;
  for (int other = 0; other < l->hub_count; other++)
    for (int node = l->hubs[other]; !l->has_sum[node];) {
      int step = first_step + hops[node] - 1;
      struct move move = take_arc(l, step, best_arc_into(l, step, node, hops, l->has_sum));
      struct term term = {index, l->hub_count, move.from == hub, l->depth[node] == 0};
      pattern_add(l->pattern, move_of_term(move, term));
      l->has_sum[node] = true;
      node = move.from;
    }
}

static void move_part(struct hub_layout *l) {
  int height = 0, spread = 0;
  for (int node = 0; node < l->topology->nodes; node++)
    height = MAX(height, l->depth[node]);
  for (int i = 0; i < l->hub_count; i++) {
    spread = MAX(spread, l->farthest[l->hubs[i]]);
    spread_sum(l, height, i);
  }
  for (int node = 0; node < l->topology->nodes; node++) {
    if (l->depth[node] == 0)
      continue;
    int down_step = height + spread + l->depth[node] - 1;
    int down = best_arc_into(l, down_step, node, l->depth, NULL);
    struct move up = take_arc(l, height - l->depth[node], arc_reverse(down));
    up.action = ACTION_REDUCE;
    pattern_add(l->pattern, up);
    pattern_add(l->pattern, take_arc(l, down_step, down));
  }
}

rondo_status hubs_allreduce(struct pattern *pattern) {
  const rondo_topology *t = pattern->network->topology;
  int nodes = t->nodes, radius = MIN(pattern->radix - 1, t->diameter);
  TRY(pattern_limit_ranks(pattern, MOST_RANKS));
  size_t most_steps = 2 * radius + t->diameter;
  SCOPED_POOL(pool);
  struct hub_layout l = {pattern,
                         t,
                         radius,
                         .hops = POOL_NEW(&pool, int, (size_t)nodes *nodes),
                         .load = POOL_NEW(&pool, int, most_steps * 2 * t->cables),
                         .times_hub = POOL_NEW(&pool, int, nodes),
                         .hubs = POOL_NEW(&pool, int, nodes),
                         .depth = POOL_NEW(&pool, int, nodes),
                         .farthest = POOL_NEW(&pool, int, nodes),
                         .gain = POOL_NEW(&pool, int, nodes),
                         .has_sum = POOL_NEW(&pool, bool, nodes)};
  int *order = POOL_NEW(&pool, int, nodes);
  TRY(pool_status(&pool));
  for (int node = 0; node < nodes; node++)
    topology_search(t, node, &l.hops[node * nodes], order);

  int parts = MIN(nodes, MOST_PARTS);
  for (int part = 0; part < parts; part++) {
    l.share = share_of(part, part + 1, parts);
    choose_hubs(&l, topology_node_at(t, part * nodes / parts));
    move_part(&l);
  }
  return RONDO_OK;
}
