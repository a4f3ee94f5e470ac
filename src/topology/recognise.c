/* Finds the shape of a graph that was given cable by cable, so that it gets that shape's plans.
 *
 * Parallel cables count as one. Each shape with as many nodes and cables is built, and compared
 * with the graph. Many have several names, and the first of these is taken: a ring, a line or a
 * full graph; the grid whose row-major order the ranks follow; a hypercube of odd dimension; a
 * torus or a mesh with its sides rising, and 4 in place of 2x2 in a torus; a hyper-ring. */
#include "base/text_file.h"
#include "base/util.h"
#include "topology/isomorphism.h"

#include <stdio.h>
#include <string.h>

enum { NAME_SIZE = 128 };

struct recognition {
  const rondo_topology *graph; /* without parallel cables */
  rondo_topology *shape;       /* once it is found */
  int *mapping;
};

struct sides {
  int count, lengths[TOPOLOGY_MAX_DIMENSIONS];
};

static rondo_status try_name(struct recognition *r, const char *name) {
  if (r->shape)
    return RONDO_OK;
  rondo_topology *shape;
  TRY(rondo_topology_parse(name, &shape));
  bool found = false;
  rondo_status status = RONDO_OK;
  if (shape->cables == r->graph->cables && shape->diameter == r->graph->diameter)
    status = isomorphism_find(shape, r->graph, r->mapping, &found);
  if (found)
    r->shape = shape;
  else
    rondo_topology_free(shape);
  return status;
}

static rondo_status try_size(struct recognition *r, const char *kind, int size) {
  char name[NAME_SIZE];
  snprintf(name, sizeof name, "%s:%d", kind, size);
  return try_name(r, name);
}

static rondo_status try_grid(struct recognition *r, const struct sides *sides, bool wraps) {
  int nodes = r->graph->nodes, cables = 0, diameter = 0;
  for (int d = 0; d < sides->count; d++) {
    int side = sides->lengths[d];
    cables += nodes / side * (wraps && side > 2 ? side : side - 1);
    diameter += wraps ? side / 2 : side - 1;
  }
  if (sides->count < 2 || cables != r->graph->cables || diameter != r->graph->diameter)
    return RONDO_OK;
  if (nodes == 1 << sides->count)
    return try_size(r, "hypercube", sides->count);
  char name[NAME_SIZE];
  snprintf(name, sizeof name, "%s", wraps ? "torus" : "mesh");
  for (int d = 0; d < sides->count; d++)
    APPEND(name, "%c%d", d == 0 ? ':' : 'x', sides->lengths[d]);
  return try_name(r, name);
}

/* In row-major order, a side ends where the next rank along it is no neighbour. */
static rondo_status try_row_major(struct recognition *r) {
  const rondo_topology *t = r->graph;
  struct sides sides = {0};
  for (int stride = 1; stride < t->nodes; stride *= sides.lengths[0]) {
    int side = 1;
    while (side * stride < t->nodes && arc_between(t, (side - 1) * stride, side * stride) >= 0)
      side++;
    if (side == 1 || t->nodes % (side * stride) != 0)
      return RONDO_OK;
    memmove(sides.lengths + 1, sides.lengths, sides.count * sizeof side);
    sides.lengths[0] = side;
    sides.count++;
  }
  TRY(try_grid(r, &sides, true));
  TRY(try_grid(r, &sides, false));
  for (int node = 0; r->shape && node < t->nodes; node++)
    if (r->mapping[node] != node) { /* those sides were a coincidence */
      rondo_topology_free(r->shape);
      r->shape = NULL;
    }
  return RONDO_OK;
}

/* Tries every way to go on from `sides` with rising ones, whose product is `nodes`. */
static rondo_status try_factors(struct recognition *r, struct sides sides, int nodes, bool wraps) {
  if (nodes == 1)
    return try_grid(r, &sides, wraps);
  int least = sides.count > 0 ? MAX(sides.lengths[sides.count - 1], wraps ? 3 : 2) : 2;
  sides.count++;
  for (int side = least; side <= nodes && !r->shape; side++)
    if (nodes % side == 0) {
      sides.lengths[sides.count - 1] = side;
      TRY(try_factors(r, sides, nodes / side, wraps));
    }
  return RONDO_OK;
}

static rondo_status try_all(struct recognition *r) {
  int nodes = r->graph->nodes, cables = r->graph->cables;
  if (cables == nodes || nodes <= 2)
    TRY(try_size(r, "ring", nodes));
  if (cables == nodes - 1)
    TRY(try_size(r, "line", nodes));
  if (cables == (int64_t)nodes * (nodes - 1) / 2)
    TRY(try_size(r, "full", nodes));
  if (r->shape)
    return RONDO_OK;
  TRY(try_row_major(r));
  if (is_power_of_two(nodes) && log2_up(nodes) % 2 == 1)
    TRY(try_size(r, "hypercube", log2_up(nodes)));
  TRY(try_factors(r, (struct sides){0}, nodes, true));
  TRY(try_factors(r, (struct sides){0}, nodes, false));
  return 2 * cables % nodes == 0 ? try_size(r, "hyperring", nodes) : RONDO_OK;
}

/* Makes the graph with one cable for each pair of neighbours. `*strands` is how many each pair had,
 * or 0 if they differ. */
static rondo_status merge_parallels(const rondo_topology *t, rondo_topology **merged,
                                    int *strands) {
  SCOPED_POOL(pool);
  int *cables_to = POOL_NEW(&pool, int, t->nodes);
  TRY(pool_status(&pool));
  TRY(topology_allocate(t->name, t->nodes, t->cables, merged));
  int arcs = 0, most = 1;
  for (int node = 0; node < t->nodes; node++) {
    for (int port = 0; port < topology_degree(t, node); port++)
      cables_to[port_peer(t, node, port)]++;
    for (int port = 0; port < topology_degree(t, node); port++) {
      int peer = port_peer(t, node, port);
      most = MAX(most, cables_to[peer]);
      if (peer > node && cables_to[peer] > 0) {
        (*merged)->tails[arcs++] = node;
        (*merged)->tails[arcs++] = peer;
      }
      cables_to[peer] = 0;
    }
  }
  (*merged)->cables = arcs / 2;
  (*merged)->diameter = t->diameter;
  topology_number_ports(*merged);
  *strands = (int64_t)most * (*merged)->cables == t->cables ? most : 0;
  return RONDO_OK;
}

/* Parallel cables keep their order, which is the same at both ends. */
static rondo_status number_ports_by_jump(rondo_topology *t, const rondo_topology *shape) {
  SCOPED_POOL(pool);
  int *next_port = POOL_NEW(&pool, int, t->nodes); /* by neighbour */
  int *arcs = POOL_NEW(&pool, int, topology_degree(t, 0));
  TRY(pool_status(&pool));
  for (int node = 0; node < t->nodes; node++) {
    for (int jump = 0; jump < topology_degree(shape, 0); jump++)
      next_port[topology_node_at(t, port_peer(shape, topology_place_of(t, node), jump))] =
          jump * t->strands;
    for (int port = 0; port < topology_degree(t, node); port++)
      arcs[next_port[port_peer(t, node, port)]++] = port_arc(t, node, port);
    memcpy(&t->ports[t->first_port[node]], arcs, topology_degree(t, node) * sizeof *arcs);
  }
  return RONDO_OK;
}

static rondo_status adopt(rondo_topology *t, const struct recognition *r, int strands) {
  TRY(topology_take_shape(t, r->shape));
  TRY(topology_set_order(t, r->mapping));
  t->strands = strands;
  t->symmetric = t->wraps && strands > 0;
  return t->symmetric ? number_ports_by_jump(t, r->shape) : RONDO_OK;
}

rondo_status topology_recognise(rondo_topology *t) {
  SCOPED_POOL(pool);
  struct recognition r = {.mapping = POOL_NEW(&pool, int, t->nodes)};
  TRY(pool_status(&pool));
  rondo_topology *merged;
  int strands;
  TRY(merge_parallels(t, &merged, &strands));
  r.graph = merged;
  rondo_status status = try_all(&r);
  if (status == RONDO_OK && r.shape)
    status = adopt(t, &r, strands);
  rondo_topology_free(r.shape);
  rondo_topology_free(merged);
  return status;
}
