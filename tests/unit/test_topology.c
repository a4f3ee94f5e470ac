#include "support/networks.h"

#include "base/util.h"

TEST(sizes_of_shapes) {
  static const struct {
    const char *name;
    int nodes, cables, degree, diameter;
  } cases[] = {{"ring:1", 1, 0, 0, 0},         {"ring:2", 2, 1, 1, 1},
               {"ring:8", 8, 8, 2, 4},         {"torus:3x4x5", 60, 180, 6, 5},
               {"torus:2x8", 16, 24, 3, 5},    {"torus:1x3", 3, 3, 2, 1},
               {"hypercube:0", 1, 0, 0, 0},    {"hypercube:4", 16, 32, 4, 4},
               {"hyperring:11", 11, 44, 8, 2}, {"hyperring:12", 12, 36, 6, 2},
               {"hyperring:16", 16, 56, 7, 2}, {"hyperring:1024", 1024, 9728, 19, 5},
               {"line:5", 5, 4, 1, 4},         {"mesh:3x4", 12, 17, 2, 5},
               {"full:4", 4, 6, 3, 1}};
  for (size_t i = 0; i < COUNT_OF(cases); i++) {
    rondo_topology *t = shape(cases[i].name);
    assert_int_equal(rondo_topology_nodes(t), cases[i].nodes);
    assert_int_equal(rondo_topology_cables(t), cases[i].cables);
    assert_int_equal(rondo_topology_degree(t, 0), cases[i].degree);
    assert_int_equal(rondo_topology_diameter(t), cases[i].diameter);
    rondo_topology_free(t);
  }
}

TEST(ranks_are_row_major) {
  rondo_topology *t = shape(" Torus:3X4\r\n");
  assert_string_equal(rondo_topology_name(t), "torus:3x4");
  for (int node = 0; node < 12; node++)
    assert_int_equal(arc_between(t, 0, node) >= 0,
                     node == 1 || node == 3 || node == 4 || node == 8);
  rondo_topology_free(t);
}

TEST(coordinates_and_neighbours) {
  rondo_topology *t = shape("mesh:2x3x4");
  assert_int_equal(rondo_topology_dimensions(t), 3);
  for (int d = 0; d < 3; d++) {
    assert_int_equal(rondo_topology_side(t, d), 2 + d);
    assert_int_equal(rondo_topology_coordinate(t, 23, d), 1 + d);
    assert_int_equal(rondo_topology_coordinate(t, 4, d), d == 1);
  }
  assert_int_equal(rondo_topology_neighbour(t, 0, 0), 12);
  assert_int_equal(rondo_topology_neighbour(t, 0, 2), 1);
  const int nothing[] = {rondo_topology_side(t, 3),           rondo_topology_side(t, -1),
                         rondo_topology_coordinate(t, 24, 0), rondo_topology_coordinate(t, 0, 3),
                         rondo_topology_neighbour(t, 0, 3),   rondo_topology_neighbour(t, -1, 0),
                         rondo_topology_neighbour(t, 0, -1)};
  for (size_t i = 0; i < COUNT_OF(nothing); i++)
    assert_int_equal(nothing[i], -1);
  rondo_topology_free(t);

  t = without_a_node("torus:3x3");
  assert_int_equal(rondo_topology_dimensions(t), 0);
  assert_int_equal(rondo_topology_coordinate(t, 0, 0), -1);
  rondo_topology_free(t);
}

TEST(a_port_means_the_same_at_every_node) {
  static const char *const names[] = {"torus:2x3x4", "hyperring:12", "hyperring:11", "full:6"};
  for (size_t i = 0; i < COUNT_OF(names); i++) {
    rondo_topology *t = shape(names[i]);
    for (int node = 0; node < t->nodes; node++)
      for (int port = 0; port < topology_degree(t, 0); port++) {
        assert_int_equal(arc_tail(t, port_arc(t, node, port)), node);
        assert_int_equal(arc_port(t, port_arc(t, node, port)), port);
        assert_int_equal(port_peer(t, node, port), cayley_add(t, node, port_peer(t, 0, port)));
        assert_int_equal(cayley_subtract(t, port_peer(t, node, port), node), port_peer(t, 0, port));
      }
    rondo_topology_free(t);
  }
}

TEST(bad_names) {
  static const char *const cases[] = {"ring",   "ring:",    "ring:3x3",  "ring:-1",
                                      "ring:0", "torus:3x", "torus:x3",  "ring:2.5",
                                      "star:4", "",         "torus:3,3", "ring:4 5"};
  rondo_topology *t;
  for (size_t i = 0; i < COUNT_OF(cases); i++)
    assert_fails(rondo_topology_parse(cases[i], &t), RONDO_INVALID, "topology");
  static const char *const huge[] = {"ring:99999999999999999999", "torus:9999x9999x9999",
                                     "hypercube:1000000000000", "full:100000"};
  for (size_t i = 0; i < COUNT_OF(huge); i++)
    assert_fails(rondo_topology_parse(huge[i], &t), RONDO_TOO_LARGE, "limit");
}

/* Against every subset of nodes. */
TEST(narrowest_cut) {
  struct random chance = {7};
  for (int round = 0; round < 40; round++) {
    struct bench b;
    bench_on(&b, random_graph(&chance, 2 + round % 7, round % 11, true), false);
    double least = 1e99, found;
    for (int set = 1; set < (1 << b.topology->nodes) - 1; set++) {
      double rate = 0;
      for (int arc = 0; arc < 2 * b.topology->cables; arc++)
        if ((set >> arc_tail(b.topology, arc) & 1) && !(set >> arc_head(b.topology, arc) & 1))
          rate += arc_rate(&b.network, arc);
      least = MIN(least, rate);
    }
    assert_ok(network_narrowest_cut(&b.network, &found));
    assert_true(found >= least * (1 - 1e-12) && found <= least * (1 + 1e-5));
    bench_free(&b);
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(sizes_of_shapes),
                                     cmocka_unit_test(ranks_are_row_major),
                                     cmocka_unit_test(coordinates_and_neighbours),
                                     cmocka_unit_test(a_port_means_the_same_at_every_node),
                                     cmocka_unit_test(bad_names),
                                     cmocka_unit_test(narrowest_cut)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
