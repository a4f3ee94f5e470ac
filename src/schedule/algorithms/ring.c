/* The textbook rings, where each rank passes on what it was last given to the next rank.
 *
 * Invariant: after step t, a block has reached the t + 1 ranks that follow its owner. */
#include "schedule/algorithm.h"

rondo_status ring_broadcast(struct pattern *pattern) {
  for (int step = 0; step < pattern->ranks - 1; step++)
    pattern_send(pattern, step, rank_after_root(pattern, step), rank_after_root(pattern, step + 1),
                 0, ACTION_COPY);
  return RONDO_OK;
}

rondo_status ring_allgather(struct pattern *pattern) {
  int senders = pattern_on_circle(pattern, 1);
  TRY(pattern_expect(pattern, (double)senders * pattern->ranks));
  pattern->blocks = pattern->ranks;
  for (int step = 0; step < pattern->ranks - 1; step++)
    for (int place = 0; place < senders; place++)
      pattern_send(pattern, step, circle_rank(pattern, place), circle_rank(pattern, place + 1),
                   circle_rank(pattern, place - step), ACTION_COPY);
  return RONDO_OK;
}

/* The sums go round the same way as the results, and end at their blocks' owners. */
rondo_status ring_allreduce(struct pattern *pattern) {
  TRY(ring_allgather(pattern));
  for (size_t i = 0, count = pattern->moves.count; i < count; i++) {
    struct move sum = pattern->moves.items[i];
    pattern->moves.items[i].step += pattern->ranks - 1;
    sum.block = circle_rank(pattern, topology_place_of(pattern->network->topology, sum.block) - 1);
    sum.action = ACTION_REDUCE;
    pattern_add(pattern, sum);
  }
  return RONDO_OK;
}
