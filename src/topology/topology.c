#include "topology/topology.h"

#include "base/util.h"

#include <string.h>

rondo_status topology_allocate(const char *name, int nodes, int cables, rondo_topology **topology) {
  SCOPED_POOL(pool);
  rondo_topology *t = POOL_NEW(&pool, rondo_topology, 1);
  TRY(pool_status(&pool));
  t->name = pool_printf(&pool, "%s", name);
  t->nodes = nodes;
  t->cables = cables;
  t->tails = POOL_NEW(&pool, int, 2 * cables);
  t->ports = POOL_NEW(&pool, int, 2 * cables);
  t->first_port = POOL_NEW(&pool, int, nodes + 1);
  TRY(pool_status(&pool));
  t->pool = pool_take(&pool);
  *topology = t;
  return RONDO_OK;
}

void topology_number_ports(rondo_topology *t) {
  memset(t->first_port, 0, (t->nodes + 1) * sizeof *t->first_port);
  for (int arc = 0; arc < 2 * t->cables; arc++)
    t->first_port[arc_tail(t, arc)]++;
  for (int node = 1; node <= t->nodes; node++)
    t->first_port[node] += t->first_port[node - 1];
  for (int arc = 2 * t->cables - 1; arc >= 0; arc--)
    t->ports[--t->first_port[arc_tail(t, arc)]] = arc;
}

rondo_status topology_finish(rondo_topology *t) {
  SCOPED_POOL(pool);
  int *hops = POOL_NEW(&pool, int, t->nodes);
  int *order = POOL_NEW(&pool, int, t->nodes);
  TRY(pool_status(&pool));
  topology_number_ports(t);

  int radius = t->nodes;
  for (int source = 0; source < t->nodes; source++) {
    topology_search(t, source, hops, order);
    for (int node = 0; node < t->nodes; node++)
      if (hops[node] < 0)
        return FAIL(RONDO_INVALID, "no chain of cables joins rank %d to rank %d", source, node);
    int farthest = hops[order[t->nodes - 1]];
    t->diameter = MAX(t->diameter, farthest);
    if (farthest < radius) {
      radius = farthest;
      t->centre = source;
    }
  }
  /* Links inside a host are not like cables, whatever shape they make together. */
  return t->hosts ? RONDO_OK : topology_recognise(t);
}

rondo_status topology_of_cables(const char *name, int nodes, int cables, const int *ends,
                                rondo_topology **topology) {
  rondo_topology *t;
  TRY(topology_allocate(name, nodes, cables, &t));
  for (int arc = 0; arc < 2 * cables; arc++)
    t->tails[arc] = ends[arc];
  rondo_status status = topology_finish(t);
  if (status == RONDO_OK)
    *topology = t;
  else
    rondo_topology_free(t);
  return status;
}

rondo_status topology_take_shape(rondo_topology *t, const rondo_topology *model) {
  if (model->shape)
    t->shape = pool_printf(&t->pool, "%s", model->shape);
  t->wraps = model->wraps;
  t->dimensions = model->dimensions;
  memcpy(t->sides, model->sides, sizeof t->sides);
  return pool_status(&t->pool);
}

rondo_status topology_set_order(rondo_topology *t, const int *order) {
  bool is_their_own = true;
  for (int place = 0; order && place < t->nodes; place++)
    is_their_own &= order[place] == place;
  if (is_their_own)
    return RONDO_OK;
  t->order = POOL_NEW(&t->pool, int, t->nodes);
  t->places = POOL_NEW(&t->pool, int, t->nodes);
  TRY(pool_status(&t->pool));
  for (int place = 0; place < t->nodes; place++) {
    t->order[place] = order[place];
    t->places[order[place]] = place;
  }
  return RONDO_OK;
}

int topology_search_uncut(const rondo_topology *t, const bool *is_cut, int sources, int *hops,
                          int *order) {
  memset(hops, -1, t->nodes * sizeof *hops);
  for (int i = 0; i < sources; i++)
    hops[order[i]] = 0;
  int reached = sources;
  for (int i = 0; i < reached && reached < t->nodes; i++)
    for (int port = 0; port < topology_degree(t, order[i]); port++) {
      int arc = port_arc(t, order[i], port), peer = arc_head(t, arc);
      if (hops[peer] < 0 && !(is_cut && is_cut[arc_cable(arc)])) {
        hops[peer] = hops[order[i]] + 1;
        order[reached++] = peer;
      }
    }
  return reached;
}

int topology_search(const rondo_topology *t, int source, int *hops, int *order) {
  order[0] = source;
  return topology_search_uncut(t, NULL, 1, hops, order);
}

int arc_port(const rondo_topology *t, int arc) {
  int port = 0;
  /* Ports are in the order of their arcs, unless they are numbered by jump. */
  for (int span = t->symmetric ? 0 : topology_degree(t, arc_tail(t, arc)); span > 1;
       span -= span / 2)
    if (port_arc(t, arc_tail(t, arc), port + span / 2) <= arc)
      port += span / 2;
  while (port_arc(t, arc_tail(t, arc), port) != arc)
    port++;
  return port;
}

int arc_between(const rondo_topology *t, int from, int to) {
  for (int port = 0; port < topology_degree(t, from); port++)
    if (port_peer(t, from, port) == to)
      return port_arc(t, from, port);
  return -1;
}

static int add_multiple(const rondo_topology *t, int a, int sign, int b) {
  int sum = a + sign * b;
  if (t->dimensions == 1)
    return sum < 0 ? sum + t->nodes : sum < t->nodes ? sum : sum - t->nodes;
  sum = 0;
  for (int d = t->dimensions - 1, stride = 1; d >= 0; stride *= t->sides[d--]) {
    int side = t->sides[d];
    sum += (a % side + sign * (b % side) + side) % side * stride;
    a /= side;
    b /= side;
  }
  return sum;
}

int cayley_add(const rondo_topology *t, int a, int b) {
  return topology_node_at(t, add_multiple(t, topology_place_of(t, a), 1, topology_place_of(t, b)));
}

int cayley_subtract(const rondo_topology *t, int a, int b) {
  return topology_node_at(t, add_multiple(t, topology_place_of(t, a), -1, topology_place_of(t, b)));
}

void rondo_topology_free(rondo_topology *topology) {
  if (!topology)
    return;
  rondo_topology_free(topology->hosts);
  pool_free(&topology->pool);
}

const char *rondo_topology_name(const rondo_topology *topology) { return topology->name; }
const char *rondo_topology_shape(const rondo_topology *topology) { return topology->shape; }
int rondo_topology_nodes(const rondo_topology *topology) { return topology->nodes; }
int rondo_topology_cables(const rondo_topology *topology) { return topology->cables; }
int rondo_topology_diameter(const rondo_topology *topology) { return topology->diameter; }

const char *rondo_topology_remark(const rondo_topology *topology) { return topology->remark; }

const char *rondo_topology_host(const rondo_topology *topology, int node) {
  return topology->host_names && node >= 0 && node < topology->nodes ? topology->host_names[node]
                                                                     : NULL;
}

int rondo_topology_degree(const rondo_topology *topology, int node) {
  return node >= 0 && node < topology->nodes ? topology_degree(topology, node) : -1;
}

int rondo_topology_neighbour(const rondo_topology *topology, int node, int port) {
  if (port < 0 || port >= rondo_topology_degree(topology, node))
    return -1;
  return port_peer(topology, node, port);
}

int rondo_topology_dimensions(const rondo_topology *topology) { return topology->dimensions; }

int rondo_topology_side(const rondo_topology *topology, int dimension) {
  return dimension >= 0 && dimension < topology->dimensions ? topology->sides[dimension] : -1;
}

int rondo_topology_coordinate(const rondo_topology *topology, int node, int dimension) {
  if (node < 0 || node >= topology->nodes || rondo_topology_side(topology, dimension) < 0)
    return -1;
  int place = topology_place_of(topology, node);
  for (int d = topology->dimensions - 1; d > dimension; d--)
    place /= topology->sides[d];
  return place % topology->sides[dimension];
}

static bool has_end(const rondo_topology *t, int cable, int end) {
  return cable >= 0 && cable < t->cables && (end == 0 || end == 1);
}

int rondo_cable_node(const rondo_topology *topology, int cable, int end) {
  return has_end(topology, cable, end) ? topology->tails[2 * cable + end] : -1;
}

const char *rondo_cable_address(const rondo_topology *topology, int cable, int end) {
  return has_end(topology, cable, end) && topology->addresses ? topology->addresses[2 * cable + end]
                                                              : NULL;
}

double rondo_cable_rate(const rondo_topology *topology, int cable) {
  return has_end(topology, cable, 0) && topology->rates ? topology->rates[cable] : 0;
}
