/* Every figure here is that of one real cut, added up from its cables. So a search that misses the
 * worst cut gives a weaker bound, and never a wrong one.
 *
 * With a block for each rank, the worst cut is found exactly. Give each rank a supply of its
 * block's bytes over a trial time. If a maximum flow cannot bring all of it to some rank, the flow
 * ends at a cut that takes longer, whose time is the next trial (Dinkelbach 1967).
 *
 * With a block for each pair it is the sparsest cut, which is NP-hard. A small network has all its
 * cuts tried. In a larger one, each cable gives the cut between the ranks nearer its one end and
 * the rest, which halves a grid, and single ranks then change sides while that makes it worse. */
#include "study/plans/bound.h"

#include "base/util.h"
#include "topology/flow.h"

#include <math.h>

enum { MOST_RANKS_FOR_ALL_CUTS = 16 };

/* The arcs that the searches for a sparse cut may look at. */
#define SEARCH_BUDGET 2e7

/* A flow counts in these parts of all the supplies together. */
#define FLOW_UNITS 0x1p44

struct bipartition {
  const struct network *network;
  bool *inside; /* by rank */
  int size;     /* of the inside */
  double rate;  /* of the cables that cross */
};

static void measure(struct bipartition *cut) {
  const rondo_topology *t = cut->network->topology;
  cut->size = 0;
  cut->rate = 0;
  for (int rank = 0; rank < t->nodes; rank++)
    cut->size += cut->inside[rank];
  for (int arc = 0; arc < 2 * t->cables; arc++)
    if (cut->inside[arc_tail(t, arc)] && !cut->inside[arc_head(t, arc)])
      cut->rate += arc_rate(cut->network, arc);
}

/* ---- A block for each rank ---- */

static double block_bytes(const struct call *call, int rank) {
  return (double)region_bytes(call_block(call, rank, call->ranks));
}

/* Leaves in `cut` one that takes longer than `seconds`, or else an empty one.
 * Its inside lacks the root or, without a root, any one rank. */
static rondo_status find_slower_cut(struct bipartition *cut, const struct call *call,
                                    double seconds, struct flow *flow) {
  const rondo_topology *t = cut->network->topology;
  int source = t->nodes;
  double unit = (double)call_extent(call) / FLOW_UNITS;
  int64_t least = 0;
  flow_clear(flow, t->nodes + 1);
  for (int rank = 0; rank < t->nodes; rank++) {
    int64_t supply = (int64_t)(block_bytes(call, rank) / unit);
    flow_add(flow, source, rank, supply);
    least += supply;
    cut->inside[rank] = false;
  }
  for (int arc = 0; arc < 2 * t->cables; arc++)
    flow_add(flow, arc_tail(t, arc), arc_head(t, arc),
             (int64_t)ceil(MIN(arc_rate(cut->network, arc) * seconds / unit, FLOW_UNITS)));

  /* A sink that has had its turn joins the source, as in network_narrowest_cut. */
  bool has_root = collective_has_root(call->collective);
  for (int turn = 0; turn < (has_root ? 1 : t->nodes); turn++) {
    int sink = has_root ? call->root : turn;
    TRY(pool_status(flow->pool));
    int64_t arrived = flow_push(flow, source, sink, least);
    for (int rank = 0; arrived < least && rank < t->nodes; rank++)
      cut->inside[rank] = flow_reaches(flow, rank);
    least = arrived;
    flow_add(flow, source, sink, FLOW_UNLIMITED);
  }
  measure(cut);
  return pool_status(flow->pool);
}

rondo_status cut_bound_of_blocks(const struct network *network, const struct call *call,
                                 double *seconds) {
  const rondo_topology *t = network->topology;
  *seconds = 0;
  /* In an even grid the cuts around single ranks are the worst, unless a root is off a corner. */
  bool is_even_grid = t->strands > 0 && !network->by_cable;
  if (t->nodes > GRAPH_MAX_NODES || t->cables > GRAPH_MAX_CABLES ||
      (is_even_grid && (t->symmetric || !collective_has_root(call->collective))))
    return RONDO_OK;
  SCOPED_POOL(pool);
  struct flow flow;
  struct bipartition cut = {network, POOL_NEW(&pool, bool, t->nodes), 0, 0};
  TRY(flow_init(&flow, &pool, t->nodes + 1));

  for (;;) {
    TRY(find_slower_cut(&cut, call, *seconds, &flow));
    double bytes = 0;
    for (int rank = 0; rank < t->nodes; rank++)
      bytes += cut.inside[rank] ? block_bytes(call, rank) : 0;
    if (bytes <= *seconds * cut.rate * (1 + 1e-9))
      return RONDO_OK;
    *seconds = bytes / cut.rate;
  }
}

/* ---- A block for each pair ---- */

static double time_of_pairs(const struct bipartition *cut) {
  double pairs = (double)cut->size * (cut->network->topology->nodes - cut->size);
  return pairs > 0 ? pairs / cut->rate : 0;
}

/* The rate drifts by rounding, so only `measure` gives a figure to rely on. */
static void change_side(struct bipartition *cut, int rank) {
  const rondo_topology *t = cut->network->topology;
  for (int port = 0; port < topology_degree(t, rank); port++) {
    int arc = port_arc(t, rank, port);
    if (cut->inside[arc_head(t, arc)] == cut->inside[rank])
      cut->rate += arc_rate(cut->network, arc);
    else
      cut->rate -= arc_rate(cut->network, arc);
  }
  cut->size += cut->inside[rank] ? -1 : 1;
  cut->inside[rank] = !cut->inside[rank];
}

static void keep_if_worse(struct bipartition *cut, double *worst) {
  if (time_of_pairs(cut) > *worst * (1 + 1e-9)) {
    measure(cut);
    *worst = MAX(*worst, time_of_pairs(cut));
  }
}

/* In the order of a Gray code, where one rank moves at a time. The last rank stays outside. */
static void try_all_cuts(struct bipartition *cut, double *worst) {
  for (unsigned code = 1; code < 1u << (cut->network->topology->nodes - 1); code++) {
    change_side(cut, __builtin_ctz(code));
    keep_if_worse(cut, worst);
  }
}

/* Returns whether any rank moved. */
static bool worsen(struct bipartition *cut) {
  bool moved = false;
  for (int rank = 0; rank < cut->network->topology->nodes; rank++) {
    double before = time_of_pairs(cut);
    change_side(cut, rank);
    if (time_of_pairs(cut) > before * (1 + 1e-9))
      moved = true;
    else
      change_side(cut, rank);
  }
  return moved;
}

static rondo_status try_cuts_at_cables(struct bipartition *cut, struct pool *pool, double *worst) {
  enum { MOST_SWEEPS = 8 };
  const rondo_topology *t = cut->network->topology;
  int *from_tail = POOL_NEW(pool, int, t->nodes), *from_head = POOL_NEW(pool, int, t->nodes);
  int *order = POOL_NEW(pool, int, t->nodes), *ranks = POOL_NEW(pool, int, t->nodes);
  TRY(pool_status(pool));
  /* The cables of one rank stand for all in a symmetric network. A large one gets those of its
   * centre first, where a mesh is halved, and then of the ranks around that. */
  topology_search(t, t->centre, from_tail, ranks);
  double work = 0;
  for (int i = 0; i < (network_is_symmetric(cut->network) ? 1 : t->nodes); i++) {
    topology_search(t, ranks[i], from_tail, order);
    for (int port = 0; port < topology_degree(t, ranks[i]); port++) {
      work += 2.0 * t->cables * MOST_SWEEPS;
      if (work > SEARCH_BUDGET)
        return RONDO_OK;
      topology_search(t, port_peer(t, ranks[i], port), from_head, order);
      for (int rank = 0; rank < t->nodes; rank++)
        cut->inside[rank] = from_tail[rank] < from_head[rank];
      measure(cut);
      for (int sweep = 0; sweep < MOST_SWEEPS && worsen(cut); sweep++)
        continue;
      keep_if_worse(cut, worst);
    }
  }
  return RONDO_OK;
}

rondo_status cut_bound_of_pairs(const struct network *network, double *seconds) {
  SCOPED_POOL(pool);
  struct bipartition cut = {network, POOL_NEW(&pool, bool, network->topology->nodes), 0, 0};
  TRY(pool_status(&pool));
  *seconds = 0;
  if (network->topology->nodes > MOST_RANKS_FOR_ALL_CUTS)
    return try_cuts_at_cables(&cut, &pool, seconds);
  try_all_cuts(&cut, seconds);
  return RONDO_OK;
}
