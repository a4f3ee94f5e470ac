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

struct draft {
  int nodes, arcs;
  int ends[ADVICE_MOST_NODES * ADVICE_MOST_PORTS]; /* by arc: its tail */
  int degrees[ADVICE_MOST_NODES];
  int peers[ADVICE_MOST_NODES][ADVICE_MOST_PORTS];
};

static void list_peers(struct draft *d) {
  memset(d->degrees, 0, sizeof d->degrees);
  for (int arc = 0; arc < d->arcs; arc++)
    d->peers[d->ends[arc]][d->degrees[d->ends[arc]]++] = d->ends[arc_reverse(arc)];
}

/* Returns how many nodes it reached. */
static int search(const struct draft *d, int source, int *hops) {
  int queue[ADVICE_MOST_NODES], reached = 1;
  memset(hops, -1, d->nodes * sizeof *hops);
  queue[0] = source;
  hops[source] = 0;
  for (int next = 0; next < reached && reached < d->nodes; next++)
    for (int port = 0, node = queue[next]; port < d->degrees[node]; port++)
      if (hops[d->peers[node][port]] < 0) {
        queue[reached] = d->peers[node][port];
        hops[queue[reached++]] = hops[node] + 1;
      }
  return reached;
}

static spread measure(struct draft *d) {
  int hops[ADVICE_MOST_NODES], diameter = 0, total = 0;
  list_peers(d);
  for (int source = 0; source < d->nodes; source++) {
    if (search(d, source, hops) < d->nodes)
      return INT64_MAX;
    for (int node = 0; node < d->nodes; node++) {
      diameter = MAX(diameter, hops[node]);
      total += hops[node];
    }
  }
  return spread_of(diameter, total);
}

static void use_spare_ports(struct draft *d, int ports) {
  int hops[ADVICE_MOST_NODES];
  list_peers(d);
  for (int round = 0; round < ports; round++)
    for (int node = 0; node < d->nodes; node++) {
      int farthest = node;
      search(d, node, hops);
      for (int other = 0; other < d->nodes; other++)
        if (d->degrees[other] < ports && hops[other] > hops[farthest])
          farthest = other;
      if (farthest == node || d->degrees[node] == ports)
        continue;
      d->ends[d->arcs++] = node;
      d->ends[d->arcs++] = farthest;
      list_peers(d);
    }
}

static void trade(struct draft *d, int first, int second) {
  int tail = d->ends[first];
  d->ends[first] = d->ends[second];
  d->ends[second] = tail;
}

static spread improve(struct draft *d) {
  struct random chance = {1};
  spread best = measure(d);
  for (int left = MIN(STEPS_OF_SEARCHING / d->nodes / d->arcs, MOST_TRADES); left > 0; left--) {
    int first = (int)random_below(&chance, d->arcs), second = (int)random_below(&chance, d->arcs);
    if (d->ends[first] == d->ends[arc_reverse(second)] ||
        d->ends[second] == d->ends[arc_reverse(first)])
      continue; /* a cable would come back to its own node */
    trade(d, first, second);
    spread now = measure(d);
    if (now <= best)
      best = now;
    else
      trade(d, first, second);
  }
  return best;
}

static void copy(struct draft *d, const rondo_topology *t) {
  d->nodes = t->nodes;
  d->arcs = 2 * t->cables;
  memcpy(d->ends, t->tails, d->arcs * sizeof *d->ends);
}

spread topology_spread(const rondo_topology *t) {
  int hops[ADVICE_MOST_NODES], order[ADVICE_MOST_NODES], total = 0;
  for (int source = 0; source < t->nodes; source++) {
    topology_search(t, source, hops, order);
    for (int node = 0; node < t->nodes; node++)
      total += hops[node];
  }
  return spread_of(t->diameter, total);
}

rondo_status rewire(const rondo_topology *start, int ports, rondo_topology **better) {
  SCOPED_POOL(pool);
  struct draft *d = POOL_NEW(&pool, struct draft, 1);
  TRY(pool_status(&pool));
  *better = NULL;
  copy(d, start);
  use_spare_ports(d, ports);
  if (improve(d) == topology_spread(start) && d->arcs == 2 * start->cables)
    return RONDO_OK;
  return topology_of_cables("searched", d->nodes, d->arcs / 2, d->ends, better);
}
