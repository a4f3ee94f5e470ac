/* Statistics over seeded runs. */
#include "base/sized.h"
#include "base/util.h"
#include "study/ring/setup.h"
#include "study/ring/shapes.h"

#include <rondo/election.h>

#include <math.h>

enum { MOST_RUNS_BY_NODES = 1 << 30 };

/* Only a quadratic algorithm gets this far within the limit above. */
#define MOST_MESSAGES_IN_ALL 0x1p37

rondo_status check_runs(uint64_t runs, size_t nodes) {
  if (runs == 0)
    return FAIL(RONDO_INVALID, "there must be at least one run");
  if (runs > MOST_RUNS_BY_NODES / nodes)
    return FAIL(RONDO_TOO_LARGE, "runs times nodes is limited to %d", MOST_RUNS_BY_NODES);
  return RONDO_OK;
}

/* A ring's name may imply its size. */
static rondo_status count_nodes(rondo_election *election) {
  if (election->nodes > 0)
    return ring_check_size(election->nodes);
  SCOPED_POOL(pool);
  struct setup setup;
  TRY(setup_prepare(&pool, election, &setup));
  election->nodes = setup.election.nodes;
  return RONDO_OK;
}

/* Welford's method. `squares` sums the squared deviations of the messages. */
static void add_success(rondo_summary *summary, double *squares, const rondo_outcome *outcome) {
  double count = (double)(summary->runs - summary->deadlocks - summary->faults);
  double deviation = (double)outcome->messages - summary->mean_messages;
  summary->mean_messages += deviation / count;
  *squares += deviation * ((double)outcome->messages - summary->mean_messages);
  summary->standard_error = count > 1 ? sqrt(*squares / (count - 1) / count) : 0;
  summary->mean_bits += ((double)outcome->bits - summary->mean_bits) / count;
  summary->mean_time += ((double)outcome->time - summary->mean_time) / count;
  summary->least_messages =
      count > 1 ? MIN(summary->least_messages, outcome->messages) : outcome->messages;
  summary->most_messages = MAX(summary->most_messages, outcome->messages);
}

static void add_failure(rondo_summary *summary, rondo_verdict verdict, uint64_t seed) {
  if (summary->deadlocks + summary->faults == 0)
    summary->first_failed_seed = seed;
  if (verdict == RONDO_DEADLOCK)
    summary->deadlocks++;
  else
    summary->faults++;
}

static void set_wilson_interval(rondo_summary *summary) {
  const double z = 1.959964;
  double runs = (double)summary->runs, failures = (double)(summary->deadlocks + summary->faults);
  double centre = failures + z * z / 2;
  double spread = z * sqrt(failures * (runs - failures) / runs + z * z / 4);
  summary->failure_low = failures > 0 ? (centre - spread) / (runs + z * z) : 0;
  summary->failure_high = fmin(1, (centre + spread) / (runs + z * z));
}

rondo_status rondo_elect_many(const rondo_election *election, uint64_t runs,
                              rondo_summary *summary) {
  rondo_election each;
  TRY(sized_read(&each, sizeof each, election, "rondo_election"));
  each.size = sizeof each;
  TRY(count_nodes(&each));
  TRY(check_runs(runs, each.nodes));
  rondo_summary ours = {.nodes = each.nodes};
  for (double squares = 0; ours.runs < runs; each.seed++) {
    rondo_outcome outcome = {.size = sizeof outcome};
    TRY(rondo_elect(&each, &outcome));
    if (ours.runs++ == 0 && (double)runs * (double)outcome.messages > MOST_MESSAGES_IN_ALL)
      return FAIL(RONDO_TOO_LARGE,
                  "the runs would take about %.2g messages, past the limit of 2^37",
                  (double)runs * (double)outcome.messages);
    if (outcome.verdict == RONDO_SOLVED)
      add_success(&ours, &squares, &outcome);
    else
      add_failure(&ours, outcome.verdict, each.seed);
  }
  set_wilson_interval(&ours);
  return sized_write(summary, &ours, sizeof ours, "rondo_summary");
}
