/* How the ranks and cables that a recovery has left descend from those at start-up, whose numbers
 * the monitor keeps. */
#ifndef RONDO_NODE_LINEAGE_H
#define RONDO_NODE_LINEAGE_H

#include "topology/topology.h"

/* Zeroed, it says that nothing has been lost. */
struct lineage {
  struct pool pool;
  int *first_ranks;  /* by rank */
  int *first_cables; /* by cable */
};

static inline int first_rank(const struct lineage *lineage, int rank) {
  return lineage->first_ranks ? lineage->first_ranks[rank] : rank;
}

static inline int first_cable(const struct lineage *lineage, int cable) {
  return lineage->first_cables ? lineage->first_cables[cable] : cable;
}

/* Builds what is left of `first`, with ranks and cables in their old order. The caller frees
 * `lineage->pool` and `*left` either way. */
rondo_status lineage_build(const rondo_topology *first, const bool *is_member, const bool *is_cut,
                           struct lineage *lineage, rondo_topology **left);

/* The rank that was `first` at start-up, or -1 if it is lost. */
int lineage_find_rank(const struct lineage *lineage, int ranks, int first);

#endif
