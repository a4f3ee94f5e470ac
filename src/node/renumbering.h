/* How the ranks and cables that a recovery has left descend from those at start-up, whose numbers
 * the monitor keeps. */
#ifndef RONDO_NODE_RENUMBERING_H
#define RONDO_NODE_RENUMBERING_H

#include "topology/topology.h"

/* Zeroed, it says that nothing has been lost. */
struct renumbering {
  struct pool pool;
  int *first_ranks;  /* by rank */
  int *first_cables; /* by cable */
};

static inline int first_rank(const struct renumbering *renumbering, int rank) {
  return renumbering->first_ranks ? renumbering->first_ranks[rank] : rank;
}

static inline int first_cable(const struct renumbering *renumbering, int cable) {
  return renumbering->first_cables ? renumbering->first_cables[cable] : cable;
}

/* Builds what is left of `first`, with ranks and cables in their old order. The caller frees
 * `renumbering->pool` and `*left` either way. */
rondo_status renumbering_build(const rondo_topology *first, const bool *is_member,
                               const bool *is_cut, struct renumbering *renumbering,
                               rondo_topology **left);

/* The rank that was `first` at start-up, or -1 if it is lost. */
int renumbering_find_rank(const struct renumbering *renumbering, int ranks, int first);

#endif
