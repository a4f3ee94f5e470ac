/* The built-in ring algorithms, against figures from a separate simulator of the same rules. */
#include "support/test.h"

#include "base/util.h"
#include "study/ring/segments.h"
#include "study/ring/shapes.h"

#include <rondo/election.h>

#include <math.h>

static const struct reference {
  const char *name;
  double mean; /* divided by n log n, at n = 1024 */
  uint64_t worst_of_5, worst_of_7;
} references[] = {{"le-lann", 102.4, 25, 49},
                  {"chang-roberts", 0.750, 15, 28},
                  {"peterson-basic", 1.299, 21, 32},
                  {"peterson", 0.970, 20, 28},
                  {"dkr-basic", 1.368, 25, 35},
                  {"dkr", 1.066, 17, 26},
                  {"higham-przytycka", 0.990, 18, 26},
                  {"late-promotion", 0.932, 18, 26},
                  {"hirschberg-sinclair", 3.151, 55, 78},
                  {"franklin", 1.467, 30, 42},
                  {"alternating-probes", 1.698, 32, 43},
                  {"ghs", 2.014, 49, 70},
                  {"korach-rotem-santoro", 0.586, 15, 28},
                  {"bodlaender-van-leeuwen", 0.674, 17, 27},
                  {"santoro-korach-rotem", 1.439, 24, 54},
                  {"van-leeuwen-tan", 0.842, 20, 28},
                  {"itai-rodeh", 0.878, 0, 0},
                  {"attrition", 2.443, 0, 0}};
static const char *const schedules[] = {"unit", "random", "newest", "smallest", "blocks"};

static rondo_election election_of(const char *name, size_t nodes) {
  rondo_election election = {.size = sizeof election, .nodes = nodes, .seed = 1};
  assert_ok(rondo_protocol_find(name, &election.protocol));
  return election;
}

static rondo_outcome solved(const rondo_election *election) {
  rondo_outcome outcome = {.size = sizeof outcome};
  assert_ok(rondo_elect(election, &outcome));
  require(!outcome.verdict, "%s, %zu nodes, seed %d: %s", election->protocol->name, outcome.nodes,
          (int)election->seed, outcome.fault);
  return outcome;
}

static rondo_summary sampled(const rondo_election *election, uint64_t runs) {
  rondo_summary summary = {.size = sizeof summary};
  assert_ok(rondo_elect_many(election, runs, &summary));
  assert_int_equal(summary.faults, 0);
  return summary;
}

static uint64_t worst_of(const rondo_election *election, unsigned every, uint64_t *total) {
  rondo_outcome worst = {.size = sizeof worst};
  rondo_search search = {.size = sizeof search, .worst = &worst};
  assert_ok(rondo_elect_search(election, every, &search, NULL));
  require(!worst.verdict, "%s, %zu nodes: %s", election->protocol->name, worst.nodes, worst.fault);
  if (total)
    *total = search.total_messages;
  return worst.messages;
}

TEST(worst_cases_match_the_reference) {
  for (const struct reference *r = references; r->worst_of_5; r++) {
    rondo_election five = election_of(r->name, 5), seven = election_of(r->name, 7);
    assert_int_equal(worst_of(&five, RONDO_EVERY_RING, NULL), r->worst_of_5);
    assert_int_equal(worst_of(&seven, RONDO_EVERY_RING, NULL), r->worst_of_7);
  }
}

TEST(means_match_the_reference) {
  for (size_t i = 0; i < COUNT_OF(references); i++) {
    rondo_election election = election_of(references[i].name, 1024);
    /* Le Lann's count never varies, and Itai and Rodeh's varies the most. */
    uint64_t runs = i == 0 ? 1 : strcmp(references[i].name, "itai-rodeh") ? 150 : 1500;
    double mean = sampled(&election, runs).mean_messages / 10240;
    require(fabs(mean / references[i].mean - 1) < 0.02, "%s: %f", references[i].name, mean);
  }
}

TEST(chang_roberts_averages_n_times_the_harmonic_number) {
  /* Over (n - 1)! rings that is n! H(n), a Stirling number. */
  static const uint64_t totals[] = {1, 3, 11, 50, 274, 1764, 13068, 109584};
  for (size_t n = 1; n <= COUNT_OF(totals); n++) {
    rondo_election election = election_of("chang-roberts", n);
    uint64_t total;
    worst_of(&election, RONDO_EVERY_RING, &total);
    assert_int_equal(total, totals[n - 1]);
  }
}

TEST(every_order_on_every_small_ring_is_correct) {
  const rondo_protocol *protocol;
  for (size_t i = 0; (protocol = rondo_protocol_at(i)); i++)
    for (size_t n = MAX(1, protocol->least_nodes); n <= 4; n++) {
      rondo_election election = election_of(protocol->name, n);
      worst_of(&election, RONDO_EVERY_RING | RONDO_EVERY_ORDER, NULL);
    }
}

/* `solved` covers the proved bounds, since breaking one is a fault. */
TEST(any_ring_schedule_starters_and_goal) {
  static const char *const rings[] = {"random",    "ascending", "descending", "bit-reversed",
                                      "fibonacci", "random",    "random"};
  struct random random = {7};
  for (const struct reference *r = references; r->worst_of_5; r++)
    for (uint64_t trial = 0; trial < 210; trial++) {
      rondo_election election = election_of(r->name, 3 + random_below(&random, 70));
      size_t starters[] = {random_below(&random, election.nodes),
                           random_below(&random, election.nodes)};
      election.seed = trial;
      election.ring = rings[trial % COUNT_OF(rings)];
      election.schedule = schedules[trial % COUNT_OF(schedules)];
      election.starter_count = trial % 3;
      election.starters = election.starter_count ? starters : NULL;
      election.goal = 1 << random_below(&random, 6) >> 1;
      rondo_outcome outcome = solved(&election);
      assert_in_range(outcome.announcement, 0, 2 * election.nodes);
      if (election.protocol->solves & RONDO_GOAL_B)
        assert_int_equal(outcome.leader, election.nodes);
    }
}

TEST(announcements_add_at_most_2n_messages_and_time) {
  for (const struct reference *r = references; r->worst_of_5; r++) {
    rondo_election election = election_of(r->name, 40);
    rondo_outcome plain = solved(&election);
    for (election.goal = RONDO_GOAL_A; election.goal <= RONDO_GOAL_E; election.goal *= 2) {
      rondo_outcome converted = solved(&election);
      assert_int_equal(converted.messages, plain.messages);
      assert_int_equal(converted.bits, plain.bits);
      assert_int_equal(converted.announcement == 0, !!(election.protocol->solves & election.goal));
      assert_in_range(converted.time, plain.time, plain.time + 80);
    }
  }
}

TEST(unidirectional_outcomes_ignore_the_schedule) {
  for (size_t i = 0; i < COUNT_OF(references); i++) {
    rondo_election election = election_of(references[i].name, 150);
    rondo_outcome unit = solved(&election);
    for (size_t s = 1; !election.protocol->bidirectional && s < COUNT_OF(schedules); s++) {
      election.schedule = schedules[s];
      rondo_outcome other = solved(&election);
      assert_true(other.messages == unit.messages && other.bits == unit.bits &&
                  other.time == unit.time && other.elected == unit.elected);
    }
  }
}

TEST(b_and_d_take_time_n_and_no_more_messages) {
  for (const struct reference *r = references; strcmp(r->name, "hirschberg-sinclair") != 0; r++)
    for (size_t n = 1; n <= 60; n += 1 + n / 4) {
      rondo_election election = election_of(r->name, n);
      uint64_t plain = solved(&election).messages;
      election.time_n = true;
      for (election.goal = RONDO_GOAL_B; election.goal <= RONDO_GOAL_D; election.goal *= 4) {
        rondo_outcome outcome = solved(&election);
        assert_int_equal(outcome.time, n);
        assert_in_range(outcome.messages, n, plain);
        if (n <= 6)
          worst_of(&election, RONDO_EVERY_RING, NULL);
      }
    }
}

static void assert_ring(const char *shape, size_t nodes, const uint64_t *wanted) {
  SCOPED_POOL(pool);
  uint64_t *ids;
  assert_ok(ring_shape_build(&pool, shape, NULL, &nodes, &ids));
  assert_memory_equal(ids, wanted, nodes * sizeof *ids);
}

TEST(named_rings) {
  assert_ring("pieces:3x5", 0, (uint64_t[]){12, 9, 6, 3, 15, 11, 8, 5, 2, 14, 10, 7, 4, 1, 13});
  assert_ring("composed:3,1,2/2,1", 6, (uint64_t[]){6, 2, 4, 5, 1, 3});
  assert_ring("bit-reversed", 8, (uint64_t[]){1, 5, 3, 7, 2, 6, 4, 8});
  assert_ring("bit-reversed", 5, (uint64_t[]){1, 5, 3, 2, 4});
  for (size_t n = 1; n < 150; n++) {
    rondo_election election = election_of("peterson", n);
    election.ring = "fibonacci";
    assert_int_equal(solved(&election).messages, election.protocol->bound(n));
  }
}

TEST(the_exact_bounds_are_attained) {
  for (size_t n = 3; n <= 1025; n += 1 + n / 2) {
    rondo_election election = election_of("alternating-probes", n);
    election.ring = "alternating";
    assert_int_equal(solved(&election).messages, election.protocol->bound(n));
    assert_true(election.protocol->bound(n) < 3 * (double)n * log2((double)n));
  }
  for (const struct reference *r = references; r->worst_of_5; r++) {
    if (strcmp(r->name, "alternating-probes") != 0 && strcmp(r->name, "van-leeuwen-tan") != 0)
      continue;
    assert_int_equal(election_of(r->name, 5).protocol->bound(5), r->worst_of_5);
    assert_int_equal(election_of(r->name, 7).protocol->bound(7), r->worst_of_7);
  }
  assert_int_equal(election_of("alternating-probes", 1025).protocol->bound(1025), 28363);

  char leftwards[233 + 1] = "";
  rondo_election election = election_of("van-leeuwen-tan", 233);
  election.ring = "fibonacci";
  election.coins = memset(leftwards, '0', 233);
  assert_int_equal(solved(&election).messages, election.protocol->bound(233));
}

TEST(nested_segments_stop_where_they_would_not_fit) {
  assert_int_equal(segment_length(1024, 5), 10);
  assert_int_equal(segment_levels(1024), 5);
}

TEST(the_error_rate_is_as_predicted) {
  static const char *const names[] = {"attrition", "pure-attrition", "itai-rodeh", "parity",
                                      "attrition-from-or"};
  for (size_t i = 0; i < COUNT_OF(names); i++) {
    rondo_election election = election_of(names[i], 32);
    election.epsilon = 0.1;
    election.schedule = schedules[i];
    double predicted = election.protocol->deadlock_chance(32, 0.1);
    if (i < 4)
      assert_true(fabs(predicted - pow(1 - log(10) / 32, 32)) < 1e-12);
    double observed = (double)sampled(&election, 4000).deadlocks / 4000;
    require(fabs(observed - predicted) < 3 * sqrt(predicted / 4000), "%s: %f", names[i], observed);
  }
}

TEST(attrition_costs_by_its_contenders) {
  rondo_election election = election_of("pure-attrition", 256);
  election.contenders = 1;
  assert_int_equal(solved(&election).messages, 1);
  election.contenders = 64;
  rondo_summary summary = sampled(&election, 200);
  assert_true(fabs(summary.mean_messages / (2.41 * 256 * 6) - 1) < 0.1);
  assert_true(summary.mean_bits == summary.mean_messages);

  election = election_of("solitude", 9);
  for (election.contenders = 1; election.contenders <= 9; election.contenders++)
    assert_int_equal(solved(&election).answer, election.contenders == 1);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(worst_cases_match_the_reference),
      cmocka_unit_test(means_match_the_reference),
      cmocka_unit_test(chang_roberts_averages_n_times_the_harmonic_number),
      cmocka_unit_test(every_order_on_every_small_ring_is_correct),
      cmocka_unit_test(any_ring_schedule_starters_and_goal),
      cmocka_unit_test(announcements_add_at_most_2n_messages_and_time),
      cmocka_unit_test(unidirectional_outcomes_ignore_the_schedule),
      cmocka_unit_test(b_and_d_take_time_n_and_no_more_messages),
      cmocka_unit_test(named_rings),
      cmocka_unit_test(the_exact_bounds_are_attained),
      cmocka_unit_test(nested_segments_stop_where_they_would_not_fit),
      cmocka_unit_test(the_error_rate_is_as_predicted),
      cmocka_unit_test(attrition_costs_by_its_contenders)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
