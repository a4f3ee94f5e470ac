/* Log-round collectives for any N, where in round k every rank sends to the rank 2^k ahead.
 *
 * The allgather and all-to-all are from Bruck, Ho, Kipnis, Upfal and Weathersby (1997), and the
 * barrier from Hensgen, Finkel and Manber (1988).
 *
 * Invariant: before round k a rank has heard from the 2^k ranks that end with itself. */
#include "base/util.h"
#include "schedule/algorithm.h"

rondo_status dissemination_barrier(struct pattern *pattern) {
  TRY(pattern_limit_ranks(pattern, GRAPH_MAX_NODES));
  int rounds = log2_up(pattern->ranks), senders = pattern_on_circle(pattern, rounds);
  for (int k = 0; k < rounds; k++)
    for (int place = 0; place < senders; place++)
      pattern_send(pattern, k, circle_rank(pattern, place), circle_rank(pattern, place + (1 << k)),
                   0, ACTION_REDUCE);
  return RONDO_OK;
}

/* What a rank sends in round k: the last round carries only what is still missing. */
static int blocks_in_round(const struct pattern *pattern, int k) {
  return MIN(1 << k, pattern->ranks - (1 << k));
}

rondo_status bruck_allgather(struct pattern *pattern) {
  int rounds = log2_up(pattern->ranks), senders = pattern_on_circle(pattern, rounds);
  TRY(pattern_expect(pattern, (double)senders * pattern->ranks));
  pattern->blocks = pattern->ranks;
  for (int k = 0; k < rounds; k++)
    for (int place = 0; place < senders; place++)
      for (int back = 0; back < blocks_in_round(pattern, k); back++)
        pattern_send(pattern, k, circle_rank(pattern, place),
                     circle_rank(pattern, place + (1 << k)), circle_rank(pattern, place - back),
                     ACTION_COPY);
  return RONDO_OK;
}

/* A block that must travel d ranks ahead takes the jumps that are the bits of d. */
rondo_status bruck_alltoall(struct pattern *pattern) {
  TRY(pattern_limit_ranks(pattern, GRAPH_MAX_NODES));
  int n = pattern->ranks, rounds = log2_up(n), sources = pattern_on_circle(pattern, rounds);
  TRY(pattern_expect(pattern, (double)sources * n * rounds / 2));
  pattern->blocks = n * n;
  for (int source = 0; source < sources; source++)
    for (int d = 1; d < n; d++) {
      int block = circle_rank(pattern, source) * n + circle_rank(pattern, source + d);
      for (int k = 0, at = source; k < rounds; k++)
        if (d >> k & 1) {
          pattern_send(pattern, k, circle_rank(pattern, at), circle_rank(pattern, at + (1 << k)),
                       block, ACTION_COPY);
          at += 1 << k;
        }
    }
  return RONDO_OK;
}

/* The broadcast of Barnett and others (1994): scatter, and then allgather. A rank is not sent the
 * blocks that it held during the scatter, so each receives the message exactly once. */
rondo_status scatter_allgather(struct pattern *pattern) {
  int n = pattern->ranks, rounds = log2_up(n);
  TRY(pattern_expect(pattern, (double)n * n));
  pattern->radix = 2;
  TRY(knomial_scatter(pattern));
  for (int k = 0; k < rounds; k++)
    for (int to = 1; to < n; to++) /* counted from the root */
      for (int back = 0; back < blocks_in_round(pattern, k); back++) {
        int from = to - (1 << k), block = (from - back + n) % n;
        bool held = block >= to && block < to + (to & -to);
        if (!held)
          pattern_send(pattern, rounds + k, rank_after_root(pattern, from),
                       rank_after_root(pattern, to), rank_after_root(pattern, block), ACTION_COPY);
      }
  return RONDO_OK;
}
