/* The bounds from cuts, against every cut there is; and the all-to-all against those bounds. */
#include "support/networks.h"

#include "base/util.h"
#include "study/plans/bound.h"
#include "study/plans/verify.h"

#include <math.h>

static struct random chance = {14};

#define assert_close(a, b) require(fabs((a) - (b)) <= 1e-6 * (b), "%.9g is not %.9g", a, b)

static bool has(unsigned set, int rank) { return set >> rank & 1; }

static double rate_out_of(const struct network *network, unsigned set) {
  const rondo_topology *t = network->topology;
  double rate = 0;
  for (int arc = 0; arc < 2 * t->cables; arc++)
    if (has(set, arc_tail(t, arc)) && !has(set, arc_head(t, arc)))
      rate += arc_rate(network, arc);
  return rate;
}

/* In an all-to-all, for blocks of one byte. */
static double bytes_out_of(const struct call *call, unsigned set) {
  int size = __builtin_popcount(set);
  if (call->collective == RONDO_ALLTOALL)
    return (double)size * (call->ranks - size);
  if (collective_has_root(call->collective) && has(set, call->root))
    return 0;
  double bytes = 0;
  for (int rank = 0; rank < call->ranks; rank++)
    bytes += has(set, rank) ? (double)region_bytes(call_block(call, rank, call->ranks)) : 0;
  return bytes;
}

static double worst_of_all_cuts(const struct network *network, const struct call *call) {
  double worst = 0;
  for (unsigned set = 1; set + 1 < 1u << call->ranks; set++)
    worst = MAX(worst, bytes_out_of(call, set) / rate_out_of(network, set));
  return worst;
}

TEST(the_worst_cut_is_found) {
  static const rondo_collective kinds[] = {RONDO_ALLGATHER, RONDO_REDUCE_SCATTER, RONDO_GATHER,
                                           RONDO_SCATTER, RONDO_ALLTOALL};
  for (int round = 0; round < 300; round++) {
    int ranks = 4 + round % 7;
    struct bench b;
    bench_on(&b, random_graph(&chance, ranks, (int)random_below(&chance, 14), true), false);
    b.topology->strands = 0; /* or a grid that came up by chance would be left to other terms */
    struct call call =
        call_on_buffer(kinds[round % 5], ranks, (int)random_below(&chance, ranks), 999, 4);
    size_t starts[11] = {0, 1};
    for (int rank = 1; rank < ranks; rank++)
      starts[rank + 1] = starts[rank] + random_below(&chance, 3) * random_below(&chance, 1 << 20);
    double found;
    if (call.collective == RONDO_ALLTOALL) {
      assert_ok(cut_bound_of_pairs(&b.network, &found));
    } else {
      call.starts = round % 2 ? starts : NULL;
      call.elements = starts[ranks];
      assert_ok(cut_bound_of_blocks(&b.network, &call, &found));
    }
    double worst = worst_of_all_cuts(&b.network, &call);
    assert_close(found, worst);
    bench_free(&b);
  }
}

static void assert_pairs_a_cable(rondo_topology *topology, double pairs) {
  struct bench b;
  bench_on(&b, topology, false);
  double found;
  assert_ok(cut_bound_of_pairs(&b.network, &found));
  assert_close(found * TEST_RATE, pairs);
  bench_free(&b);
}

TEST(a_large_grid_is_halved_across_its_longest_side) {
  assert_pairs_a_cable(shuffled(&chance, "torus:5x6", 1), 15.0 * 15 / 10);
  assert_pairs_a_cable(shape("torus:3x7x4"), 36.0 * 48 / 24);
  assert_pairs_a_cable(shape("mesh:40x50"), 1000.0 * 1000 / 40);
  assert_pairs_a_cable(shape("ring:101"), 50.0 * 51 / 2);
  assert_pairs_a_cable(with_slow_cable("line:30", 0.01), 29 / 0.01);
}

/* The planned time of 256 MiB over its bound, once the plan is proved. */
static double time_over_bound(rondo_topology *topology, struct cable_figures figures,
                              rondo_collective collective) {
  struct bench b;
  bench_on(&b, topology, false);
  b.network.figures = figures;
  struct call call = call_on_buffer(collective, topology->nodes, 0, 64 << 20, 4);
  struct plan plan;
  struct bound bound;
  assert_ok(planner_plan(&b.planner, &call, NULL, &plan));
  assert_ok(verify_pattern(plan.pattern, &call));
  assert_ok(lower_bound(&b.network, &call, &bound));
  bench_free(&b);
  assert_true(plan.estimate >= bound.time);
  return plan.estimate / bound.time;
}

TEST(a_large_alltoall_is_near_its_bound) {
  static const char *const names[] = {
      "ring:3",    "ring:4",    "ring:5",    "ring:6",    "ring:7",    "ring:8",   "full:4",
      "torus:2x3", "torus:2x4", "torus:3x3", "torus:3x4", "torus:4x4", "torus:5x6"};
  const struct cable_figures fast = {5e-6, 25e9}, slow = {20e-6, 125e6};
  for (size_t i = 0; i < COUNT_OF(names); i++) {
    double named = time_over_bound(shape(names[i]), fast, RONDO_ALLTOALL);
    double renumbered = time_over_bound(shuffled(&chance, names[i], 1), fast, RONDO_ALLTOALL);
    double slowly = time_over_bound(shape(names[i]), slow, RONDO_ALLTOALL);
    require(named < 1.05 && renumbered < 1.05 && slowly < 1.015, "%s takes %.3f, %.3f and %.3f",
            names[i], named, renumbered, slowly);
  }
}

static rondo_topology *two_triangles(void) {
  rondo_topology *t = graph_of(6, 9, (int[]){0, 1, 1, 2, 2, 0, 3, 4, 4, 5, 5, 3, 0, 3, 1, 4, 2, 5});
  t->rates = POOL_NEW(&t->pool, double, t->cables);
  for (int cable = 0; cable < t->cables; cable++)
    t->rates[cable] = cable < 6 ? 12.5e9 : 1.25e9;
  return t;
}

TEST(slow_cables_between_fast_triangles_set_the_bound) {
  const struct cable_figures figures = {TEST_LATENCY, TEST_RATE};
  for (rondo_collective c = 0; c < RONDO_BARRIER; c++) {
    if (!collective_counts_blocks(c))
      continue;
    double ratio = time_over_bound(two_triangles(), figures, c);
    require(ratio < 1.06, "%s takes %.3f", rondo_collective_name(c), ratio);
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(the_worst_cut_is_found),
      cmocka_unit_test(a_large_grid_is_halved_across_its_longest_side),
      cmocka_unit_test(a_large_alltoall_is_near_its_bound),
      cmocka_unit_test(slow_cables_between_fast_triangles_set_the_bound)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
