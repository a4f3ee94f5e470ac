/* The named graphs that are no grids: circulant:12+2+3, bipartite:4x4 and parallel:2:ring:4. */
#ifndef RONDO_TOPOLOGY_FAMILIES_H
#define RONDO_TOPOLOGY_FAMILIES_H

#include "topology/topology.h"

bool family_has(const char *name);
rondo_status family_build(const char *name, rondo_topology **topology);

#endif
