/* Whether a graph is a shape under another numbering. */
#ifndef RONDO_TOPOLOGY_ISOMORPHISM_H
#define RONDO_TOPOLOGY_ISOMORPHISM_H

#include "topology/topology.h"

/* The two have as many nodes and as many cables, and no parallel ones. If `*found`,
 * `mapping` has the graph's node for each of the shape's. The same numbering is preferred,
 * and where the shape is symmetric, node 0 is always at 0. */
rondo_status isomorphism_find(const rondo_topology *shape, const rondo_topology *graph,
                              int *mapping, bool *found);

#endif
