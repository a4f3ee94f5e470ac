/* Graph isomorphism by individualisation and refinement, the scheme of McKay (1981), with a
 * simpler refinement than his.
 *
 * Nodes have colours, at first their degrees. A node of the shape is pinned to each node of its
 * colour in the graph in turn, and both graphs are coloured again by how they look from the pins.
 * A wrong pin soon gives them different colours. Once no two nodes of the shape are alike, the
 * colours are the mapping. Colours are hashes, so that mapping is then checked cable by cable.
 *
 * Invariant: an isomorphism that keeps the pins so far also keeps the colours. */
#include "topology/isomorphism.h"

#include "base/random.h"
#include "base/util.h"

#include <stdlib.h>

/* A shape takes a few dozen pins. A graph built to look like one could take any number. */
enum { MOST_PINS = 512 };

struct coloured {
  uint64_t colour;
  int node;
};

struct isomorphism_search {
  const rondo_topology *shape, *graph;
  int *mapping;
  int pins;
  int *hops, *order;
  int *marks; /* by node of the graph */
};

static bool keeps_cables(const struct isomorphism_search *s) {
  for (int node = 0; node < s->graph->nodes; node++)
    s->marks[node] = -1;
  for (int place = 0; place < s->shape->nodes; place++) {
    int node = s->mapping[place];
    for (int port = 0; port < topology_degree(s->graph, node); port++)
      s->marks[port_peer(s->graph, node, port)] = place;
    for (int port = 0; port < topology_degree(s->shape, place); port++)
      if (s->marks[s->mapping[port_peer(s->shape, place, port)]] != place)
        return false;
  }
  return true;
}

/* A node's new colour sums up those on all shortest paths from the pin. Returns the sum of all. */
static uint64_t refine(const struct isomorphism_search *s, const rondo_topology *t, int pin,
                       const uint64_t *old, uint64_t *colours) {
  topology_search(t, pin, s->hops, s->order);
  uint64_t total = 0;
  for (int i = 0; i < t->nodes; i++) {
    int node = s->order[i];
    uint64_t around = 0;
    for (int port = 0; port < topology_degree(t, node); port++) {
      int peer = port_peer(t, node, port);
      if (s->hops[peer] < s->hops[node])
        around += colours[peer];
      else if (s->hops[peer] == s->hops[node])
        around += old[peer];
    }
    colours[node] = fingerprint(old[node] + s->hops[node], around);
    total += colours[node];
  }
  return total;
}

static int by_colour_and_node(const void *a, const void *b) {
  const struct coloured *x = a, *y = b;
  return x->colour != y->colour ? COMPARE(x->colour, y->colour) : COMPARE(x->node, y->node);
}

static void sort_nodes(const uint64_t *colours, int count, struct coloured *sorted) {
  for (int node = 0; node < count; node++)
    sorted[node] = (struct coloured){colours[node], node};
  qsort(sorted, count, sizeof *sorted, by_colour_and_node);
}

struct colour_class {
  int first, count;
};

/* The fewest nodes that share a colour; none if all differ. */
static struct colour_class rarest_shared_colour(const struct coloured *sorted, int count) {
  struct colour_class rarest = {0, 0};
  for (int first = 0, end = 0; first < count; first = end) {
    while (end < count && sorted[end].colour == sorted[first].colour)
      end++;
    if (end - first > 1 && (rarest.count == 0 || end - first < rarest.count))
      rarest = (struct colour_class){first, end - first};
  }
  return rarest;
}

/* `colours` has the shape's, and then the graph's. */
static rondo_status pin_more(struct isomorphism_search *s, const uint64_t *colours, bool *found) {
  int n = s->shape->nodes;
  SCOPED_POOL(pool);
  struct coloured *places = POOL_NEW(&pool, struct coloured, n);
  struct coloured *nodes = POOL_NEW(&pool, struct coloured, n);
  uint64_t *finer = POOL_NEW(&pool, uint64_t, 2 * n);
  TRY(pool_status(&pool));
  sort_nodes(colours, n, places);
  sort_nodes(colours + n, n, nodes);
  for (int i = 0; i < n; i++) {
    if (places[i].colour != nodes[i].colour)
      return RONDO_OK;
    s->mapping[places[i].node] = nodes[i].node;
  }
  struct colour_class alike = rarest_shared_colour(places, n);
  if (alike.count == 0) {
    *found = keeps_cables(s);
    return RONDO_OK;
  }
  if (s->pins == 0 && s->shape->symmetric) /* one first pin is as good as another */
    alike.count = 1;

  uint64_t wanted = refine(s, s->shape, places[alike.first].node, colours, finer);
  for (int i = 0; i < alike.count && !*found && s->pins < MOST_PINS; i++) {
    s->pins++;
    if (refine(s, s->graph, nodes[alike.first + i].node, colours + n, finer + n) == wanted)
      TRY(pin_more(s, finer, found));
  }
  return RONDO_OK;
}

rondo_status isomorphism_find(const rondo_topology *shape, const rondo_topology *graph,
                              int *mapping, bool *found) {
  int n = shape->nodes;
  SCOPED_POOL(pool);
  struct isomorphism_search s = {.shape = shape,
                                 .graph = graph,
                                 .mapping = mapping,
                                 .hops = POOL_NEW(&pool, int, n),
                                 .order = POOL_NEW(&pool, int, n),
                                 .marks = POOL_NEW(&pool, int, n)};
  uint64_t *colours = POOL_NEW(&pool, uint64_t, 2 * n);
  TRY(pool_status(&pool));
  for (int node = 0; node < n; node++) {
    mapping[node] = node;
    colours[node] = fingerprint(0, topology_degree(shape, node));
    colours[n + node] = fingerprint(0, topology_degree(graph, node));
  }
  *found = keeps_cables(&s);
  return *found ? RONDO_OK : pin_more(&s, colours, found);
}
