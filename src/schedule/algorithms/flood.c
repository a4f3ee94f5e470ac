/* A barrier in diameter steps: at every step, every rank tells all its neighbours.
 *
 * Invariant: after step t a rank has heard from everyone within t + 1 hops. */
#include "schedule/algorithm.h"

enum { MOST_RANKS = 1024 };

rondo_status flood_barrier(struct pattern *pattern) {
  const rondo_topology *t = pattern->network->topology;
  TRY(pattern_limit_ranks(pattern, MOST_RANKS));
  pattern->symmetric = t->symmetric;
  for (int step = 0; step < t->diameter; step++)
    for (int rank = 0; rank < (t->symmetric ? 1 : t->nodes); rank++)
      for (int port = 0; port < topology_degree(t, rank); port++)
        pattern_send(pattern, step, rank, port_peer(t, rank, port), 0, ACTION_REDUCE);
  return RONDO_OK;
}
