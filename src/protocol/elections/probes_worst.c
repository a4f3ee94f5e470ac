/* What a node's probes cost depends only on how far away the nearest larger id is, on each side.
 * Call the nodes between two larger ones a gap, and the links from one of those to the other its
 * length. The largest id inside a gap splits it into two, which do not affect each other. So the
 * dearest gap of each length follows from the shorter ones, and a ring is the gap from its maximum
 * round to itself. */
#include "protocol/elections/probes_worst.h"

#include "base/util.h"

#include <assert.h>
#include <stdatomic.h>

/* By length; 0 until it is needed. Threads that race store the same values. */
static _Atomic uint32_t dearest[PROBES_MOST_EXACT_NODES + 1];

/* A probe that gets through comes back as a reply. The first that does not is the last. */
static uint32_t cost_of_node(size_t left, size_t right) {
  uint32_t cost = 0;
  for (unsigned phase = 0;; phase++) {
    size_t larger_at = phase % 2 ? left : right, hops = (size_t)1 << phase;
    if (hops >= larger_at)
      return cost + larger_at;
    cost += 2 * hops;
  }
}

static uint32_t cost_of_split(size_t left, size_t right) {
  return dearest[left] + dearest[right] + cost_of_node(left, right);
}

/* How far from its left end the dearest gap has its largest id. */
static size_t best_split(size_t length) {
  size_t best = 1;
  uint32_t most = 0;
  for (size_t left = 1; left < length; left++) {
    uint32_t cost = cost_of_split(left, length - left);
    if (cost > most) {
      most = cost;
      best = left;
    }
  }
  return best;
}

static void find_gaps_up_to(size_t longest) {
  assert(longest <= PROBES_MOST_EXACT_NODES);
  for (size_t length = 2; length <= longest; length++)
    if (dearest[length] == 0) {
      size_t left = best_split(length);
      dearest[length] = cost_of_split(left, length - left);
    }
}

uint64_t probes_worst_messages(size_t nodes) {
  find_gaps_up_to(nodes);
  uint64_t answered_hops = ((uint64_t)1 << log2_up(nodes)) - 1; /* of the maximum's probes */
  return dearest[nodes] + 2 * answered_hops + nodes;
}

/* Fills ids[1] to ids[length - 1] with the ids from `least` up. */
static void fill_gap(uint64_t *ids, size_t length, uint64_t least) {
  if (length < 2)
    return;
  size_t left = best_split(length);
  ids[left] = least + length - 2;
  fill_gap(ids, left, least);
  fill_gap(ids + left, length - left, least + left - 1);
}

void probes_worst_ring(uint64_t *ids, size_t nodes) {
  find_gaps_up_to(nodes);
  ids[0] = nodes;
  fill_gap(ids, nodes, 1);
}
