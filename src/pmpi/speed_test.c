/* Whether MPI's own path is a slower network than the cables.
 *
 * The two ends of one cable time a message both ways: by MPI, and on the job's communicator. One of
 * them decides and tells all ranks, so no two can come to different views. */
#include "world.h"

#include "stats.h"

#include <assert.h>
#include <sys/param.h>

enum { LONG_BYTES = 128 << 10, LONG_ROUNDS = 3, SHORT_ROUNDS = 10 };

/* On the same cable the two differ by less than the first. A path of less bandwidth may still have
 * far less latency, as RDMA has against TCP, and then short calls are better left to it. */
enum { SLOWER_BY = 2, QUICKER_BY = 4 };

struct mpi_speed_test {
  MPI_Comm comm;
  int peer;
  bool is_timer;
};

static char bytes[LONG_BYTES];

typedef void message_function(const struct mpi_speed_test *test, int length, bool sends);

static void by_mpi(const struct mpi_speed_test *test, int length, bool sends) {
  if (sends)
    PMPI_Send(bytes, length, MPI_BYTE, test->peer, 0, test->comm);
  else
    PMPI_Recv(bytes, length, MPI_BYTE, test->peer, 0, test->comm, MPI_STATUS_IGNORE);
}

/* A failure reaches both ends, and shows again when a group of `job_comm` is made. */
static void by_cable(const struct mpi_speed_test *test, int length, bool sends) {
  if (sends)
    rondo_send(world.job_comm, bytes, length, test->peer, 0);
  else
    rondo_receive(world.job_comm, bytes, length, test->peer, 0, NULL);
}

static uint64_t best_time(const struct mpi_speed_test *test, message_function *pass, int length,
                          int rounds) {
  uint64_t best = UINT64_MAX;
  for (int round = 0; round < rounds; round++) {
    uint64_t began = stats_clock();
    pass(test, length, test->is_timer);
    pass(test, 1, !test->is_timer);
    uint64_t time = stats_clock() - began;
    best = MIN(best, time);
  }
  return best;
}

struct speed_result {
  uint64_t mpi_is_slower, least_bytes;
};

static struct speed_result time_both(struct mpi_speed_test *test) {
  uint64_t mpi_short = best_time(test, by_mpi, 1, SHORT_ROUNDS);
  uint64_t cable_short = best_time(test, by_cable, 1, SHORT_ROUNDS);
  uint64_t mpi_long = best_time(test, by_mpi, LONG_BYTES, LONG_ROUNDS);
  uint64_t cable_long = best_time(test, by_cable, LONG_BYTES, LONG_ROUNDS);
  struct speed_result v = {mpi_long > SLOWER_BY * cable_long, world.settings.common.least_bytes};
  if (v.mpi_is_slower && QUICKER_BY * mpi_short > cable_short && !world.settings.states_least_bytes)
    v.least_bytes = 1;
  if (test->is_timer && world.settings.options.verbose)
    fprintf(stderr, "rondo: %d KiB to rank %d take %ju us by MPI, and %ju us on the cable\n",
            LONG_BYTES >> 10, test->peer, (uintmax_t)mpi_long / 1000, (uintmax_t)cable_long / 1000);
  return v;
}

void speed_test_run(void) {
  assert(world.job_comm && world.machine_count > 1); /* so some cable joins two machines */
  const rondo_topology *t = rondo_comm_topology(world.job_comm);
  int cable = 0;
  while (!world_spans_machines(t, cable))
    cable++;
  int timer = rondo_cable_node(t, cable, 0), other = rondo_cable_node(t, cable, 1);
  struct mpi_speed_test test = {.peer = world.rank == timer ? other : timer,
                                .is_timer = world.rank == timer};
  struct speed_result result = {0};
  PMPI_Comm_dup(MPI_COMM_WORLD, &test.comm);
  if (world.rank == timer || world.rank == other)
    result = time_both(&test);
  rondo_barrier(world.job_comm); /* it sleeps, where MPI might spin on the two ends' cores */
  PMPI_Bcast(&result, 2, MPI_UINT64_T, timer, test.comm);
  PMPI_Comm_free(&test.comm);
  world.mpi_is_slower = result.mpi_is_slower;
  world.least_bytes = result.least_bytes;
}
