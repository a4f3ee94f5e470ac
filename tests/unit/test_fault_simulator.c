/* The control protocols in the fault simulator.
 *
 *   test_fault_simulator              a quick share of the seeds
 *   test_fault_simulator FIRST COUNT  those seeds
 *   test_fault_simulator SEED         that seed, with a trace */
#include "support/test.h"

#include "base/util.h"
#include "faults/faults.h"

#include <inttypes.h>

static uint64_t first_seed = 1, seed_count = 1000;

TEST(promises_hold) {
  struct fault_totals totals = {0};
  for (uint64_t seed = first_seed; seed < first_seed + seed_count; seed++)
    require(simulate_faults((struct fault_run){.seed = seed}, &totals) == RONDO_OK,
            "%s; replay with: test_fault_simulator %" PRIu64, rondo_last_error(), seed);
  print_message("%" PRIu64 " faults, %" PRIu64 " in a recovery; %" PRIu64 " epochs, %" PRIu64
                " inherited from an earlier ballot; %" PRIu64 " exclusions; %" PRIu64 " messages\n",
                totals.faults, totals.faults_in_recovery, totals.epochs, totals.inherited_views,
                totals.exclusions, totals.messages);
  print_message("%" PRIu64 " cables and %" PRIu64 " ranks taken back; %" PRIu64
                " deaths in mid-join; %" PRIu64 " messages untaken at a growth\n",
                totals.cables_back, totals.ranks_back, totals.deaths_in_joining,
                totals.untaken_at_growths);
  assert_true(totals.untaken_at_growths >= seed_count / 20);
  assert_true(totals.ranks_back >= seed_count / 10);
  assert_true(totals.deaths_in_joining >= seed_count / 100);
  assert_true(totals.faults_in_recovery >= seed_count / 2);
  assert_true(totals.inherited_views >= seed_count / 50);
  assert_true(totals.exclusions >= seed_count / 2);
  assert_true(totals.messages >= seed_count);
}

TEST(planted_bugs_are_found) {
  static const struct {
    enum planted_bug bug;
    const char *verdict;
  } bugs[] = {{BUG_FORGETS_ACCEPTED, "two views"},  {BUG_SMALL_QUORUM, "split brain"},
              {BUG_IGNORES_SILENCE, "stuck"},       {BUG_BIT_FLIPS, "wrong message"},
              {BUG_NEVER_RECONNECTS, "never let"},  {BUG_RESTARTS_AS_MEMBER, "earlier life"},
              {BUG_GROWS_EARLY, "lost a broadcast"}};
  for (size_t i = 0; i < COUNT_OF(bugs); i++) {
    struct fault_run run = {.bug = bugs[i].bug};
    while (simulate_faults(run, &(struct fault_totals){0}) == RONDO_OK ||
           !strstr(rondo_last_error(), bugs[i].verdict))
      require(++run.seed < 5000, "no run ended in '%s'", bugs[i].verdict);
  }
}

static char *trace_of(uint64_t seed) {
  char *text;
  size_t size;
  FILE *file = open_memstream(&text, &size);
  assert_ok(simulate_faults((struct fault_run){seed, .trace = file}, &(struct fault_totals){0}));
  fclose(file);
  return text;
}

TEST(a_seed_replays) {
  char *first = trace_of(7), *other = trace_of(8), *again = trace_of(7);
  assert_string_equal(first, again);
  assert_string_not_equal(first, other);
  free(first);
  free(other);
  free(again);
}

int main(int argc, char **argv) {
  if (argc > 1)
    first_seed = strtoull(argv[1], NULL, 10);
  if (argc > 2)
    seed_count = strtoull(argv[2], NULL, 10);
  if (argc == 2) {
    rondo_status status =
        simulate_faults((struct fault_run){first_seed, .trace = stdout}, &(struct fault_totals){0});
    puts(status == RONDO_OK ? "all promises held" : rondo_last_error());
    return status != RONDO_OK;
  }
  const struct CMUnitTest tests[] = {cmocka_unit_test(promises_hold),
                                     cmocka_unit_test(planted_bugs_are_found),
                                     cmocka_unit_test(a_seed_replays)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
