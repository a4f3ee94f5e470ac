/* Sets of node-disjoint paths. */
#ifndef RONDO_TOPOLOGY_PATHS_PATHS_H
#define RONDO_TOPOLOGY_PATHS_PATHS_H

#include "topology/topology.h"

#include <rondo/paths.h>

struct path {
  int hops;
  uint64_t *nodes; /* hops + 1 */
  int *arcs;       /* hops; NULL if the graph was never built */
};

struct rondo_paths {
  struct pool pool;
  uint64_t nodes, from, to;
  uint64_t *failed;
  size_t failed_count;
  bool unshortened;
  VECTOR(struct path) list;
};

/* As rondo_topology_paths, but without the cables that are marked in `cut`, which may be NULL. */
rondo_status paths_avoiding(const rondo_topology *t, int from, int to, const bool *cut,
                            const rondo_paths_options *options, rondo_paths **paths);

/* Each adds to `paths->list`, in any order. */
rondo_status paths_in_hyperring(rondo_paths *paths);
rondo_status paths_in_semi_hyperring(rondo_paths *paths, uint64_t extra_jump);
rondo_status paths_by_flow(rondo_paths *paths, const rondo_topology *t, const bool *cut);

#endif
