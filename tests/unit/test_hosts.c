/* Hosts of several ranks: their graph, and plans that spare their cables. */
#include "support/networks.h"

#include "base/util.h"
#include "study/plans/bound.h"
#include "study/plans/verify.h"

enum { MOST_HOSTS = 16 };

static struct random chance = {7};

/* Every host has `slots` ranks; or from 1 to 5, if that is 0. */
static void bench_on_hosts(struct bench *b, rondo_topology *t, int slots, bool one_port) {
  int first_rank[MOST_HOSTS + 1] = {0};
  for (int host = 0; host < t->nodes; host++)
    first_rank[host + 1] = first_rank[host] + (slots ? slots : 1 + (int)random_below(&chance, 5));
  assert_ok(topology_expand(&t, first_rank));
  bench_on(b, t, one_port);
  struct cable_figures *by_cable = POOL_NEW(&t->pool, struct cable_figures, t->cables);
  for (int cable = 0; cable < t->cables; cable++)
    by_cable[cable] = cable < t->hosts->cables
                          ? (struct cable_figures){TEST_LATENCY, TEST_RATE}
                          : (struct cable_figures){TEST_LATENCY / 40, TEST_RATE * 64};
  network_set_figures(&b->network, by_cable);
}

TEST(each_cable_exists_once) {
  struct bench b;
  bench_on_hosts(&b, shape("torus:2x3"), 0, false);
  const rondo_topology *t = b.topology;
  for (int arc = 0; arc < 2 * t->cables; arc++) {
    int host = host_of_rank(t, arc_tail(t, arc));
    assert_int_equal(host, arc < 2 * t->hosts->cables ? arc_tail(t->hosts, arc)
                                                      : host_of_rank(t, arc_head(t, arc)));
  }
  bench_free(&b);
}

static void check_plan(struct bench *b, const struct call *call, const char *algorithm) {
  struct plan plan;
  struct bound bound;
  assert_ok(planner_plan(&b->planner, call, algorithm, &plan));
  assert_ok(lower_bound(&b->network, call, &bound));
  require(plan.estimate >= 0.999 * bound.time, "%s by %s on %s beats the bound",
          rondo_collective_name(call->collective), plan.algorithm, b->topology->name);
  plan.segments = MIN(plan.segments, 3);
  require(verify_every_rank(&plan, call) == RONDO_OK, "%s by %s on %s: %s",
          rondo_collective_name(call->collective), plan.algorithm, b->topology->name,
          rondo_last_error());
}

static void check_hosts(rondo_topology *hosts, int slots, bool one_port) {
  struct bench b;
  bench_on_hosts(&b, hosts, slots, one_port);
  int ranks = b.topology->nodes;
  for (rondo_collective c = 0; c <= RONDO_BARRIER; c++) {
    struct call call = call_on_buffer(c, ranks, (int)random_below(&chance, ranks), ranks * 999, 4);
    check_plan(&b, &call, NULL);
    call.is_weighted = collective_combines_data(c);
    for (const struct algorithm *a = algorithms; a->name; a++)
      if ((a->traits & ONLY_FOR_HOSTS) && (a->serves & SERVES(c)))
        check_plan(&b, &call, a->name);
  }
  size_t starts[5 * MOST_HOSTS + 1] = {0};
  for (int rank = 0; rank < ranks; rank++)
    starts[rank + 1] = starts[rank] + random_below(&chance, 3) * 500;
  check_plan(&b, &(struct call){RONDO_ALLGATHER, ranks, 0, starts[ranks], 4, .starts = starts},
             "hierarchical");
  bench_free(&b);
}

TEST(plans_are_right) {
  static const char *const names[] = {"ring:1", "ring:2", "ring:4",
                                      "ring:5", "line:3", "torus:2x3"};
  for (size_t i = 0; i < COUNT_OF(names); i++) {
    check_hosts(shuffled(&chance, names[i], 1), 0, false);
    check_hosts(shape(names[i]), 2, false);
  }
  check_hosts(shuffled(&chance, "torus:2x4", 1), 2, false);
  check_hosts(shape("hyperring:3"), 4, true);
  check_hosts(shape("hyperring:6"), 0, true);
}

static size_t bytes_on_cables(const struct plan *plan, const struct call *call) {
  SCOPED_POOL(pool);
  struct schedule s;
  assert_ok(schedule_build(&pool, plan, call, EVERY_RANK, &s));
  size_t bytes = 0;
  for (size_t i = 0; i < s.transfers.count; i++)
    if (arc_cable(s.transfers.items[i].arc) < s.topology->hosts->cables)
      bytes += s.transfers.items[i].bytes;
  return bytes;
}

/* A byte enters each other host once, and the time is near that of the hosts alone. */
static void assert_cables_are_spared(const char *name, int slots, bool one_port) {
  struct bench b, alone;
  bench_on_hosts(&b, shape(name), slots, one_port);
  bench_on(&alone, shape(name), one_port);
  size_t hosts = alone.topology->nodes, bytes = hosts * slots << 22;
  for (rondo_collective c = RONDO_ALLREDUCE; c <= RONDO_REDUCE; c++) {
    struct call call = call_on_buffer(c, b.topology->nodes, 0, bytes / 4, 4);
    struct call among_hosts = call_on_buffer(c, (int)hosts, 0, bytes / 4, 4);
    struct plan plan;
    struct bound ours, theirs;
    assert_ok(planner_plan(&b.planner, &call, NULL, &plan));
    assert_ok(lower_bound(&b.network, &call, &ours));
    assert_ok(lower_bound(&alone.network, &among_hosts, &theirs));
    require(ours.bandwidth > 0.94 * plan.estimate, "%s by %s on %s is slow",
            rondo_collective_name(c), plan.algorithm, name);
    assert_true(ours.bandwidth == theirs.bandwidth);
    assert_int_equal(bytes_on_cables(&plan, &call),
                     (hosts - 1) * bytes * (c == RONDO_ALLREDUCE ? 2 : 1));
  }
  bench_free(&b);
  bench_free(&alone);
}

TEST(large_messages_cross_each_cable_once) {
  assert_cables_are_spared("ring:4", 2, false);
  assert_cables_are_spared("ring:5", 4, false);
  assert_cables_are_spared("torus:3x3", 3, false);
  assert_cables_are_spared("line:3", 2, false);
  assert_cables_are_spared("hyperring:5", 4, true);
}

TEST(a_small_allreduce_waits_for_few_cables) {
  struct bench b;
  bench_on_hosts(&b, shape("ring:4"), 4, false);
  struct call call = call_on_buffer(RONDO_ALLREDUCE, 16, 0, 2, 4);
  struct plan plan;
  assert_ok(planner_plan(&b.planner, &call, NULL, &plan));
  assert_true(plan.estimate < 2.5 * TEST_LATENCY);
  bench_free(&b);
}

int main(void) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(each_cable_exists_once),
                                     cmocka_unit_test(plans_are_right),
                                     cmocka_unit_test(large_messages_cross_each_cable_once),
                                     cmocka_unit_test(a_small_allreduce_waits_for_few_cables)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
