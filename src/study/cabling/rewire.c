/* Local search for a graph whose nodes are closer. Spare ports first get cables, between nodes that
 * are far apart. Then two cables at a time trade an end, and a trade stays unless it spreads the
 * graph out. The seed and the number of trades are fixed, so the answer is too.
 *
 * Invariant: the graph is connected, and no node has more cables than ports. */
#include "base/random.h"
#include "base/util.h"
#include "study/cabling/cabling.h"

#include <string.h>

enum { STEPS_OF_SEARCHING = 60 * 1000 * 1000, MOST_TRADES = 20000 };

/* Stops as soon as the spread is known to be past the limit. */
static spread spread_within(const rondo_topology *t, spread limit) {
  int hops[ADVICE_MOST_NODES], order[ADVICE_MOST_NODES], diameter = 0, total = 0;
  for (int source = 0; source < t->nodes && spread_of(diameter, total) <= limit; source++) {
    if (topology_search(t, source, hops, order) < t->nodes)
      return INT64_MAX;
    diameter = MAX(diameter, hops[order[t->nodes - 1]]);
    for (int node = 0; node < t->nodes; node++)
      total += hops[node];
  }
  return spread_of(diameter, total);
}

spread topology_spread(const rondo_topology *t) { return spread_within(t, INT64_MAX); }

static void use_spare_ports(rondo_topology *t, int ports) {
  int hops[ADVICE_MOST_NODES], order[ADVICE_MOST_NODES];
  topology_number_ports(t);
  for (int round = 0; round < ports; round++)
    for (int node = 0; node < t->nodes; node++) {
      int farthest = node;
      topology_search(t, node, hops, order);
      for (int other = 0; other < t->nodes; other++)
        if (topology_degree(t, other) < ports && hops[other] > hops[farthest])
          farthest = other;
      if (farthest == node || topology_degree(t, node) == ports)
        continue;
      t->tails[2 * t->cables] = node;
      t->tails[2 * t->cables++ + 1] = farthest;
      topology_number_ports(t);
    }
}

/* The ports are then out of date. */
static void trade(rondo_topology *t, int first, int second) {
  int tail = t->tails[first];
  t->tails[first] = t->tails[second];
  t->tails[second] = tail;
}

static spread improve(rondo_topology *t) {
  struct random chance = {1};
  spread best = topology_spread(t);
  int arcs = 2 * t->cables;
  for (int left = MIN(STEPS_OF_SEARCHING / t->nodes / arcs, MOST_TRADES); left > 0; left--) {
    int first = (int)random_below(&chance, arcs), second = (int)random_below(&chance, arcs);
    if (arc_tail(t, first) == arc_head(t, second) || arc_tail(t, second) == arc_head(t, first))
      continue; /* a cable would come back to its own node */
    trade(t, first, second);
    topology_number_ports(t);
    spread now = spread_within(t, best);
    if (now <= best)
      best = now;
    else
      trade(t, first, second);
  }
  return best;
}

rondo_status rewire(const rondo_topology *start, int ports, rondo_topology **better) {
  rondo_topology *t;
  TRY(topology_allocate("searched", start->nodes, start->nodes * ports / 2, &t));
  t->cables = start->cables;
  memcpy(t->tails, start->tails, 2 * sizeof *t->tails * t->cables);
  use_spare_ports(t, ports);
  bool is_better = improve(t) < topology_spread(start) || t->cables > start->cables;
  rondo_status status = is_better ? topology_finish(t) : RONDO_OK;
  *better = is_better && status == RONDO_OK ? t : NULL;
  if (!*better)
    rondo_topology_free(t);
  return status;
}
