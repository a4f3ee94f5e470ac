/* A shape is found under any numbering of its ranks and cables, and nothing else is. */
#include "support/networks.h"

#include "base/util.h"

#include <stdio.h>

static struct random chance = {14};

static int place_by_coordinates(const rondo_topology *t, int node) {
  int place = 0;
  for (int d = 0; d < rondo_topology_dimensions(t); d++)
    place = place * rondo_topology_side(t, d) + rondo_topology_coordinate(t, node, d);
  return place;
}

/* The coordinates must carry every cable onto one of the named shape's. */
static void assert_shape(const rondo_topology *t, const char *name) {
  const char *found = rondo_topology_shape(t);
  require(found && !strcmp(found, name), "%s was taken for %s", name, found ? found : "no shape");
  rondo_topology *named = shape(name);
  for (int node = 0; node < t->nodes; node++) {
    int place = place_by_coordinates(t, node);
    assert_int_equal(topology_node_at(t, place), node);
    for (int port = 0; port < topology_degree(t, node); port++) {
      int peer = rondo_topology_neighbour(t, node, port);
      assert_true(arc_between(named, place, place_by_coordinates(t, peer)) >= 0);
      assert_int_equal(arc_port(t, port_arc(t, node, port)), port);
      if (t->symmetric)
        assert_int_equal(peer, cayley_add(t, node, port_peer(t, 0, port)));
    }
  }
  rondo_topology_free(named);
}

static void assert_found_shuffled(const char *name, const char *usual_name) {
  for (int strands = 1; strands <= 2; strands++) {
    rondo_topology *t = shuffled(&chance, name, strands);
    assert_shape(t, usual_name ? usual_name : name);
    assert_int_equal(t->symmetric, strncmp(name, "line", 4) != 0 && strncmp(name, "mesh", 4) != 0);
    rondo_topology_free(t);
  }
}

TEST(shuffled_shapes) {
  static const char *const cases[][2] = {
      {"ring:1"},         {"ring:2"},      {"full:3", "ring:3"},
      {"ring:4"},         {"ring:61"},     {"hypercube:2", "ring:4"},
      {"line:3"},         {"line:20"},     {"hyperring:7", "full:7"},
      {"full:4"},         {"torus:2x3"},   {"torus:2x4", "hypercube:3"},
      {"torus:3x3"},      {"torus:3x4x5"}, {"torus:4x3", "torus:3x4"},
      {"torus:3x3x3x3"},  {"torus:6x6"},   {"hypercube:4", "torus:4x4"},
      {"hypercube:7"},    {"mesh:2x3"},    {"torus:2x5x2", "torus:4x5"},
      {"mesh:3x3"},       {"mesh:2x2x3"},  {"mesh:4x1x3", "mesh:3x4"},
      {"hyperring:1000"}, {"torus:8x8x8"}, {"hyperring:512"}};
  for (size_t i = 0; i < COUNT_OF(cases); i++)
    assert_found_shuffled(cases[i][0], cases[i][1]);
}

TEST(every_small_hyperring) {
  for (int nodes = 8; nodes <= 130; nodes++) {
    char name[32];
    snprintf(name, sizeof name, "hyperring:%d", nodes);
    assert_found_shuffled(name, NULL);
  }
}

TEST(a_grid_in_row_major_order_keeps_its_sides) {
  static const char *const names[] = {"torus:5x3", "hypercube:4", "torus:4x2", "mesh:4x2x3"};
  for (size_t i = 0; i < COUNT_OF(names); i++) {
    rondo_topology *named = shape(names[i]);
    rondo_topology *t = graph_of(named->nodes, named->cables, named->tails);
    assert_shape(t, names[i]);
    assert_null(t->order);
    assert_string_equal(rondo_topology_name(t), "graph");
    rondo_topology_free(t);
    rondo_topology_free(named);
  }
}

TEST(parts_of_shapes) {
  rondo_topology *whole = shuffled(&chance, "torus:4x5", 1), *part;
  assert_ok(rondo_topology_subset(whole, NULL, 20, &part));
  assert_shape(part, "torus:4x5");
  rondo_topology_free(part);
  int row[] = {topology_node_at(whole, 8), topology_node_at(whole, 5), topology_node_at(whole, 7),
               topology_node_at(whole, 6), topology_node_at(whole, 9)};
  assert_ok(rondo_topology_subset(whole, row, 5, &part));
  assert_shape(part, "ring:5");
  rondo_topology_free(part);
  assert_ok(rondo_topology_subset(whole, row, 4, &part));
  assert_shape(part, "line:4");
  rondo_topology_free(part);
  rondo_topology_free(whole);
}

TEST(one_doubled_cable_keeps_the_shape_but_not_the_symmetry) {
  struct bench b;
  bench_on(&b, graph_of(4, 6, (int[]){0, 2, 2, 1, 1, 3, 3, 0, 2, 0, 1, 3}), false);
  assert_shape(b.topology, "ring:4");
  assert_false(b.topology->symmetric);
  double cut;
  assert_ok(network_narrowest_cut(&b.network, &cut));
  assert_true(cut < 2.001 * TEST_RATE);
  bench_free(&b);
}

/* The Cayley graph of Z(rows) x Z(columns), with two jumps given as rows and columns. */
static rondo_topology *two_jumps(int rows, int columns, const int jumps[2][2]) {
  int tails[4 * 64], arcs = 0;
  for (int node = 0; node < rows * columns; node++)
    for (int j = 0; j < 2; j++) {
      tails[arcs++] = node;
      tails[arcs++] =
          (node / columns + jumps[j][0]) % rows * columns + (node + jumps[j][1]) % columns;
    }
  return graph_of(rows * columns, arcs / 2, tails);
}

TEST(lookalikes_are_no_shape) {
  rondo_topology *graphs[] = {
      two_jumps(1, 16, (int[2][2]){{0, 1}, {0, 4}}), /* a torus with a twist */
      two_jumps(1, 9, (int[2][2]){{0, 1}, {0, 3}}),
      graph_of(6, 9, (int[]){0, 3, 0, 4, 0, 5, 1, 3, 1, 4, 1, 5, 2, 3, 2, 4, 2, 5}),
      graph_of(4, 3, (int[]){0, 1, 0, 2, 0, 3}),
      graph_of(4, 4, (int[]){0, 1, 1, 2, 2, 0, 0, 3}),
      without_a_node("torus:4x4"),
      NULL};
  for (size_t i = 0; graphs[i]; i++) {
    assert_null(rondo_topology_shape(graphs[i]));
    assert_int_equal(rondo_topology_dimensions(graphs[i]), 0);
    assert_false(graphs[i]->symmetric);
    rondo_topology_free(graphs[i]);
  }
  rondo_topology *t = two_jumps(1, 15, (int[2][2]){{0, 3}, {0, 5}});
  assert_shape(t, "torus:3x5");
  rondo_topology_free(t);
}

TEST(two_crossed_cables_are_no_shape) {
  static const char *const names[] = {"torus:5x5", "torus:8x8x8", "hyperring:200", "hypercube:7"};
  for (size_t i = 0; i < COUNT_OF(names); i++) {
    rondo_topology *t = shape(names[i]);
    int other = t->cables / 2 * 2 + 1, first = t->tails[1];
    t->tails[1] = t->tails[other];
    t->tails[other] = first;
    rondo_topology *crossed = graph_of(t->nodes, t->cables, t->tails);
    assert_null(rondo_topology_shape(crossed));
    rondo_topology_free(crossed);
    rondo_topology_free(t);
  }
}

static double time_of(rondo_topology *t, bool one_port, rondo_collective collective, size_t bytes) {
  struct bench b;
  struct plan plan;
  bench_on(&b, t, one_port);
  struct call call = call_on_buffer(collective, t->nodes, 0, bytes / 4, 4);
  assert_ok(planner_plan(&b.planner, &call, NULL, &plan));
  bench_free(&b);
  return plan.estimate;
}

/* A broadcast's trees are grown in the order of the cables, so their depth may differ a little. */
TEST(a_shuffled_shape_plans_as_well_as_the_named_one) {
  static const char *const names[] = {"ring:4", "ring:7", "torus:4x4", "torus:2x3", "hyperring:12"};
  for (size_t i = 0; i < COUNT_OF(names); i++)
    for (rondo_collective c = 0; c <= RONDO_BARRIER; c++)
      for (size_t bytes = 1 << 10; bytes <= 1 << 24; bytes <<= 7) {
        bool one_port = i == COUNT_OF(names) - 1;
        double ratio = time_of(shuffled(&chance, names[i], 1), one_port, c, bytes) /
                       time_of(shape(names[i]), one_port, c, bytes);
        require(ratio < (collective_has_root(c) ? 1.25 : 1.001), "%s of %zu on %s takes %.3f",
                rondo_collective_name(c), bytes, names[i], ratio);
      }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(shuffled_shapes),
      cmocka_unit_test(every_small_hyperring),
      cmocka_unit_test(a_grid_in_row_major_order_keeps_its_sides),
      cmocka_unit_test(parts_of_shapes),
      cmocka_unit_test(one_doubled_cable_keeps_the_shape_but_not_the_symmetry),
      cmocka_unit_test(lookalikes_are_no_shape),
      cmocka_unit_test(two_crossed_cables_are_no_shape),
      cmocka_unit_test(a_shuffled_shape_plans_as_well_as_the_named_one)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
