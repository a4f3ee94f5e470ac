/* Breadth-first allgather (Zhao and others, arXiv 2202.03356).
 *
 * At step t a rank takes the blocks of the ranks t + 1 hops away, from the neighbours on shortest
 * paths to them. It shares those blocks among its cables so that the last one finishes earliest.
 * The paper finds the shares by linear programming; here they are a maximum flow from blocks to
 * ports, under a deadline that rises until everything fits. In whole blocks, that is the best
 * schedule under the rules of Jung and Sakho (2009).
 *
 * Invariant: after step t, a rank holds exactly the blocks from within t + 1 hops. */
#include "base/util.h"
#include "schedule/algorithm.h"
#include "topology/flow.h"

#include <math.h>
#include <string.h>

enum { SOURCE, SINK, FIRST_PORT };

/* Where loads may be uneven, a block is this many units: every number up to 10 divides it. */
enum { FINE_UNITS = 2520 };

struct receiver_plan {
  struct pattern *pattern;
  int rank, degree;
  int units;      /* in a block of the mean size */
  int *hops;      /* by node */
  int *order;     /* nodes, nearest first */
  uint64_t *ways; /* by node: the set of our ports that start a shortest path to it */
  int words;      /* in one such set */
  int *exits;     /* by port: its edge to the sink */
  struct flow flow;
};

static uint64_t *ways_to(const struct receiver_plan *r, int node) {
  return &r->ways[(size_t)node * r->words];
}

static void find_ways(struct receiver_plan *r) {
  const rondo_topology *t = r->pattern->network->topology;
  topology_search(t, r->rank, r->hops, r->order);
  memset(r->ways, 0, (size_t)t->nodes * r->words * sizeof *r->ways);
  for (int port = 0; port < r->degree; port++)
    ways_to(r, port_peer(t, r->rank, port))[port / 64] |= 1ull << port % 64;
  int farthest = r->hops[r->order[t->nodes - 1]];
  for (int i = 1; i < t->nodes && r->hops[r->order[i]] < farthest; i++)
    for (int port = 0, node = r->order[i]; port < topology_degree(t, node); port++) {
      int next = port_peer(t, node, port);
      for (int w = 0; r->hops[next] > r->hops[node] && w < r->words; w++)
        ways_to(r, next)[w] |= ways_to(r, node)[w];
    }
}

static int64_t block_units(const struct receiver_plan *r, int block) {
  return r->units == 1 ? 1
                       : 1 + (int64_t)(pattern_block_weight(r->pattern, block) * r->units - 0.5);
}

static double port_rate(const struct receiver_plan *r, int port) {
  return arc_rate(r->pattern->network, port_arc(r->pattern->network->topology, r->rank, port));
}

/* Returns the units to be placed. */
static int64_t build_network(struct receiver_plan *r, const int *blocks, int count) {
  flow_clear(&r->flow, FIRST_PORT + r->degree + count);
  int64_t total = 0;
  for (int i = 0; i < count; i++) {
    int vertex = FIRST_PORT + r->degree + i;
    total += block_units(r, blocks[i]);
    flow_add(&r->flow, SOURCE, vertex, block_units(r, blocks[i]));
    for (int w = 0; w < r->words; w++)
      for (uint64_t ways = ways_to(r, blocks[i])[w]; ways; ways &= ways - 1)
        flow_add(&r->flow, vertex, FIRST_PORT + 64 * w + __builtin_ctzll(ways), FLOW_UNLIMITED);
  }
  for (int port = 0; port < r->degree; port++)
    r->exits[port] = flow_add(&r->flow, FIRST_PORT + port, SINK, 0);
  return total;
}

/* The ports that the unplaced units can reach are full. The next deadline is the earliest at which
 * those ports could take them all, or at least one more. */
static double next_deadline(const struct receiver_plan *r, int64_t unplaced) {
  double units = (double)unplaced, rate = 0, one_more = INFINITY;
  for (int port = 0; port < r->degree; port++)
    if (flow_reaches(&r->flow, FIRST_PORT + port)) {
      double carried = (double)flow_on(&r->flow, r->exits[port]);
      units += carried;
      rate += port_rate(r, port);
      one_more = MIN(one_more, (carried + 1) / port_rate(r, port));
    }
  return MAX(units / rate, one_more);
}

static void balance(struct receiver_plan *r, int64_t total) {
  for (int64_t unplaced = total; (unplaced -= flow_push(&r->flow, SOURCE, SINK, unplaced)) > 0;) {
    double deadline = next_deadline(r, unplaced) * (1 + 1e-12);
    for (int port = 0; port < r->degree; port++)
      r->flow.edges.items[r->exits[port]].spare =
          (int64_t)MIN(deadline * port_rate(r, port), (double)total) -
          flow_on(&r->flow, r->exits[port]);
  }
}

static void add_moves(struct receiver_plan *r, int step, const int *blocks, int count) {
  const rondo_topology *t = r->pattern->network->topology;
  const struct flow_edge *edges = r->flow.edges.items;
  for (int i = 0; i < count; i++) {
    int64_t placed = 0;
    for (int e = r->flow.first[FIRST_PORT + r->degree + i]; e >= 0; e = edges[e].next) {
      int64_t units = edges[e].head == SOURCE ? 0 : flow_on(&r->flow, e);
      if (units > 0)
        pattern_copy(r->pattern, step,
                     arc_reverse(port_arc(t, r->rank, edges[e].head - FIRST_PORT)), blocks[i],
                     share_of(placed, placed + units, block_units(r, blocks[i])));
      placed += units;
    }
  }
}

static rondo_status plan_receiver(struct receiver_plan *r) {
  find_ways(r);
  for (int first = 1, end = 1; first < r->pattern->ranks; first = end) {
    int hops = r->hops[r->order[first]];
    while (end < r->pattern->ranks && r->hops[r->order[end]] == hops)
      end++;
    int64_t total = build_network(r, r->order + first, end - first);
    TRY(pool_status(r->flow.pool));
    balance(r, total);
    add_moves(r, hops - 1, r->order + first, end - first);
  }
  return RONDO_OK;
}

static rondo_status build(struct pattern *pattern, bool splits) {
  const rondo_topology *t = pattern->network->topology;
  pattern->blocks = t->nodes;
  pattern->symmetric = network_is_symmetric(pattern->network) && !pattern->starts;
  int receivers = pattern->symmetric ? 1 : t->nodes, most_ports = 1;
  for (int rank = 0; rank < receivers; rank++)
    most_ports = MAX(most_ports, topology_degree(t, rank));
  /* Besides a move for each block, each cable beyond a tree's splits about two at every step. */
  double cuts = splits && !pattern->symmetric ? 2.0 * (t->cables - t->nodes + 1) * t->diameter : 0;
  TRY(pattern_expect(pattern, (double)receivers * t->nodes + cuts));

  SCOPED_POOL(pool);
  struct receiver_plan r = {.pattern = pattern,
                            .units = !splits              ? 1
                                     : pattern->symmetric ? most_ports
                                                          : FINE_UNITS,
                            .hops = POOL_NEW(&pool, int, t->nodes),
                            .order = POOL_NEW(&pool, int, t->nodes),
                            .ways = POOL_NEW(&pool, uint64_t, t->nodes * divide_up(most_ports, 64)),
                            .exits = POOL_NEW(&pool, int, most_ports)};
  TRY(flow_init(&r.flow, &pool, FIRST_PORT + most_ports + t->nodes));
  for (r.rank = 0; r.rank < receivers; r.rank++) {
    r.degree = topology_degree(t, r.rank);
    r.words = (int)divide_up(r.degree, 64);
    TRY(plan_receiver(&r));
  }
  return RONDO_OK;
}

rondo_status whole_block_allgather(struct pattern *pattern) { return build(pattern, false); }
rondo_status breadth_first_allgather(struct pattern *pattern) { return build(pattern, true); }
