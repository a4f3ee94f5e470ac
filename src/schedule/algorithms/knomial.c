/* The textbook k-nomial tree: in each round, every rank that holds the message passes it to k - 1
 * others. For k = 2 it is the binomial tree, whose jumps are a hyper-ring's cables.
 *
 * Invariant: before the round of stride s, the holders are the multiples of ks, counted from the
 * root, and each answers for the ks ranks that start with itself. */
#include "base/util.h"
#include "schedule/algorithm.h"

static rondo_status grow(struct pattern *pattern, bool scatters) {
  int n = pattern->ranks;
  int64_t k = pattern->radix, top = 1;
  int rounds = 1;
  for (; top * k < n; rounds++)
    top *= k;
  TRY(pattern_expect(pattern, scatters ? (double)n * rounds * (k - 1) / k : n));
  pattern->blocks = scatters ? n : 1;

  int step = 0;
  for (int64_t stride = top; stride >= 1; stride /= k) {
    for (int64_t turn = 1; turn < k && turn * stride < n; turn++) {
      for (int64_t child = turn * stride; child < n; child += k * stride)
        for (int64_t b = child; b < (scatters ? MIN(child + stride, n) : child + 1); b++)
          pattern_send(pattern, step, rank_after_root(pattern, child - turn * stride),
                       rank_after_root(pattern, child), scatters ? rank_after_root(pattern, b) : 0,
                       ACTION_COPY);
      step += pattern->network->one_port;
    }
    step += !pattern->network->one_port;
  }
  return RONDO_OK;
}

rondo_status knomial_broadcast(struct pattern *pattern) { return grow(pattern, false); }
rondo_status knomial_scatter(struct pattern *pattern) { return grow(pattern, true); }
