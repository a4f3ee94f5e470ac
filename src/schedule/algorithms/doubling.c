/* Recursive doubling: in round k, ranks whose places differ in bit k swap all that they have.
 *
 * With P the largest power of 2 up to N, each rank r >= P hands its part to r - P first, and gets
 * the result back last, much as in MPICH (Thakur, Rabenseifner and Gropp 2005).
 *
 * Invariant: after round k, the 2^(k+1) ranks that share their higher bits hold the same value. */
#include "base/util.h"
#include "schedule/algorithm.h"

static int core_size(const struct pattern *pattern) {
  return (1 << log2_up((uint64_t)pattern->ranks + 1)) / 2;
}

static void send_by_place(struct pattern *pattern, int step, int from, int to, int block,
                          enum action action) {
  const rondo_topology *t = pattern->network->topology;
  pattern_send(pattern, step, topology_node_at(t, from), topology_node_at(t, to),
               pattern->blocks > 1 ? topology_node_at(t, block) : 0, action);
}

static rondo_status swap_sums(struct pattern *pattern, bool gray) {
  const rondo_topology *t = pattern->network->topology;
  int core = core_size(pattern), rounds = log2_up(core);
  TRY(pattern_expect(pattern, (double)core * rounds));
  for (int extra = core; extra < pattern->ranks; extra++) {
    send_by_place(pattern, 0, extra, extra - core, 0, ACTION_REDUCE);
    send_by_place(pattern, rounds + 1, extra - core, extra, 0, ACTION_COPY);
  }
  for (int k = 0; k < rounds; k++)
    for (int a = 0; a < core; a++) {
      int b = a ^ 1 << k;
      send_by_place(pattern, 1 + k, gray ? gray_place(t, a) : a, gray ? gray_place(t, b) : b, 0,
                    ACTION_REDUCE);
    }
  return RONDO_OK;
}

rondo_status doubling_allreduce(struct pattern *pattern) { return swap_sums(pattern, false); }

/* The same on a torus whose sides are 2 or 4, which is a hypercube in disguise. */
rondo_status cube_allreduce(struct pattern *pattern) {
  const rondo_topology *t = pattern->network->topology;
  bool is_cube = t->symmetric;
  for (int d = 0; d < t->dimensions; d++)
    is_cube &= 4 % t->sides[d] == 0;
  return is_cube ? swap_sums(pattern, true)
                 : FAIL(RONDO_INVALID, "it needs a torus whose sides are 2 or 4");
}

rondo_status doubling_allgather(struct pattern *pattern) {
  int n = pattern->ranks, core = core_size(pattern), rounds = log2_up(core);
  TRY(pattern_expect(pattern, (double)n * n));
  pattern->blocks = n;
  for (int extra = core; extra < n; extra++) {
    send_by_place(pattern, 0, extra, extra - core, extra, ACTION_COPY);
    for (int block = 0; block < n; block++)
      if (block != extra)
        send_by_place(pattern, rounds + 1, extra - core, extra, block, ACTION_COPY);
  }
  for (int k = 0; k < rounds; k++)
    for (int rank = 0; rank < core; rank++)
      for (int low = 0; low < 1 << k; low++)
        for (int block = (rank >> k << k) + low; block < n; block += core)
          send_by_place(pattern, 1 + k, rank, rank ^ 1 << k, block, ACTION_COPY);
  return RONDO_OK;
}
