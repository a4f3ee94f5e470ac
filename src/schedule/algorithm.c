#include "schedule/algorithm.h"

enum {
  BARRIER = SERVES(RONDO_BARRIER),
  GATHER = SERVES(RONDO_GATHER),
  REDUCE = SERVES(RONDO_REDUCE),
  REDUCE_SCATTER = SERVES(RONDO_REDUCE_SCATTER),
  REDUCTIONS = REDUCE | SERVES(RONDO_ALLREDUCE),
  SCATTERED_SUMS = REDUCE_SCATTER | SERVES(RONDO_ALLREDUCE),
};

enum { FOR_ORDER = IN_RANK_ORDER | ONLY_FOR_ORDER };

const struct algorithm algorithms[] = {
#define ALGORITHM(name, build, builds, serves, traits) \
  {name, build, builds, SERVES(builds) | (serves), traits},
#include "schedule/algorithms.def"
#undef ALGORITHM
    {0}};

int pattern_on_circle(struct pattern *pattern, int jumps) {
  const rondo_topology *t = pattern->network->topology;
  pattern->symmetric = t->symmetric && t->dimensions == 1 && !pattern->starts;
  for (int k = 0; k < jumps && 1 << k < t->nodes; k++)
    pattern->symmetric &= arc_between(t, 0, topology_node_at(t, 1 << k)) >= 0;
  return pattern->symmetric ? 1 : t->nodes;
}

int gray_place(const rondo_topology *t, int label) {
  for (int d = t->dimensions - 1, stride = 1; d >= 0; stride *= t->sides[d--]) {
    int digit = label / stride % t->sides[d];
    if (t->wraps && t->sides[d] == 4 && digit >= 2)
      label += digit == 2 ? stride : -stride;
  }
  return label;
}
