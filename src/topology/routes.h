/* Shortest routes between two nodes, over the cables that are left. */
#ifndef RONDO_TOPOLOGY_ROUTES_H
#define RONDO_TOPOLOGY_ROUTES_H

#include "topology/topology.h"

enum { MOST_ROUTES = 64 };

/* A topology as traffic finds it. */
struct route_map {
  const rondo_topology *topology;
  const double *rates; /* by cable, in bytes a second */
  const bool *is_cut;  /* by cable */
};

struct route {
  int hops;
  const int *arcs;
  double rate; /* its part of what all the routes carry together */
};

typedef VECTOR(struct route) route_list;

/* Adds routes that together carry as much as all the shortest paths between two different nodes
 * can. Adds none if there is no path. */
rondo_status routes_find(struct pool *pool, const struct route_map *map, int from, int to,
                         route_list *routes);

#endif
