/* What short and middling reductions cost, and what rank order adds, message by message. */
#include "support/networks.h"

#include "base/util.h"
#include "study/plans/bound.h"
#include "study/plans/messages.h"

static struct random chance = {14};

struct outcome {
  struct plan plan;
  double time;
  struct bound bound;
};

static void bench_at_200_gbit(struct bench *b, rondo_topology *topology) {
  bench_on(b, topology, false);
  b->network.figures = (struct cable_figures){5e-6, 25e9};
}

static struct call call_of(const struct bench *b, rondo_collective collective, size_t bytes) {
  return call_on_buffer(collective, b->topology->nodes, 0, bytes / 4, 4);
}

static struct outcome outcome_of(struct bench *b, struct call call, const char *algorithm) {
  SCOPED_POOL(pool);
  struct outcome o;
  struct schedule schedule;
  struct messages messages;
  assert_ok(planner_plan(&b->planner, &call, algorithm, &o.plan));
  assert_ok(schedule_build(&pool, &o.plan, &call, EVERY_RANK, &schedule));
  assert_ok(messages_build(&pool, &schedule, b->network.one_port, &messages));
  assert_ok(messages_time(&messages, &b->network, LINKS_OF_THE_MODEL, &o.time));
  assert_ok(lower_bound(&b->network, &call, &o.bound));
  return o;
}

static void assert_short_calls_near_bound(rondo_topology *topology) {
  struct bench b;
  bench_at_200_gbit(&b, topology);
  for (int i = 0; i < 4; i++) {
    struct call call = call_of(&b, i % 2 ? RONDO_REDUCE_SCATTER : RONDO_ALLREDUCE, 8 << 10);
    call.in_rank_order = i / 2;
    struct outcome o = outcome_of(&b, call, NULL);
    require(o.time >= o.bound.latency && o.time <= 1.15 * o.bound.time,
            "%s by %s on %s takes %.2f times the bound", rondo_collective_name(call.collective),
            o.plan.algorithm, topology->shape, o.time / o.bound.time);
  }
  bench_free(&b);
}

TEST(eight_kibibytes_are_near_the_bound) {
  static const char *const names[] = {
      "ring:3",    "ring:4",    "ring:5",    "ring:6",    "ring:7",    "ring:8",   "full:4",
      "torus:2x2", "torus:2x3", "torus:2x4", "torus:3x3", "torus:3x4", "torus:4x4"};
  for (size_t i = 0; i < COUNT_OF(names); i++) {
    assert_short_calls_near_bound(shape(names[i]));
    assert_short_calls_near_bound(shuffled(&chance, names[i], 1));
  }
}

TEST(any_graph_takes_diameter_steps) {
  for (int i = 0; i < 40; i++) {
    struct bench b;
    bench_at_200_gbit(&b, random_graph(&chance, 2 + i, (int)random_below(&chance, 2 + i), false));
    struct outcome o = outcome_of(&b, call_of(&b, RONDO_ALLREDUCE, 1024), NULL);
    assert_int_equal(plan_steps(&o.plan), b.topology->diameter);
    o = outcome_of(&b, call_of(&b, RONDO_REDUCE_SCATTER, 1024), NULL);
    assert_int_equal(plan_steps(&o.plan), b.topology->diameter);
    bench_free(&b);
  }
}

TEST(a_switch_takes_log_steps) {
  for (int ranks = 2; ranks <= 20; ranks++) {
    char name[32];
    snprintf(name, sizeof name, "hyperring:%d", ranks);
    struct bench b;
    bench_on(&b, shape(name), true);
    struct outcome o = outcome_of(&b, call_of(&b, RONDO_ALLREDUCE, 8), NULL);
    assert_int_equal(plan_steps(&o.plan), log2_up(ranks));
    bench_free(&b);
  }
}

TEST(two_ranks_never_fold) {
  for (int one_port = 0; one_port <= 1; one_port++) {
    struct bench b;
    bench_on(&b, shape("ring:2"), one_port);
    for (size_t bytes = 4; bytes <= 64 << 20; bytes *= 2) {
      const struct pattern *p =
          outcome_of(&b, call_of(&b, RONDO_ALLREDUCE, bytes), NULL).plan.pattern;
      for (size_t i = 0; i < p->moves.count; i++)
        assert_int_not_equal(p->moves.items[i].action, ACTION_FOLD);
    }
    bench_free(&b);
  }
}

static void assert_gain_between(rondo_topology *topology, size_t bytes, double most) {
  struct bench b;
  bench_at_200_gbit(&b, topology);
  struct call call = call_of(&b, RONDO_ALLREDUCE, bytes);
  double fewest_steps = outcome_of(&b, call, "gather-sum").time;
  double fewest_bytes = outcome_of(&b, call, "breadth-first").time;
  struct outcome chosen = outcome_of(&b, call, NULL);
  double share = chosen.time / MIN(fewest_steps, fewest_bytes);
  require(share <= most, "%s on %s takes %.2f of the time of either extreme", chosen.plan.algorithm,
          topology->name, share);
  bench_free(&b);
}

TEST(sizes_between_beat_both_extremes) {
  assert_gain_between(shape("ring:4"), 256 << 10, 0.85);
  assert_gain_between(shape("ring:8"), 192 << 10, 0.9);
  assert_gain_between(shuffled(&chance, "ring:16", 1), 128 << 10, 0.85);
  assert_gain_between(shuffled(&chance, "torus:3x3", 1), 128 << 10, 0.8);
  assert_gain_between(shape("torus:8x8"), 64 << 10, 0.7);
  assert_gain_between(without_a_node("torus:5x5"), 96 << 10, 0.95);
}

/* Its bandwidth-optimal plan already takes diameter steps, so there is no size between. */
TEST(a_reduce_scatter_is_near_the_bound_at_every_size) {
  static const char *const names[] = {"ring:4", "ring:7", "ring:8", "torus:3x3", "torus:4x4"};
  for (size_t i = 0; i < COUNT_OF(names); i++) {
    struct bench b;
    bench_at_200_gbit(&b, shape(names[i]));
    for (size_t bytes = 64; bytes <= 1 << 20; bytes *= 2) {
      struct outcome o = outcome_of(&b, call_of(&b, RONDO_REDUCE_SCATTER, bytes), NULL);
      require(o.time <= 1.15 * o.bound.time, "%zu bytes on %s take %.2f times the bound", bytes,
              names[i], o.time / o.bound.time);
    }
    bench_free(&b);
  }
}

static void assert_rank_order_costs(const char *name, double most) {
  struct bench b;
  bench_on(&b, shuffled(&chance, name, 1), false);
  b.network.figures.rate = 25e6 / 8;
  struct call call = call_of(&b, RONDO_ALLREDUCE, 4 << 20);
  call.in_rank_order = true;
  struct outcome o = outcome_of(&b, call, NULL);
  require(o.time < most * o.bound.bandwidth, "%s takes %.2f times the limit", name,
          o.time / o.bound.bandwidth);
  bench_free(&b);
}

/* The bytes alone make it 7/6 and 5/4. */
TEST(rank_order_adds_little_to_a_long_call) {
  assert_rank_order_costs("ring:4", 1.18);
  assert_rank_order_costs("torus:3x3", 1.27);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(eight_kibibytes_are_near_the_bound),
      cmocka_unit_test(any_graph_takes_diameter_steps),
      cmocka_unit_test(a_switch_takes_log_steps),
      cmocka_unit_test(two_ranks_never_fold),
      cmocka_unit_test(rank_order_adds_little_to_a_long_call),
      cmocka_unit_test(sizes_between_beat_both_extremes),
      cmocka_unit_test(a_reduce_scatter_is_near_the_bound_at_every_size)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
