/* A broadcast down as many spanning trees as the narrowest cut has room for, each with its own
 * share of the message. Pipelined, it runs at the rate of that cut.
 *
 * Edmonds (1973) proved that such trees exist, and Lovász (1976) that they can be grown one arc
 * at a time. Here all of them grow together, a level a step, which keeps them shallow.
 *
 * With one port, the arcs are the jumps +2^k, and jump k is used only at steps that are k modulo
 * the number of jumps. So a rank sends one message a step, and receives each byte once.
 *
 * Invariant: every rank can still be reached from all the trees that lack it, along paths that
 * fit in the spare room together. */
#include "base/util.h"
#include "schedule/algorithm.h"

#include <string.h>

enum { MOST_TREES = 64, MOST_RANKS = 4096 };

/* Where cables differ, many numbers of trees are tried, each with a search from every rank. */
enum { MOST_UNEVEN_RANKS_BY_CABLES = 1 << 22 };

typedef uint64_t tree_set;

/* How the search came to a rank: along an arc, against one in use, or by moving a tree's entry. */
struct search_step {
  enum { ALONG, AGAINST, REENTER } kind;
  int what; /* the arc, or the tree */
  int towards;
};

struct tree_packing {
  struct pattern *pattern;
  const rondo_topology *topology;
  struct pool *pool;
  int trees, sizes[MOST_TREES];
  int *spare;        /* by arc: how many more trees it can carry */
  int *phase;        /* by arc: the steps, modulo the period, at which it is used */
  tree_set *members; /* by rank: the trees that have it */
  tree_set *senders; /* likewise, as of the last step */

  /* The paths that prove the invariant for one rank. */
  int entry[MOST_TREES]; /* by tree: where its path starts */
  int *used;             /* by arc */
  VECTOR(int) touched;   /* arcs */
  struct search_step *reached_via;
  int *queue;
  unsigned *seen, search;
};

static tree_set only(int tree) { return (tree_set)1 << tree; }
static tree_set all_trees(const struct tree_packing *g) {
  return g->trees < MOST_TREES ? only(g->trees) - 1 : ~(tree_set)0;
}

static void visit(struct tree_packing *g, int *queued, int rank, struct search_step via) {
  if (g->seen[rank] != g->search) {
    g->seen[rank] = g->search;
    g->reached_via[rank] = via;
    g->queue[(*queued)++] = rank;
  }
}

static void take_path(struct tree_packing *g, int rank, int target) {
  for (; rank != target; rank = g->reached_via[rank].towards) {
    struct search_step via = g->reached_via[rank];
    if (via.kind == REENTER) {
      g->entry[via.what] = via.towards;
    } else {
      g->used[via.what] += via.kind == ALONG ? 1 : -1;
      VECTOR_PUSH(g->pool, &g->touched, via.what);
    }
  }
}

/* Searches backwards from `target` for an augmenting path, and returns the tree that it serves. */
static tree_set serve_one(struct tree_packing *g, int target, tree_set waiting, tree_set served) {
  const rondo_topology *t = g->topology;
  int queued = 0;
  g->search++;
  visit(g, &queued, target, (struct search_step){0});
  for (int i = 0; i < queued; i++) {
    int rank = g->queue[i];
    if (g->members[rank] & waiting) {
      int tree = __builtin_ctzll(g->members[rank] & waiting);
      g->entry[tree] = rank;
      take_path(g, rank, target);
      return only(tree);
    }
    for (int port = 0; port < topology_degree(t, rank); port++) {
      int out = port_arc(t, rank, port), in = arc_reverse(out);
      if (g->used[out] > 0)
        visit(g, &queued, arc_head(t, out), (struct search_step){AGAINST, out, rank});
      else if (g->used[in] < g->spare[in])
        visit(g, &queued, arc_head(t, out), (struct search_step){ALONG, in, rank});
    }
    for (tree_set rest = g->members[rank] & served; rest; rest &= rest - 1)
      visit(g, &queued, g->entry[__builtin_ctzll(rest)],
            (struct search_step){REENTER, __builtin_ctzll(rest), rank});
  }
  return 0;
}

static bool can_reach(struct tree_packing *g, int rank, tree_set waiting) {
  for (tree_set served = 0, next; waiting && (next = serve_one(g, rank, waiting, served));) {
    served |= next;
    waiting &= ~next;
  }
  while (g->touched.count > 0)
    g->used[g->touched.items[--g->touched.count]] = 0;
  return !waiting;
}

/* Gives the arc to the smallest tree that can have it. Taking an arc can only cut off its head. */
static bool extend(struct tree_packing *g, int step, int arc) {
  int from = arc_tail(g->topology, arc), to = arc_head(g->topology, arc);
  g->spare[arc]--;
  for (tree_set untried = g->senders[from] & ~g->members[to]; untried;) {
    int tree = __builtin_ctzll(untried);
    for (tree_set rest = untried; rest; rest &= rest - 1)
      if (g->sizes[__builtin_ctzll(rest)] < g->sizes[tree])
        tree = __builtin_ctzll(rest);
    untried &= ~only(tree);
    if (can_reach(g, to, all_trees(g) & ~g->members[to] & ~only(tree))) {
      g->members[to] |= only(tree);
      g->sizes[tree]++;
      pattern_copy(g->pattern, step, arc, 0, share_of(tree, tree + 1, g->trees));
      return true;
    }
  }
  g->spare[arc]++;
  return false;
}

static void start_trees(struct tree_packing *g, int trees) {
  g->trees = MIN(trees, MOST_TREES);
  g->members[g->pattern->root] = all_trees(g);
}

static void use_jumps(struct tree_packing *g) {
  const rondo_topology *t = g->topology;
  g->pattern->period = log2_up(t->nodes);
  for (int place = 0; place < t->nodes; place++)
    for (int k = 0; k < g->pattern->period; k++) {
      int arc =
          arc_between(t, topology_node_at(t, place), circle_rank(g->pattern, place + (1 << k)));
      g->spare[arc] = 1;
      g->phase[arc] = k;
    }
  start_trees(g, g->pattern->period);
}

static bool trees_fit(struct tree_packing *g) {
  for (int rank = 0; rank < g->topology->nodes; rank++)
    if (!can_reach(g, rank, all_trees(g) & ~g->members[rank]))
      return false;
  return true;
}

/* Finds the fewest trees whose equal shares nearly fill the narrowest cut. */
static rondo_status use_all_cables(struct tree_packing *g) {
  const struct network *network = g->pattern->network;
  double cut, overload = network->by_cable ? 1.03 : 1.001;
  TRY(network_narrowest_cut(network, &cut));
  for (int trees = network->by_cable ? 1 : (int)(cut / network->figures.rate + 0.5);; trees++) {
    start_trees(g, trees);
    for (int arc = 0; arc < 2 * g->topology->cables; arc++)
      g->spare[arc] = (int)MIN(overload * arc_rate(network, arc) * trees / cut, g->trees);
    if (!network->by_cable || trees_fit(g) || g->pool->failed)
      return pool_status(g->pool);
    if (trees == MOST_TREES) {
      trees = 0;
      overload *= 1.1;
    }
  }
}

rondo_status disjoint_trees(struct pattern *pattern) {
  const rondo_topology *t = pattern->network->topology;
  if (t->nodes > MOST_RANKS || t->cables > GRAPH_MAX_CABLES)
    return FAIL(RONDO_TOO_LARGE, "it is limited to %d ranks and %d cables", MOST_RANKS,
                GRAPH_MAX_CABLES);
  if (pattern->network->by_cable && (int64_t)t->nodes * t->cables > MOST_UNEVEN_RANKS_BY_CABLES)
    return FAIL(RONDO_TOO_LARGE, "on uneven cables, ranks times cables is limited to %d",
                MOST_UNEVEN_RANKS_BY_CABLES);
  if (t->nodes == 1)
    return RONDO_OK;
  SCOPED_POOL(pool);
  struct tree_packing g = {.pattern = pattern,
                           .topology = t,
                           .pool = &pool,
                           .spare = POOL_NEW(&pool, int, 2 * t->cables),
                           .phase = POOL_NEW(&pool, int, 2 * t->cables),
                           .used = POOL_NEW(&pool, int, 2 * t->cables),
                           .members = POOL_NEW(&pool, tree_set, t->nodes),
                           .senders = POOL_NEW(&pool, tree_set, t->nodes),
                           .reached_via = POOL_NEW(&pool, struct search_step, t->nodes),
                           .queue = POOL_NEW(&pool, int, t->nodes),
                           .seen = POOL_NEW(&pool, unsigned, t->nodes)};
  TRY(pool_status(&pool));
  pattern->period = 1;
  if (pattern->network->one_port && network_has_all_jumps(pattern->network))
    use_jumps(&g);
  else
    TRY(use_all_cables(&g));

  for (int step = 0, missing = g.trees * (t->nodes - 1); missing > 0; step++) {
    memcpy(g.senders, g.members, t->nodes * sizeof *g.senders);
    for (int arc = 0; arc < 2 * t->cables; arc++)
      while (g.spare[arc] > 0 && g.phase[arc] == step % pattern->period && extend(&g, step, arc))
        missing--;
    TRY(pool_status(&pool));
  }
  return RONDO_OK;
}
