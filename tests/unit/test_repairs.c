/* The doctor's fixes, on records as flooding would leave them. */
#include "support/test.h"

#include "base/random.h"
#include "base/util.h"
#include "protocol/discovery/repairs.h"
#include "protocol/discovery/replug.h"
#include "topology/topology.h"

/* Each host has one port more than it needs. */
enum { HOSTS = 9, PORTS = 5, EMPTY = -1 };

struct site {
  struct pool pool;
  rondo_topology *wanted;
  int cable_in[HOSTS][PORTS];
  struct record records[HOSTS];
};

static struct site *cable_up(const char *shape) {
  struct site *s = calloc(1, sizeof *s);
  require(s, "out of memory");
  assert_ok(rondo_topology_parse(shape, &s->wanted));
  memset(s->cable_in, EMPTY, sizeof s->cable_in);
  for (int arc = 0; arc < 2 * s->wanted->cables; arc++)
    s->cable_in[arc_tail(s->wanted, arc)][arc_port(s->wanted, arc)] = arc_cable(arc);
  return s;
}

static void dismantle(struct site *s) {
  rondo_topology_free(s->wanted);
  pool_free(&s->pool);
  free(s);
}

static int *plug_at(struct site *s, struct port_ref p) { return &s->cable_in[p.machine][p.port]; }

static void swap_plugs(struct site *s, struct port_ref a, struct port_ref b) {
  int cable = *plug_at(s, a);
  *plug_at(s, a) = *plug_at(s, b);
  *plug_at(s, b) = cable;
}

static struct port_ref port_for(const struct site *s, int arc) {
  return (struct port_ref){arc_tail(s->wanted, arc), arc_port(s->wanted, arc)};
}

static bool works(struct site *s, int cable) {
  int near = *plug_at(s, port_for(s, 2 * cable));
  return near != EMPTY && near == *plug_at(s, port_for(s, 2 * cable + 1));
}

static uint64_t segment_of(const struct site *s, int cable) {
  uint64_t sum = 0;
  for (int host = 0; host < s->wanted->nodes && cable != EMPTY; host++)
    for (int port = 0; port < PORTS; port++)
      sum += s->cable_in[host][port] == cable ? port_token(host, port) : 0;
  return sum;
}

/* A last port is on a LAN, so that all hosts hear each other. */
static void write_records(struct site *s) {
  uint64_t lan = 0;
  for (int host = 0; host < s->wanted->nodes; host++)
    lan += port_token(host, PORTS);
  for (int host = 0; host < s->wanted->nodes; host++) {
    struct record *r = &s->records[host];
    *r = (struct record){host,
                         .job_size = s->wanted->nodes,
                         .udp_port = 700,
                         .port_count = PORTS + 1,
                         .rank_count = 1,
                         .ranks = {(int16_t)host}};
    snprintf(r->host, sizeof r->host, "n%d", host);
    r->ports[PORTS] =
        (struct port_record){"lan", .segment = lan, .state = PORT_READY, .traits = PORT_HAS_ROUTER};
    for (int port = 0; port < PORTS; port++) {
      int cable = s->cable_in[host][port];
      r->ports[port] = (struct port_record){.name = {'p', (char)('0' + port)},
                                            .segment = segment_of(s, cable),
                                            .state = cable == EMPTY ? PORT_NO_CARRIER : PORT_READY};
    }
    for (int port = 0; port < topology_degree(s->wanted, host); port++) {
      int arc = port_arc(s->wanted, host, port);
      r->findings[r->finding_count++] = (struct cable_finding){
          .port = {'p', (char)('0' + port)},
          .arc = arc,
          .health = works(s, arc_cable(arc)) ? RONDO_CABLE_OK : RONDO_CABLE_DOWN};
    }
  }
}

static struct machine_map machine_map_of(struct site *s, int hosts) {
  struct machine_map map;
  assert_ok(machine_map_make(&s->pool, s->records, hosts, 0, &map));
  return map;
}

static void assert_advice(struct site *s, int hosts, rondo_diagnosis expected, const char *text) {
  struct machine_map map = machine_map_of(s, hosts);
  advice_list list;
  rondo_diagnosis verdict;
  assert_ok(repairs_list(&s->pool, &map, s->wanted, false, &list, &verdict));
  const char *all = "";
  for (const rondo_advice *a = list.items; a < list.items + list.count; a++)
    all = pool_printf(&s->pool, "%s%s; %s\n", all, a->problem, a->fix ? a->fix : "");
  assert_string_equal(all, text);
  assert_int_equal(verdict, expected);
  dismantle(s);
}

static struct site *line_with_swap(struct port_ref a, struct port_ref b) {
  struct site *s = cable_up("line:3");
  swap_plugs(s, a, b);
  write_records(s);
  return s;
}

TEST(each_kind_of_move_is_put_in_words) {
  struct port_ref n0p0 = {0, 0}, n1p0 = {1, 0}, n1p1 = {1, 1}, n1p3 = {1, 3}, n2p3 = {2, 3};
  assert_advice(line_with_swap(n0p0, n0p0), 3, RONDO_CLUSTER_HEALTHY, "");
  assert_advice(line_with_swap(n1p0, n1p1), 3, RONDO_CLUSTER_FAULTY,
                "cable 0, from n0's p0 to n1's p0, is miswired: the first leads to n1's p1, and "
                "the second leads to n2's p0; on n1, swap the cables in p0 and p1\n");
  assert_advice(line_with_swap(n1p0, n1p3), 3, RONDO_CLUSTER_FAULTY,
                "cable 0, from n0's p0 to n1's p0, is miswired: the first leads to n1's p3, and "
                "the second has no carrier; on n1, move the cable from p3 to p0\n");
  assert_advice(line_with_swap(n0p0, n2p3), 3, RONDO_CLUSTER_FAULTY,
                "cable 0, from n0's p0 to n1's p0, is miswired: the first has no carrier, and the "
                "second leads to n2's p3; move the plug in n2's p3 to n0's p0\n");
}

TEST(other_faults_have_their_fixes) {
  struct site *s = cable_up("line:3");
  *plug_at(s, port_for(s, 0)) = *plug_at(s, port_for(s, 1)) = EMPTY;
  write_records(s);
  s->records[2].findings[0].health = RONDO_CABLE_SLOW;
  s->records[2].findings[0].bits_per_second = 8000;
  assert_advice(
      s, 3, RONDO_CLUSTER_FAULTY,
      "cable 0, from n0's p0 to n1's p0, has no carrier; plug a cable into n0's p0 and n1's p0, or "
      "replace the one that is there\ncable 1, from n1's p1 to n2's p0, carries only 8 kbit/s; "
      "run rondo calibrate, which tells a slow cable from a machine's limit or a busy core; if it "
      "is the cable, plug it in again or replace it, and see what speed ethtool shows at both "
      "ends\n");

  s = cable_up("line:3");
  write_records(s);
  s->records[0].findings[0].health = s->records[2].findings[0].health = RONDO_CABLE_DOWN;
  s->records[0].findings[0].drops_large_frames = true;
  assert_advice(
      s, 3, RONDO_CLUSTER_FAULTY,
      "cable 0, from n0's p0 to n1's p0, drops frames that its ports' MTU allows; lower "
      "the MTU at both ends, as with: ip link set p0 mtu 1500\ncable 1, from n1's p1 to "
      "n2's p0, is plugged in right, but does not connect; open the firewalls on the cables to UDP "
      "port 700 and TCP ports 700 to 702, as rondo setup -n 3 does; and see the routes\n");

  s = cable_up("line:3");
  write_records(s);
  assert_advice(
      s, 2, RONDO_CLUSTER_UNKNOWN,
      "nothing was heard from rank 2; start the doctor there with the same secret, and let "
      "UDP in on its ports\n");
}

static int count_broken(struct site *s) {
  int broken = 0;
  for (int cable = 0; cable < s->wanted->cables; cable++)
    broken += !works(s, cable);
  return broken;
}

/* Makes the moves that are advised, and returns them. */
static move_list mend(struct site *s) {
  write_records(s);
  struct machine_map map = machine_map_of(s, s->wanted->nodes);
  struct wanted_cable cables[HOSTS * PORTS];
  for (int cable = 0; cable < s->wanted->cables; cable++)
    cables[cable] = (struct wanted_cable){{port_for(s, 2 * cable), port_for(s, 2 * cable + 1)},
                                          .is_working = works(s, cable)};
  move_list moves;
  assert_ok(replug(&s->pool, &map, cables, s->wanted->cables, &moves));
  for (const struct plug_move *m = moves.items; m < moves.items + moves.count; m++) {
    assert_int_equal(m->is_swap, *plug_at(s, m->to) != EMPTY);
    swap_plugs(s, m->from, m->to);
  }
  return moves;
}

TEST(the_moves_mend_any_tangle) {
  int tangled = 0;
  for (uint64_t seed = 0; seed < 600; seed++) {
    struct random random = {seed};
    struct site *s = cable_up(seed % 3 ? "torus:3x3" : "ring:4");
    bool stays_on_machines = seed % 2;
    size_t swaps = 1 + random_below(&random, 30);
    for (size_t i = 0; i < swaps; i++) {
      struct port_ref ends[2];
      for (int end = 0; end < 2; end++)
        ends[end] = (struct port_ref){(int)random_below(&random, s->wanted->nodes),
                                      (int)random_below(&random, PORTS)};
      ends[1].machine = stays_on_machines ? ends[0].machine : ends[1].machine;
      swap_plugs(s, ends[0], ends[1]);
    }
    tangled += count_broken(s) > 0;
    move_list moves = mend(s);
    require(count_broken(s) == 0, "seed %d leaves %d cables wrong", (int)seed, count_broken(s));
    for (size_t i = 0; stays_on_machines && i < moves.count; i++)
      assert_int_equal(moves.items[i].from.machine, moves.items[i].to.machine);
    assert_true(!stays_on_machines || moves.count <= swaps);
    dismantle(s);
  }
  assert_true(tangled > 500);
}

int main(void) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(each_kind_of_move_is_put_in_words),
                                     cmocka_unit_test(other_faults_have_their_fixes),
                                     cmocka_unit_test(the_moves_mend_any_tangle)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
