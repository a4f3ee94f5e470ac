/* Topologies: nodes and the cables between them. See docs/cluster.md. */
#ifndef RONDO_TOPOLOGY_H
#define RONDO_TOPOLOGY_H

#include <rondo/status.h>

#include <stdio.h>

/* A connected graph. It never changes, so threads may share it. */
typedef struct rondo_topology rondo_topology;

/* Builds a shape: ring:8, torus:3x4x5, hyperring:11, hypercube:4, line:5, mesh:3x4, full:4,
 * circulant:12+2+3, bipartite:4x4 or parallel:2:ring:4. */
RONDO_API rondo_status rondo_topology_parse(const char *name, rondo_topology **topology);

/* Reads a cluster file. */
RONDO_API rondo_status rondo_topology_load(const char *path, rondo_topology **topology);

/* Builds the topology of `count` of the nodes and the cables among them, which must connect them.
 * Its node i is nodes[i], or i if `nodes` is NULL. */
RONDO_API rondo_status rondo_topology_subset(const rondo_topology *topology, const int *nodes,
                                             int count, rondo_topology **subset);

/* Writes a cluster file. Cables without addresses get a private subnet each, and cables without a
 * rate get `bytes_per_second`, unless that is 0. */
RONDO_API rondo_status rondo_topology_write(const rondo_topology *topology, double bytes_per_second,
                                            FILE *file);

/* Draws it as SVG, with the names of the hosts and ports where it has them. */
RONDO_API rondo_status rondo_topology_draw(const rondo_topology *topology, FILE *file);

/* Frees a topology. Accepts NULL. */
RONDO_API void rondo_topology_free(rondo_topology *topology);

/* The shape's name in its usual spelling, or the cluster file's path. */
RONDO_API const char *rondo_topology_name(const rondo_topology *topology);

/* The shape that the cables make, such as "ring:4", whatever the ranks' numbers; or NULL. Parallel
 * cables count as one. */
RONDO_API const char *rondo_topology_shape(const rondo_topology *topology);

/* What the user should know about a topology that was discovered: that some of its cables are ways
 * across a shared network, and which. Or NULL. */
RONDO_API const char *rondo_topology_remark(const rondo_topology *topology);

/* The name of a node's machine, from discovery or a cluster file; or NULL. */
RONDO_API const char *rondo_topology_host(const rondo_topology *topology, int node);

/* How many nodes and cables there are. */
RONDO_API int rondo_topology_nodes(const rondo_topology *topology);
RONDO_API int rondo_topology_cables(const rondo_topology *topology);

/* The most hops between two nodes. */
RONDO_API int rondo_topology_diameter(const rondo_topology *topology);

/* The number of cables at a node, or -1 if there is no such node. */
RONDO_API int rondo_topology_degree(const rondo_topology *topology, int node);

/* The node that a node's cable leads to, or -1. A node's ports count from 0 up to its degree. */
RONDO_API int rondo_topology_neighbour(const rondo_topology *topology, int node, int port);

/* A shape is a grid, in which rings, lines, hyper-rings and full graphs have one dimension. Any
 * other graph has 0. */
RONDO_API int rondo_topology_dimensions(const rondo_topology *topology);

/* The nodes along a dimension, or -1 if there is no such dimension. Dimensions count from 0. */
RONDO_API int rondo_topology_side(const rondo_topology *topology, int dimension);

/* Where a node lies along a dimension, from 0; or -1 if there is no such node or dimension. */
RONDO_API int rondo_topology_coordinate(const rondo_topology *topology, int node, int dimension);

/* The node at `end` 0 or 1 of a cable, or -1 if there is no such end. Cables count from 0. */
RONDO_API int rondo_cable_node(const rondo_topology *topology, int cable, int end);

/* The address at that end, or NULL if none is stated. */
RONDO_API const char *rondo_cable_address(const rondo_topology *topology, int cable, int end);

/* A cable's bytes per second in each direction, or 0 if no rate is stated. */
RONDO_API double rondo_cable_rate(const rondo_topology *topology, int cable);

#endif
