/* Many spanning trees, each with a share of the data, for networks that are not alike everywhere.
 *
 * A breadth-first schedule is tied to shortest paths, so one slow cable or one missing node holds
 * it back. Trees can go round. Each new tree is a minimum spanning tree (Prim 1957) under the time
 * that every cable would then be busy. Such greedy packings tend to the best one (Thorup 2007).
 *
 * Invariant: `load` holds the shares of all the trees so far that use each arc. */
#include "base/util.h"
#include "schedule/algorithm.h"

#include <math.h>

enum {
  MOST_TREES = 128,
  ALLREDUCE_MOST_RANKS = 1024,
  ALLGATHER_MOST_RANKS = 128,
  TREES_A_BLOCK = 6
};

struct forest {
  struct pattern *pattern;
  const rondo_topology *topology;
  double *load; /* by arc */
  double *busy; /* by rank outside the tree: the time of its best way in; inside, -1 */
  int *depth;   /* by rank */
  int *order;   /* ranks, parents first */
};

static rondo_status start_packing(struct forest *p, struct pool *pool, struct pattern *pattern,
                                  int most_ranks) {
  const rondo_topology *t = pattern->network->topology;
  TRY(pattern_limit_ranks(pattern, most_ranks));
  *p = (struct forest){pattern,
                       t,
                       POOL_NEW(pool, double, 2 * t->cables),
                       POOL_NEW(pool, double, t->nodes),
                       POOL_NEW(pool, int, t->nodes),
                       POOL_NEW(pool, int, t->nodes)};
  return pool_status(pool);
}

/* Less busy, or else nearer the root. */
static bool is_better(const struct forest *p, double busy, int depth, int than) {
  return busy < p->busy[than] || (busy == p->busy[than] && depth < p->depth[than]);
}

/* Sets the arc into every rank but the root, and adds `weight` to those arcs' loads. */
static void grow_tree(struct forest *p, int root, double weight, int *arc_into) {
  const rondo_topology *t = p->topology;
  for (int rank = 0; rank < t->nodes; rank++)
    p->busy[rank] = INFINITY;
  p->depth[root] = 0;
  arc_into[root] = -1;
  for (int joined = 0, rank = root; joined < t->nodes; joined++) {
    p->order[joined] = rank;
    p->busy[rank] = -1;
    if (rank != root)
      p->load[arc_into[rank]] += weight;
    for (int port = 0; port < topology_degree(t, rank); port++) {
      int arc = port_arc(t, rank, port), peer = arc_head(t, arc);
      double busy = (p->load[arc] + weight) / arc_rate(p->pattern->network, arc);
      if (is_better(p, busy, p->depth[rank] + 1, peer)) {
        p->busy[peer] = busy;
        p->depth[peer] = p->depth[rank] + 1;
        arc_into[peer] = arc;
      }
    }
    for (int next = 0; next < t->nodes; next++)
      if (p->busy[next] >= 0 &&
          (p->busy[rank] < 0 || is_better(p, p->busy[next], p->depth[next], rank)))
        rank = next;
  }
}

/* Turns the tree just grown so that it hangs from the middle of its longest path. */
static void hang_from_middle(struct forest *p, int *arc_into) {
  const rondo_topology *t = p->topology;
  double *height = p->busy, longest = 0;
  int *tallest_child = p->depth, top = p->order[0];
  for (int rank = 0; rank < t->nodes; rank++)
    height[rank] = 0;
  for (int i = t->nodes - 1; i > 0; i--) {
    int child = p->order[i], parent = arc_tail(t, arc_into[child]);
    if (height[parent] + height[child] + 1 > longest) {
      longest = height[parent] + height[child] + 1;
      top = parent;
    }
    if (height[child] + 1 > height[parent]) {
      height[parent] = height[child] + 1;
      tallest_child[parent] = child;
    }
  }
  int middle = top;
  while (2 * height[middle] > longest + 1)
    middle = tallest_child[middle];
  for (int rank = middle, arc = -1; rank >= 0;) {
    int old = arc_into[rank];
    arc_into[rank] = arc;
    arc = arc_reverse(old);
    rank = old < 0 ? -1 : arc_tail(t, old);
  }
}

static void add_tree(struct forest *p, const int *arc_into, int block, struct share share) {
  for (int rank = 0; rank < p->topology->nodes; rank++) {
    int depth = 0;
    for (int up = rank; arc_into[up] >= 0; up = arc_tail(p->topology, arc_into[up]))
      depth++;
    if (depth > 0)
      pattern_copy(p->pattern, depth - 1, arc_into[rank], block, share);
  }
}

/* A tree reduces towards its root and broadcasts back, so it loads both arcs of a cable. */
rondo_status forest_allreduce(struct pattern *pattern) {
  SCOPED_POOL(pool);
  struct forest p;
  TRY(start_packing(&p, &pool, pattern, ALLREDUCE_MOST_RANKS));
  int n = pattern->ranks, best_count = 1;
  int *trees = POOL_NEW(&pool, int, n *MOST_TREES);
  TRY(pool_status(&pool));

  double busiest = 0, best_time = INFINITY;
  for (int count = 1; count <= MOST_TREES; count++) {
    int *arc_into = &trees[(count - 1) * n];
    grow_tree(&p, (p.topology->centre + count - 1) % n, 1, arc_into);
    for (int i = 1; i < n; i++) {
      int arc = arc_into[p.order[i]];
      p.load[arc_reverse(arc)] = p.load[arc];
      busiest = MAX(busiest, p.load[arc] / arc_rate(pattern->network, arc));
    }
    hang_from_middle(&p, arc_into);
    if (busiest / count < 0.98 * best_time) { /* more trees mean smaller pieces, and must pay */
      best_time = busiest / count;
      best_count = count;
    }
  }
  for (int tree = 0; tree < best_count; tree++)
    add_tree(&p, &trees[tree * n], 0, share_of(tree, tree + 1, best_count));
  pattern_mirror(pattern);
  return RONDO_OK;
}

rondo_status forest_allgather(struct pattern *pattern) {
  SCOPED_POOL(pool);
  struct forest p;
  TRY(start_packing(&p, &pool, pattern, ALLGATHER_MOST_RANKS));
  int *arc_into = POOL_NEW(&pool, int, pattern->ranks);
  TRY(pool_status(&pool));
  pattern->blocks = pattern->ranks;
  for (int tree = 0; tree < TREES_A_BLOCK; tree++)
    for (int owner = 0; owner < pattern->ranks; owner++) {
      grow_tree(&p, owner, pattern_block_weight(pattern, owner), arc_into);
      add_tree(&p, arc_into, owner, share_of(tree, tree + 1, TREES_A_BLOCK));
    }
  return RONDO_OK;
}
