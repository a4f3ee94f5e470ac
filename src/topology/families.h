/* The named graphs that are no grids: circulant:12+2+3, bipartite:4x4 and parallel:2:ring:4. */
#ifndef RONDO_TOPOLOGY_FAMILIES_H
#define RONDO_TOPOLOGY_FAMILIES_H

#include "topology/topology.h"

#include <stdint.h>

bool family_has(const char *name);
rondo_status family_build(const char *name, rondo_topology **topology);

/* Refuses what is no semi hyper-ring. */
rondo_status semi_hyperring_check(uint64_t nodes, uint64_t extra_jump);

#endif
