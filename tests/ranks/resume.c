/* resume [CALL]: makes each call that talks to other ranks, or just the one named, and after each
 * runs the manual's recovery loop into a failure. In the last loop, that is a rank's death. */
#include "support/rank.h"

#include <rondo/election.h>

#include <stdbool.h>

enum { MOST_RANKS = 8, STEPS = 12, FAILING_STEP = 10 };

static rondo_comm *comm;
static int rank, size;
static int32_t in[MOST_RANKS], out[MOST_RANKS];
static const size_t ones[MOST_RANKS] = {1, 1, 1, 1, 1, 1, 1, 1};

static int next(void) { return (rank + 1) % size; }
static int previous(void) { return (rank + size - 1) % size; }

/* Each of these returns how many of its calls count. */

static int even(void) {
  EXPECT_OK(rondo_allreduce(comm, in, out, 1, RONDO_I32, RONDO_SUM));
  EXPECT_OK(rondo_reduce_scatter(comm, in, out, 1, RONDO_I32, RONDO_SUM));
  EXPECT_OK(rondo_reduce(comm, in, out, 1, RONDO_I32, RONDO_SUM, 0));
  EXPECT_OK(rondo_allgather(comm, in, out, 1, RONDO_I32));
  EXPECT_OK(rondo_alltoall(comm, in, out, 1, RONDO_I32));
  EXPECT_OK(rondo_broadcast(comm, out, 0, RONDO_I32, 0));
  EXPECT_OK(rondo_gather(comm, in, out, 1, RONDO_I32, 0));
  EXPECT_OK(rondo_scatter(comm, in, out, 1, RONDO_I32, 0));
  EXPECT_OK(rondo_barrier(comm));
  return 9;
}

static int uneven(void) {
  EXPECT_OK(rondo_allgatherv(comm, in, out, ones, RONDO_I32));
  EXPECT_OK(rondo_reduce_scatterv(comm, in, out, ones, RONDO_I32, RONDO_AVERAGE));
  EXPECT_OK(rondo_gatherv(comm, in, out, ones, RONDO_I32, 0));
  EXPECT_OK(rondo_scatterv(comm, in, out, ones, RONDO_I32, 0));
  EXPECT_OK(rondo_alltoallv(comm, in, ones, out, ones, RONDO_I32));
  return 5;
}

static int requests(void) {
  rondo_request *started[2];
  int index;
  EXPECT_OK(rondo_ialltoallv(comm, in, ones, out, ones, RONDO_I32, &started[0]));
  EXPECT_OK(rondo_ibarrier(comm, &started[1]));
  EXPECT_OK(rondo_wait_any(started, 2, &index));
  EXPECT_OK(rondo_wait(&started[1 - index]));
  return 2;
}

static int refused(void) {
  EXPECT_ERROR(rondo_broadcast(comm, out, 1, RONDO_I32, size), RONDO_INVALID, "root");
  return 0;
}

static int elect_leader(void) {
  EXPECT_OK(rondo_elect_leader(comm, rank));
  return 1;
}

static int elect_on(void) {
  rondo_election election = {sizeof election, rondo_protocol_at(0), .nodes = size};
  EXPECT_OK(rondo_elect_on(comm, &election, &(rondo_outcome){.size = sizeof(rondo_outcome)}));
  return 0;
}

static int calibrate(void) {
  double latencies[MOST_RANKS * MOST_RANKS], bandwidths[MOST_RANKS * MOST_RANKS];
  EXPECT_OK(rondo_calibrate(comm, latencies, bandwidths));
  return 0;
}

static int trace(void) {
  EXPECT_OK(rondo_trace_start(comm));
  EXPECT_OK(rondo_barrier(comm));
  EXPECT_OK(rondo_trace_stop(comm, NULL));
  return 1;
}

static int use_group(rondo_comm *group) {
  EXPECT_OK(rondo_barrier(group));
  EXPECT_OK(rondo_elect_leader(group, 0));
  EXPECT_OK(rondo_finalize(group));
  return 0;
}

static int split(void) {
  rondo_comm *group;
  EXPECT_OK(rondo_split(comm, rank % 2, 0, &group));
  return use_group(group);
}

static int group(void) {
  rondo_comm *pair;
  if (rank != 0 && rank != 2)
    return 0;
  EXPECT_OK(rondo_group(comm, (int[]){2, 0}, 2, 0, &pair));
  return use_group(pair);
}

static int messages(void) {
  rondo_request *sending;
  EXPECT_OK(rondo_send_receive(comm, in, 4, next(), 0, out, 4, previous(), 0, NULL));
  EXPECT_OK(rondo_isend(comm, in, 4, next(), 1, &sending));
  EXPECT_OK(rondo_probe(comm, previous(), 1, NULL));
  EXPECT_OK(rondo_receive(comm, out, 4, previous(), 1, NULL));
  EXPECT_OK(rondo_wait(&sending));
  return 0;
}

static int reliable(void) {
  EXPECT_OK(rondo_reliable_send(comm, in, 4, next()));
  EXPECT_OK(rondo_striped_send(comm, in, 4, next(), 0));
  for (int i = 0; i < 2; i++)
    EXPECT_OK(rondo_reliable_receive(comm, out, 4, previous(), NULL));
  EXPECT_OK(rondo_reliable_broadcast(comm, out, 4, 0));
  return 0;
}

static const struct {
  const char *name;
  int (*make)(void);
} calls[] = {{"even", even},           {"uneven", uneven},     {"requests", requests},
             {"refused", refused},     {"elect_on", elect_on}, {"elect_leader", elect_leader},
             {"calibrate", calibrate}, {"trace", trace},       {"split", split},
             {"group", group},         {"messages", messages}, {"reliable", reliable}};

enum { CALLS = sizeof calls / sizeof *calls };

/* `before` collectives have been made so far. The last rank fails the job once. */
static void run_loop(const char *name, uint64_t before, bool dies) {
  int recoveries = 0;
  for (uint64_t step = 0; step < STEPS;) {
    bool fails = rank == size - 1 && step == FAILING_STEP && recoveries == 0;
    if (fails && dies)
      _exit(0);
    uint64_t largest = step;
    if (!fails && rondo_allreduce(comm, &step, &largest, 1, RONDO_U64, RONDO_MAX) == RONDO_OK) {
      EXPECT(largest == step, "after %s, the ranks are in different steps", name);
      step++;
      continue;
    }
    rondo_recovery report = {.size = sizeof report};
    EXPECT_OK(rondo_recover(comm, &report));
    recoveries++;
    EXPECT(report.resume + report.repeat == before + step && report.repeat <= 1,
           "after %s, resume is %d in step %d", name, (int)(report.resume - before), (int)step);
    step = report.resume - before;
  }
  EXPECT(recoveries == 1, "after %s, there were %d recoveries", name, recoveries);
}

int main(int argc, char **argv) {
  EXPECT_OK(rondo_init(NULL, &comm));
  rank = rondo_rank(comm);
  size = rondo_size(comm);
  EXPECT(size >= 3 && size <= MOST_RANKS, "this needs 3 to %d ranks", MOST_RANKS);
  uint64_t made = 0;
  for (int i = 0; i < CALLS; i++) {
    if (argc > 1 && strcmp(argv[1], calls[i].name) != 0)
      continue;
    made += calls[i].make();
    run_loop(calls[i].name, made, argc > 1 || i == CALLS - 1);
    made += STEPS;
  }
  EXPECT(rondo_size(comm) == size - 1, "no rank was lost");
  EXPECT_OK(rondo_finalize(comm));
  return 0;
}
