/* The two ends of one cable time a message both ways: by MPI, and on the backbone. One of them
 * judges and tells all ranks, so no two can come to different views. */
#include "race.h"

#include "stats.h"
#include "world.h"

#include <sys/param.h>

enum { LONG_BYTES = 128 << 10, LONG_ROUNDS = 3, SHORT_ROUNDS = 10 };

/* On the same cable the two differ by less than the first. A path of less bandwidth may still have
 * far less latency, as RDMA has against TCP, and then short calls are better left to it. */
enum { SLOWER_BY = 2, QUICKER_BY = 4 };

struct race {
  MPI_Comm comm;
  int peer;
  bool is_judge;
  char *bytes;
};

typedef void message_function(const struct race *r, int length, bool sends);

static void by_mpi(const struct race *r, int length, bool sends) {
  if (sends)
    PMPI_Send(r->bytes, length, MPI_BYTE, r->peer, 0, r->comm);
  else
    PMPI_Recv(r->bytes, length, MPI_BYTE, r->peer, 0, r->comm, MPI_STATUS_IGNORE);
}

/* A failure reaches both ends, and shows again when a communicator wants the backbone. */
static void by_cable(const struct race *r, int length, bool sends) {
  if (sends)
    rondo_send(world.backbone, r->bytes, length, r->peer, 0);
  else
    rondo_receive(world.backbone, r->bytes, length, r->peer, 0, NULL);
}

static uint64_t best_time(const struct race *r, message_function *pass, int length, int rounds) {
  uint64_t best = UINT64_MAX;
  for (int round = 0; round < rounds; round++) {
    uint64_t began = stats_clock();
    pass(r, length, r->is_judge);
    pass(r, 1, !r->is_judge);
    uint64_t time = stats_clock() - began;
    best = MIN(best, time);
  }
  return best;
}

struct verdict {
  uint64_t mpi_is_slower, least_bytes;
};

static struct verdict compete(struct race *r) {
  static char bytes[LONG_BYTES];
  r->bytes = bytes;
  uint64_t mpi_short = best_time(r, by_mpi, 1, SHORT_ROUNDS);
  uint64_t cable_short = best_time(r, by_cable, 1, SHORT_ROUNDS);
  uint64_t mpi_long = best_time(r, by_mpi, LONG_BYTES, LONG_ROUNDS);
  uint64_t cable_long = best_time(r, by_cable, LONG_BYTES, LONG_ROUNDS);
  struct verdict v = {mpi_long > SLOWER_BY * cable_long, world.settings.terms.least_bytes};
  if (v.mpi_is_slower && QUICKER_BY * mpi_short > cable_short && !world.settings.states_least_bytes)
    v.least_bytes = 1;
  if (r->is_judge && world.settings.options.verbose)
    fprintf(stderr, "rondo: %d KiB to rank %d take %ju us by MPI, and %ju us on the cable\n",
            LONG_BYTES >> 10, r->peer, (uintmax_t)mpi_long / 1000, (uintmax_t)cable_long / 1000);
  return v;
}

void race_run(void) {
  const rondo_topology *t = rondo_comm_topology(world.backbone);
  int cable = 0;
  while (!world_spans_machines(t, cable))
    cable++;
  int judge = rondo_cable_node(t, cable, 0), other = rondo_cable_node(t, cable, 1);
  struct race r = {.peer = world.rank == judge ? other : judge, .is_judge = world.rank == judge};
  struct verdict verdict = {0};
  PMPI_Comm_dup(MPI_COMM_WORLD, &r.comm);
  if (world.rank == judge || world.rank == other)
    verdict = compete(&r);
  rondo_barrier(world.backbone); /* it sleeps, where MPI might spin on the racers' cores */
  PMPI_Bcast(&verdict, 2, MPI_UINT64_T, judge, r.comm);
  PMPI_Comm_free(&r.comm);
  world.mpi_is_slower = verdict.mpi_is_slower;
  world.least_bytes = verdict.least_bytes;
}
