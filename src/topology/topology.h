/* A connected multigraph of nodes and cables.
 *
 * Cable c is two arcs: 2c leaves its end 0, and 2c + 1 leaves its end 1. A node numbers the arcs
 * that leave it from 0, and calls those numbers ports. */
#ifndef RONDO_TOPOLOGY_TOPOLOGY_H
#define RONDO_TOPOLOGY_TOPOLOGY_H

#include "base/pool.h"
#include "topology/limits.h"

#include <rondo/topology.h>

enum {
  TOPOLOGY_MAX_NODES = 1 << 21,
  TOPOLOGY_MAX_CABLES = 1 << 25,
  TOPOLOGY_MAX_DIMENSIONS = 21,
  /* Graphs given cable by cable have no structure to lean on, and cost more. */
  GRAPH_MAX_NODES = 4096,
  GRAPH_MAX_CABLES = 65536,
  EXPANDED_MAX_NODES = 1024, /* of ranks that share hosts, as only those of a job do */
};

struct rondo_topology {
  struct pool pool;
  const char *name;
  int nodes, cables;
  int diameter;
  int centre; /* a node whose farthest node is nearest */

  int *tails;      /* by arc: the node it leaves */
  int *first_port; /* by node, and one more: where its ports start in `ports` */
  int *ports;      /* arcs */

  /* Only from a cluster file or from discovery; otherwise NULL or 0. */
  double *rates;           /* by cable: bytes a second, or 0 */
  const char **addresses;  /* by arc: the address of the end it leaves */
  bool *is_shared;         /* by cable: it only stands for a way over a network; or NULL */
  const char **host_names; /* by node */
  int *listed_hosts;  /* by node: which of a host file's hosts it is on, if there are several */
  const char *remark; /* what the user should know about how it came to be */
  /* By node: its rank in a job that no launcher has made another machine the first of; or NULL. */
  int *unlaunched_ranks;
  int base_port;
  struct limits limits;

  /* Only where the nodes are ranks that share hosts; otherwise NULL. The hosts' cables come first
   * here, with the same numbers and ends, and the rest are links inside a host. */
  rondo_topology *hosts;
  int *first_rank; /* by host, and one more */

  /* A shape, named or recognised, is a grid. A node's place in it counts in row-major order. */
  const char *shape; /* its name; otherwise NULL, and the rest are 0 */
  int dimensions;
  int sides[TOPOLOGY_MAX_DIMENSIONS];
  bool wraps;  /* as all do but lines and meshes */
  int strands; /* the cables between any two neighbours, or 0 if that varies */

  int *order, *places; /* nodes by place, and places by node; NULL if each node is in its own */

  /* A symmetric topology is a Cayley graph of the group Z(sides[0]) x Z(sides[1]) x ..., whose
   * elements are the places. Port p adds the same element at every node, and node 0 is the zero. */
  bool symmetric;
};

static inline int arc_cable(int arc) { return arc / 2; }
static inline int arc_reverse(int arc) { return arc ^ 1; }
static inline int arc_tail(const rondo_topology *t, int arc) { return t->tails[arc]; }
static inline int arc_head(const rondo_topology *t, int arc) { return t->tails[arc ^ 1]; }

static inline int topology_degree(const rondo_topology *t, int node) {
  return t->first_port[node + 1] - t->first_port[node];
}
static inline int port_arc(const rondo_topology *t, int node, int port) {
  return t->ports[t->first_port[node] + port];
}
static inline int port_peer(const rondo_topology *t, int node, int port) {
  return arc_head(t, port_arc(t, node, port));
}

/* The nodes in the shape's order: round a ring, or row by row. Ranks that share hosts follow the
 * order of those. Any other nodes are in their own. */
static inline int topology_node_at(const rondo_topology *t, int place) {
  return t->order ? t->order[place] : place;
}
static inline int topology_place_of(const rondo_topology *t, int node) {
  return t->places ? t->places[node] : node;
}

/* The line of a cluster file or a profile with its "hosts", for a topology that has names. */
rondo_status topology_write_host_names(const rondo_topology *t, FILE *file);

/* The port by which an arc leaves its tail. */
int arc_port(const rondo_topology *t, int arc);

/* The first arc from one node to another, or -1. */
int arc_between(const rondo_topology *t, int from, int to);

/* The group operation of a symmetric topology. */
int cayley_add(const rondo_topology *t, int a, int b);
int cayley_subtract(const rondo_topology *t, int a, int b);

/* Fills `hops` with each node's distance from `source`, or -1, and `order` with the nodes reached,
 * nearest first. Returns how many were reached. */
int topology_search(const rondo_topology *t, int source, int *hops, int *order);

/* Likewise, without the cables in `is_cut`, and from the first `sources` in `order` at once. */
int topology_search_uncut(const rondo_topology *t, const bool *is_cut, int sources, int *hops,
                          int *order);

/* Building a graph cable by cable: allocate, set `tails`, and then finish, which fails if the
 * graph is not connected. The caller frees the topology either way. Finishing recognises a shape,
 * and so may put a node's ports in another order than that of their cables. */
rondo_status topology_allocate(const char *name, int nodes, int cables, rondo_topology **topology);
rondo_status topology_finish(rondo_topology *t);

/* All three steps. Cable c joins ends[2c] and ends[2c + 1]. */
rondo_status topology_of_cables(const char *name, int nodes, int cables, const int *ends,
                                rondo_topology **topology);

/* Takes the place of the first two of those steps. `place` has each node's new number, or -1. The
 * cables among those nodes keep their order, but for any in `is_cut`, which may be NULL. */
rondo_status topology_copy_part(const rondo_topology *t, const char *name, const int *place,
                                const bool *is_cut, rondo_topology **copy);

/* Replaces a topology of hosts with that of their ranks, which owns it. Every host has a rank. The
 * caller frees the topology either way. */
rondo_status topology_expand(rondo_topology **topology, const int *first_rank);

/* Gives an expanded topology its hosts' addresses, rates and names. Links inside a host are on its
 * loopback device, and have no rate. */
rondo_status topology_inherit_addresses(rondo_topology *t);

/* Gives an unfinished part of an expanded topology its hosts, unless the ranks of one no longer
 * reach each other inside it. The part keeps the ranks' order, and `is_cut` has all that it lacks.
 */
rondo_status topology_keep_hosts(const rondo_topology *t, const int *place, const bool *is_cut,
                                 rondo_topology *part);

/* Lists the ranks that a rank reaches inside its host, nearest first, and returns how many.
 * `is_cut` may be NULL. */
struct host_visit {
  int rank, arc, hops; /* the arc leads to the rank */
};
int host_search(const rondo_topology *t, int source, const bool *is_cut, struct host_visit *visits);

/* In a topology that was not expanded, each rank is a host. */
static inline int host_first_rank(const rondo_topology *t, int host) {
  return t->hosts ? t->first_rank[host] : host;
}
static inline int host_size(const rondo_topology *t, int host) {
  return host_first_rank(t, host + 1) - host_first_rank(t, host);
}
static inline int host_count(const rondo_topology *t) { return (t->hosts ? t->hosts : t)->nodes; }
int host_of_rank(const rondo_topology *t, int rank);

/* Whether it has cables, but says nothing of where they are. */
static inline bool topology_is_design(const rondo_topology *t) {
  return t->cables > 0 && !t->addresses;
}

/* In a topology with addresses: whether a cable has the same one at both ends. */
bool cable_is_inside_host(const rondo_topology *t, int cable);

/* Numbers each node's ports in the order of their cables. */
void topology_number_ports(rondo_topology *t);

/* The last part of finishing: gives the graph its shape, if it has one. */
rondo_status topology_recognise(rondo_topology *t);

/* Copies a shape's name and grid. */
rondo_status topology_take_shape(rondo_topology *t, const rondo_topology *model);

/* `order` has the nodes by place, or is NULL. */
rondo_status topology_set_order(rondo_topology *t, const int *order);

#endif
