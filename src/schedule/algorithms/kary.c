/* The textbook k-ary tree: counted from the root, rank i passes the message to ranks ki + 1 to
 * ki + k, in turn if it has one port.
 *
 * Invariant: a rank's parent has a lower number, and so has its step set first. */
#include "schedule/algorithm.h"

rondo_status kary_broadcast(struct pattern *pattern) {
  SCOPED_POOL(pool);
  int *holds_from = POOL_NEW(&pool, int, pattern->ranks);
  TRY(pool_status(&pool));
  for (int child = 1; child < pattern->ranks; child++) {
    int parent = (child - 1) / pattern->radix, turn = (child - 1) % pattern->radix;
    int step = holds_from[parent] + (pattern->network->one_port ? turn : 0);
    holds_from[child] = step + 1;
    pattern_send(pattern, step, rank_after_root(pattern, parent), rank_after_root(pattern, child),
                 0, ACTION_COPY);
  }
  return RONDO_OK;
}
