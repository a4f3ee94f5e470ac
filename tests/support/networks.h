/* Networks for tests: named shapes, and seeded random graphs. */
#ifndef RONDO_TESTS_NETWORKS_H
#define RONDO_TESTS_NETWORKS_H

#include "support/test.h"

#include "base/random.h"
#include "schedule/planner.h"

#define TEST_LATENCY 5e-6
#define TEST_RATE 1e9

/* Must not move once it is made. */
struct bench {
  rondo_topology *topology;
  struct network network;
  struct planner planner;
};

static inline void bench_on(struct bench *b, rondo_topology *topology, bool one_port) {
  b->topology = topology;
  assert_ok(network_init(&b->network, &topology->pool, topology, one_port,
                         (struct cable_figures){TEST_LATENCY, TEST_RATE}));
  b->planner = (struct planner){.network = &b->network};
}

static inline rondo_topology *shape(const char *name) {
  rondo_topology *topology;
  assert_ok(rondo_topology_parse(name, &topology));
  return topology;
}

static inline void bench_free(struct bench *b) {
  planner_clear(&b->planner);
  rondo_topology_free(b->topology);
}

/* A random tree with `extra` more cables, some of them parallel. */
static inline rondo_topology *random_graph(struct random *random, int nodes, int extra,
                                           bool uneven) {
  rondo_topology *t;
  assert_ok(topology_allocate("random", nodes, nodes - 1 + extra, &t));
  t->rates = POOL_NEW(&t->pool, double, t->cables);
  for (int cable = 0; cable < t->cables; cable++) {
    int node = cable < nodes - 1 ? cable + 1 : 1 + (int)random_below(random, nodes - 1);
    t->tails[2 * cable] = node;
    t->tails[2 * cable + 1] = (int)random_below(random, node);
    t->rates[cable] = uneven ? TEST_RATE / (double)(1 + random_below(random, 5)) : 0;
  }
  assert_ok(topology_finish(t));
  return t;
}

static inline rondo_topology *graph_of(int nodes, int cables, const int *tails) {
  rondo_topology *t;
  assert_ok(topology_of_cables("graph", nodes, cables, tails, &t));
  return t;
}

static inline int *random_order(struct random *random, struct pool *pool, int count) {
  int *order = POOL_NEW(pool, int, count);
  for (int i = 0; i < count; i++) {
    int other = (int)random_below(random, i + 1);
    order[i] = order[other];
    order[other] = i;
  }
  return order;
}

/* A shape with each cable `strands` times, and its ranks, cables and ends in any order. */
static inline rondo_topology *shuffled(struct random *random, const char *name, int strands) {
  SCOPED_POOL(pool);
  rondo_topology *named = shape(name);
  int cables = named->cables * strands, *tails = POOL_NEW(&pool, int, 2 * cables);
  const int *ranks = random_order(random, &pool, named->nodes);
  const int *order = random_order(random, &pool, cables);
  for (int cable = 0; cable < cables; cable++) {
    int arc = 2 * (order[cable] / strands) + (int)random_below(random, 2);
    tails[2 * cable] = ranks[arc_tail(named, arc)];
    tails[2 * cable + 1] = ranks[arc_head(named, arc)];
  }
  rondo_topology *t = graph_of(named->nodes, cables, tails);
  rondo_topology_free(named);
  return t;
}

/* A shape with a slower cable 0. */
static inline rondo_topology *with_slow_cable(const char *name, double share) {
  rondo_topology *t = shape(name);
  t->rates = POOL_NEW(&t->pool, double, t->cables);
  t->rates[0] = TEST_RATE * share;
  return t;
}

/* A shape without its last node. */
static inline rondo_topology *without_a_node(const char *name) {
  rondo_topology *whole = shape(name), *t;
  int gone = whole->nodes - 1, kept = 0;
  assert_ok(topology_allocate(name, gone, whole->cables - topology_degree(whole, gone), &t));
  for (int arc = 0; arc < 2 * whole->cables; arc++)
    if (arc_tail(whole, arc) != gone && arc_head(whole, arc) != gone)
      t->tails[kept++] = arc_tail(whole, arc);
  assert_ok(topology_finish(t));
  rondo_topology_free(whole);
  return t;
}

#endif
