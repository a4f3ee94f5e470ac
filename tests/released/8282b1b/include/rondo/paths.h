/* Hyper-rings, and paths that share no node but their ends. See docs/paths.md. */
#ifndef RONDO_PATHS_H
#define RONDO_PATHS_H

#include <rondo/topology.h>

#include <stdint.h>

/* The largest hyper-ring whose paths can be found. */
#define RONDO_HYPERRING_MAX_NODES (UINT64_C(1) << 62)

/* Node-disjoint paths between two nodes, shortest first. */
typedef struct rondo_paths rondo_paths;

/* NULL, or a zero field, means the default. */
typedef struct rondo_paths_options {
  size_t size;            /* sizeof(rondo_paths_options) */
  int unshortened;        /* keep the detours that Hop-a-log and CompressSHR leave */
  const uint64_t *failed; /* nodes that no path may use */
  size_t failed_count;
} rondo_paths_options;

/* Hop-a-log: as many paths as a node has cables, found without building the graph. None has more
 * than max(4, ceil(log2 D) + 3) hops, where D is the distance round the ring. Each failed node
 * costs one path at most. */
RONDO_API rondo_status rondo_hyperring_paths(uint64_t nodes, uint64_t from, uint64_t to,
                                             const rondo_paths_options *options,
                                             rondo_paths **paths);

/* CompressSHR: the same between the first and last node of a semi hyper-ring. */
RONDO_API rondo_status rondo_semi_hyperring_paths(uint64_t nodes, uint64_t extra_jump,
                                                  const rondo_paths_options *options,
                                                  rondo_paths **paths);

/* Paths in any topology: by Hop-a-log in a hyper-ring, and otherwise the most there can be, by
 * maximum flow. Each cable between `from` and `to` themselves is a path. */
RONDO_API rondo_status rondo_topology_paths(const rondo_topology *topology, int from, int to,
                                            const rondo_paths_options *options,
                                            rondo_paths **paths);

/* The number of paths, which is 0 if failed nodes part the two ends. */
RONDO_API int rondo_paths_count(const rondo_paths *paths);

/* The length of a path, or -1 if there is no such path. Paths count from 0. */
RONDO_API int rondo_paths_hops(const rondo_paths *paths, int path);

/* The hops + 1 nodes of a path, or NULL if there is no such path. `paths` owns them. */
RONDO_API const uint64_t *rondo_paths_nodes(const rondo_paths *paths, int path);

/* Writes an SVG picture of paths, and of the failed nodes, on the topology that they belong to. */
RONDO_API rondo_status rondo_paths_draw(const rondo_paths *paths, const rondo_topology *topology,
                                        FILE *file);

/* Frees the paths. Accepts NULL. */
RONDO_API void rondo_paths_free(rondo_paths *paths);

/* Builds a semi hyper-ring: a row of nodes, joined where their distance is a power of two. An
 * `extra_jump` other than 0 enriches it with the cables of that distance. */
RONDO_API rondo_status rondo_semi_hyperring(int nodes, int extra_jump, rondo_topology **topology);

/* Builds the hyper-ring of twice the size from two copies of `hyperring`, whose node i becomes 2i
 * and 2i + 1. Their cables come first, and then the new ones that join each node to the next. */
RONDO_API rondo_status rondo_hyperring_double(const rondo_topology *hyperring,
                                              rondo_topology **doubled);

#endif
