/* Hyper-rings, and paths that share no node but their ends. See docs/guides/ring-algorithms.md. */
#ifndef RONDO_PATHS_H
#define RONDO_PATHS_H

#include <rondo/topology.h>

#include <stdint.h>

/* The largest hyper-ring whose paths can be found. */
#define RONDO_HYPERRING_MAX_NODES (UINT64_C(1) << 62)

/* Node-disjoint paths between two nodes, shortest first. Free them with rondo_paths_free. */
typedef struct rondo_paths rondo_paths;

/* NULL, or a zero field, means the default. */
typedef struct rondo_paths_options {
  size_t size;            /* sizeof(rondo_paths_options) */
  int unshortened;        /* keep the detours that Hop-a-log and CompressSHR leave */
  const uint64_t *failed; /* nodes that no path may use */
  size_t failed_count;
} rondo_paths_options;

/* Finds paths in a hyper-ring, in which two nodes are joined if their distance round the ring is a
 * power of two. The method is Hop-a-log, by Altman, Igarashi and Motegi, which does not build the
 * graph. There are as many paths as a node has cables. No path has more than max(4, ceil(log2 D) +
 * 3) hops, where D is the distance between the ends the shorter way round.
 *
 * Each failed node removes at most one path, but there may then be fewer paths than a maximum flow
 * would find. Every path is checked, and the call returns RONDO_FAULTY rather than a wrong
 * answer. */
RONDO_API rondo_status rondo_hyperring_paths(uint64_t nodes, uint64_t from, uint64_t to,
                                             const rondo_paths_options *options,
                                             rondo_paths **paths);

/* Finds paths between the first and the last node of a semi hyper-ring (see rondo_semi_hyperring),
 * by the same paper's CompressSHR. There are ceil(log2 nodes) paths, and one more with an extra
 * jump. No path has more than max(4, ceil(log2 D) + 2) hops, where D is the distance between the
 * ends. */
RONDO_API rondo_status rondo_semi_hyperring_paths(uint64_t nodes, uint64_t extra_jump,
                                                  const rondo_paths_options *options,
                                                  rondo_paths **paths);

/* Finds paths in any topology. A hyper-ring uses Hop-a-log. Any other topology, of up to 2^22
 * cables, uses a maximum flow, which finds as many paths as exist. Each cable that joins `from`
 * directly to `to` counts as a path. */
RONDO_API rondo_status rondo_topology_paths(const rondo_topology *topology, int from, int to,
                                            const rondo_paths_options *options,
                                            rondo_paths **paths);

/* Returns the number of paths, which is 0 if the failed nodes disconnect the two ends. */
RONDO_API int rondo_paths_count(const rondo_paths *paths);

/* The length of a path, or -1 if there is no such path. Paths count from 0. */
RONDO_API int rondo_paths_hops(const rondo_paths *paths, int path);

/* The hops + 1 nodes of a path, or NULL if there is no such path. `paths` owns them. */
RONDO_API const uint64_t *rondo_paths_nodes(const rondo_paths *paths, int path);

/* Writes an SVG picture of the paths and the failed nodes, on the topology that they belong to. The
 * limit is 1,024 nodes and 16,384 cables. */
RONDO_API rondo_status rondo_paths_draw(const rondo_paths *paths, const rondo_topology *topology,
                                        FILE *file);

/* Frees the paths. Accepts NULL. */
RONDO_API void rondo_paths_free(rondo_paths *paths);

/* Builds a semi hyper-ring: a row of up to 4,096 nodes, in which two are joined if their distance
 * is a power of two. Unless `extra_jump` is 0, nodes at that distance are joined too. */
RONDO_API rondo_status rondo_semi_hyperring(int nodes, int extra_jump, rondo_topology **topology);

/* Builds the hyper-ring of twice the size from two copies of `hyperring`, whose node i becomes the
 * nodes 2i and 2i + 1. The cables of the two copies come first, and then the new cables that join
 * each node to the next. */
RONDO_API rondo_status rondo_hyperring_double(const rondo_topology *hyperring,
                                              rondo_topology **doubled);

#endif
