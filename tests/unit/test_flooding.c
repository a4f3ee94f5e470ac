/* Discovery on simulated wires, with machines that start late, pause and restart. An argument sets
 * how many seeds to try. */
#include "support/wires.h"

static int seeds = 6;

TEST(shapes_get_the_same_ranks_however_it_goes) {
  static const char *const shapes[] = {"ring:2", "ring:4", "line:5", "torus:3x3", "mesh:2x3"};
  for (size_t i = 0; i < COUNT_OF(shapes); i++) {
    struct outcome first;
    for (int seed = 0; seed < seeds; seed++) {
      struct world w;
      create_shape(&w, shapes[i], seed);
      make_rough(&w);
      if (seed % 2)
        add_lan(&w, LAN, 80000);
      if (seed % 3)
        plug(&w, 0, NOWHERE);
      struct outcome o = finish(&w);
      first = seed == 0 ? o : first;
      assert_string_equal(o.shape, shapes[i]);
      assert_int_equal(o.lan_links, 0);
      assert_memory_equal(o.ranks, first.ranks, sizeof o.ranks);
    }
  }
}

TEST(any_graph_is_found_and_the_lan_joins_just_its_components) {
  for (int seed = 0; seed < 3 * seeds; seed++) {
    struct world w;
    int count = 2 + seed % 7, components = 1;
    create(&w, count, seed);
    make_rough(&w);
    for (int host = 1, start = 0; host < count; host++) {
      int cables = (int)random_below(&w.random, 4);
      components += cables == 0;
      start = cables == 0 ? host : start;
      while (cables-- > 0)
        add_cable(&w, host, start + (int)random_below(&w.random, host - start));
    }
    add_lan(&w, LAN, 8000);
    struct outcome o = finish(&w);
    assert_int_equal(o.lan_links == 0, components == 1);
    assert_int_equal(*o.remark == '\0', components == 1);
    assert_true(components > 3 || o.lan_links == components * (components - 1) / 2);
  }
}

TEST(a_cable_that_is_not_there_is_noticed) {
  struct world w;
  create_shape(&w, "ring:4", 0);
  assert_int_equal(run(&w, 1), 4);
  w.hosts[0].wire[0] = w.hosts[0].wire[1];
  assert_int_equal(outcome_of(&w).false_cables, 1);
  destroy(&w);
}

TEST(the_faster_network_is_taken) {
  struct world w;
  create(&w, 3, 0);
  add_lan(&w, LAN, 8000);
  add_lan(&w, LAN + 1, 80000);
  struct outcome o = finish(&w);
  assert_non_null(strstr(o.remark, "'s p1"));
  assert_null(strstr(o.remark, "'s p0"));
}

/* Each port states 8 Gbit/s. */
static double rate_of_paired_ports(uint32_t near_pcie_megabits, uint32_t far_pcie_megabits) {
  struct world w;
  create(&w, 2, 0);
  for (int port = 0; port < 4; port++) {
    struct port_record *p = plug(&w, port % 2, 0);
    p->bits_per_second = 8000000000;
    p->pcie_megabits = port % 2 ? far_pcie_megabits : near_pcie_megabits;
    p->pcie_link = p->pcie_megabits ? 1 + port : 0;
  }
  for (int host = 0; host < 2; host++)
    plug(&w, host, 1)->traits = PORT_IS_VLAN;
  plug(&w, 0, 2);
  plug(&w, 0, 2);
  w.wires = 2; /* the cables to find */
  return finish(&w).cables_rate;
}

TEST(twin_ports_pair_off_and_a_vlan_is_no_second_cable) {
  assert_true(rate_of_paired_ports(4400, 4400) == 1e9);
  assert_true(rate_of_paired_ports(0, 4400) == 1e9);
  assert_true(rate_of_paired_ports(14000, 14000) == 2e9); /* real ports, on a switch */
  assert_true(rate_of_paired_ports(0, 0) == 2e9);
}

static void make_clones(struct world *w) {
  for (struct host *h = w->hosts; h < w->hosts + w->count; h++) {
    snprintf(h->self.host, HOST_NAME_SIZE, "clone");
    for (int port = 0; port < h->self.port_count; port++)
      h->self.ports[port].address[14] = 0;
  }
}

/* Each has its p0 cabled to the next one's p1. */
static void create_clones(struct world *w, int count, bool is_ring, uint64_t seed) {
  create(w, count, seed);
  w->wires = is_ring ? count : count - 1;
  for (int host = 0; host < count; host++) {
    plug(w, host, host);
    plug(w, host, host > 0 || is_ring ? (host + count - 1) % count : NOWHERE);
  }
  make_clones(w);
}

TEST(clones_hold_an_election_only_if_they_must) {
  bool has_won[4] = {false};
  struct outcome first_line;
  for (int seed = 0; seed < 24; seed++) {
    struct world w;
    create_clones(&w, 4, true, seed);
    struct outcome ring = finish(&w);
    assert_string_equal(ring.shape, "ring:4");
    for (int host = 0; host < 4; host++)
      has_won[host] |= ring.ranks[host] == 0;
    create_clones(&w, 4, false, seed);
    struct outcome line = finish(&w);
    first_line = seed == 0 ? line : first_line;
    assert_memory_equal(line.ranks, first_line.ranks, sizeof line.ranks);
  }
  assert_null(memchr(has_won, false, sizeof has_won));
}

TEST(the_launchers_machine_is_first_and_the_shape_is_kept) {
  static const char *const shapes[] = {"ring:5", "line:4", "torus:3x4", "mesh:2x3"};
  for (size_t i = 0; i < COUNT_OF(shapes); i++)
    for (int launcher = 0; launcher < 4; launcher++) {
      struct outcome first;
      for (int seed = 0; seed < 2; seed++) {
        struct world w;
        create_shape(&w, shapes[i], seed);
        w.hosts[launcher].self.has_launcher = true;
        struct outcome o = finish(&w);
        first = seed == 0 ? o : first;
        assert_string_equal(o.shape, shapes[i]);
        assert_int_equal(o.ranks[launcher], 0);
        assert_memory_equal(o.ranks, first.ranks, sizeof o.ranks);
      }
    }
}

TEST(a_launcher_spares_clones_their_election) {
  struct outcome first;
  for (int seed = 0; seed < 2 * seeds; seed++) {
    struct world w;
    create_clones(&w, 4, true, seed);
    w.hosts[2].self.has_launcher = true;
    struct outcome o = finish(&w);
    first = seed == 0 ? o : first;
    assert_int_equal(o.ranks[2], 0);
    assert_memory_equal(o.ranks, first.ranks, sizeof o.ranks);
  }
}

static void create_uneven_clones(struct world *w, uint64_t seed) {
  create_clones(w, 4, true, seed);
  w->hosts[0].self.ports[0].bits_per_second /= 2;
}

/* Two rings through the same machines. Every p0 leads to a p1 and every p2 to a p3, yet the graph
 * does not look the same from all. */
static void create_irregular_clones(struct world *w, uint64_t seed) {
  static const int next[][5] = {{1, 2, 3, 4, 0}, {2, 0, 4, 1, 3}};
  create(w, 5, seed);
  for (int round = 0; round < 2; round++, w->wires += 5) {
    for (int host = 0; host < 5; host++)
      plug(w, host, w->wires + host);
    for (int host = 0; host < 5; host++)
      plug(w, next[round][host], w->wires + host);
  }
  make_clones(w);
}

static void create_namesakes_on_a_lan(struct world *w, uint64_t seed) {
  create(w, 6, seed);
  add_cable(w, 0, 1);
  add_cable(w, 2, 3);
  add_lan(w, LAN, 8000);
  for (int host = 0; host < 6; host++)
    snprintf(w->hosts[host].self.host, HOST_NAME_SIZE, "namesake");
}

/* The kernel numbers ports in the order in which it finds them. */
static void create_ports_in_any_order(struct world *w, uint64_t seed) {
  create_shape(w, "parallel:2:line:2", seed);
  for (struct host *h = w->hosts; h < w->hosts + 2; h++)
    for (int port = 0; port < 2; port++) {
      int name = (int)(port + seed) % 2;
      h->self.ports[port].name[1] = (char)('0' + name);
      h->self.ports[port].address[15] = name;
      h->self.ports[port].bits_per_second <<= name;
    }
}

/* Another graph would give other plans, and so other bits. */
TEST(chance_never_changes_the_graph) {
  void (*const creators[])(struct world *,
                           uint64_t) = {create_uneven_clones, create_irregular_clones,
                                        create_namesakes_on_a_lan, create_ports_in_any_order};
  for (size_t i = 0; i < COUNT_OF(creators); i++) {
    uint64_t first = 0;
    for (int seed = 0; seed < 2 * seeds; seed++) {
      struct world w;
      creators[i](&w, seed);
      uint64_t own = finish(&w).digest;
      first = seed == 0 ? own : first;
      require(own == first, "cabling %zu gives another graph with seed %d", i, seed);
    }
  }
}

TEST(a_machine_may_restart_or_pause) {
  for (int seed = 0; seed < 3 * seeds; seed++) {
    struct world w;
    create_shape(&w, "ring:5", seed);
    w.loss = 0.1;
    if (seed % 2)
      add_lan(&w, LAN, 8000);
    w.hosts[3].starts_at = 1;
    double when = 0.5 + 0.55 * random_unit(&w.random);
    if (seed % 3) {
      w.hosts[1].restarts_at = when;
    } else {
      w.hosts[1].paused_from = when;
      w.hosts[1].paused_until = when + 4 * random_unit(&w.random);
    }
    finish(&w);
  }
}

TEST(two_clusters_on_one_lan_never_mix) {
  for (int seed = 0; seed < seeds; seed++) {
    struct world w;
    create(&w, 6, seed);
    make_rough(&w);
    add_lan(&w, LAN, 8000);
    for (int host = 0; host < 6; host++) {
      w.hosts[host].secret = host % 2;
      w.hosts[host].self.job_size = 3;
    }
    assert_int_equal(run(&w, 30), 6);
    for (int host = 0; host < 6; host++) {
      struct machine_map r = machine_map_of(&w, host);
      assert_int_equal(w.hosts[host].flooding.records.count, 3);
      for (int i = 0; i < 3; i++)
        assert_int_equal(r.machines[i]->ports[0].address[14] % 2, host % 2);
    }
    destroy(&w);
  }
}

TEST(with_machines_missing_it_says_who_was_found) {
  struct world w;
  create_shape(&w, "ring:5", 0);
  w.hosts[3].starts_at = INFINITY;
  w.hosts[4].secret = 1;
  plug(&w, 1, NOWHERE)->state = PORT_NO_CARRIER;
  plug(&w, 1, NOWHERE)->state = PORT_NO_IPV6;
  assert_int_equal(run(&w, 5), 0);
  for (int host = 0; host < 3; host++) {
    struct machine_map r = machine_map_of(&w, host);
    assert_string_equal(
        describe_shortfall(&r).text,
        "2 ranks have not come, or are behind one that has not. Discovery found 3 of "
        "5 ranks, on n5, n11 and n17. If all have started, see these ports: n11's p3 has IPv6 "
        "switched off; n5's p1 hears only machines with another secret or "
        "RONDO_JOB; n17's p1 has a carrier, but nobody answers there; n11's p2 has "
        "no carrier. To mend that, give each cable's ports lasting IPv6 link-local addresses, as "
        "rondo setup -n 5 does");
  }
  destroy(&w);
}

static void assert_shortfall_begins(struct world *w, const char *words) {
  struct machine_map r = machine_map_of(w, 0);
  assert_memory_equal(describe_shortfall(&r).text, words, strlen(words));
}

TEST(it_waits_half_an_hour_for_a_rank_and_can_name_it) {
  struct world w;
  create_shape(&w, "line:4", 0);
  for (int host = 0; host < 4; host++)
    w.hosts[host].self.ranks[0] = (int16_t)(3 - host);
  w.hosts[2].starts_at = 60;
  w.hosts[3].starts_at = 1800;
  assert_int_equal(run(&w, 50), 0);
  assert_shortfall_begins(&w, "ranks 0 and 1 have not come, or are behind one that has not. ");
  assert_int_equal(run(&w, 1700), 0);
  assert_shortfall_begins(&w, "rank 0 has not come. Discovery found 3 of 4 ranks");
  assert_int_equal(run(&w, 1810), 4);
  destroy(&w);
}

static void assert_all_refuse(struct world *w, rondo_status status, const char *words) {
  assert_int_equal(run(w, 5), w->count);
  for (int host = 0; host < w->count; host++) {
    struct machine_map r = machine_map_of(w, host);
    rondo_topology *t = NULL;
    assert_fails(cabling_make(&r, 0, &t, &(int){0}), status, words);
  }
  destroy(w);
}

TEST(what_does_not_add_up_is_refused_by_all) {
  struct world w;
  create_shape(&w, "ring:4", 0);
  w.hosts[2].self.job_size = 9;
  assert_all_refuse(&w, RONDO_MISMATCH, "n17 expects 9");
  create_shape(&w, "ring:4", 0);
  w.hosts[2].self.ranks[w.hosts[2].self.rank_count++] = UNNUMBERED;
  assert_all_refuse(&w, RONDO_MISMATCH, "5 were started");
  create_shape(&w, "ring:4", 0);
  w.hosts[2].self.ranks[0] = 1;
  assert_all_refuse(&w, RONDO_MISMATCH, "for all or for none");
  create_shape(&w, "ring:2", 0);
  make_clones(&w);
  assert_all_refuse(&w, RONDO_INVALID, "the same link-local address");
}

TEST(broken_records_are_not_taken) {
  struct record record = {.port_count = 1, .rank_count = 1}, copy;
  uint8_t bytes[sizeof record];
  size_t length = record_pack(&record, bytes);
  assert_true(record_unpack(bytes, length, &copy));
  assert_memory_equal(&record, &copy, sizeof record);
  for (size_t shorter = 0; shorter < length; shorter++)
    assert_false(record_unpack(bytes, shorter, &copy));
  memset(record.ports[0].name, 'p', PORT_NAME_SIZE);
  assert_false(record_unpack(bytes, record_pack(&record, bytes), &copy));
}

TEST(many_machines) {
  struct world w;
  create_shape(&w, seeds > 100 ? "torus:16x16" : "torus:5x5", 0);
  w.loss = 0.05;
  finish(&w);
}

int main(int argc, char **argv) {
  if (argc > 1)
    seeds = (int)strtol(argv[1], NULL, 10);
  if (sodium_init() < 0)
    return 1;
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(shapes_get_the_same_ranks_however_it_goes),
      cmocka_unit_test(any_graph_is_found_and_the_lan_joins_just_its_components),
      cmocka_unit_test(a_cable_that_is_not_there_is_noticed),
      cmocka_unit_test(the_faster_network_is_taken),
      cmocka_unit_test(twin_ports_pair_off_and_a_vlan_is_no_second_cable),
      cmocka_unit_test(clones_hold_an_election_only_if_they_must),
      cmocka_unit_test(the_launchers_machine_is_first_and_the_shape_is_kept),
      cmocka_unit_test(a_launcher_spares_clones_their_election),
      cmocka_unit_test(chance_never_changes_the_graph),
      cmocka_unit_test(a_machine_may_restart_or_pause),
      cmocka_unit_test(two_clusters_on_one_lan_never_mix),
      cmocka_unit_test(with_machines_missing_it_says_who_was_found),
      cmocka_unit_test(it_waits_half_an_hour_for_a_rank_and_can_name_it),
      cmocka_unit_test(what_does_not_add_up_is_refused_by_all),
      cmocka_unit_test(broken_records_are_not_taken),
      cmocka_unit_test(many_machines)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
