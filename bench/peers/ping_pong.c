/* Two ranks pass eight bytes to and fro, by rondo or, with WITH_MPI, by MPI. Rank 0 prints the
 * seconds for one way: the median over batches of round trips. */
#include "median.h"

#include <stdint.h>
#include <stdio.h>

#ifdef WITH_MPI
#include <mpi.h>

static int start(void) {
  int rank;
  MPI_Init(NULL, NULL);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  return rank;
}

static int give(const uint64_t *ball, int to) {
  return MPI_Send(ball, sizeof *ball, MPI_BYTE, to, 0, MPI_COMM_WORLD);
}

static int take(uint64_t *ball, int from) {
  return MPI_Recv(ball, sizeof *ball, MPI_BYTE, from, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

static int finish(void) { return MPI_Finalize(); }
#else
#include <rondo.h>

static rondo_comm *comm;

static int start(void) {
  rondo_init(NULL, &comm);
  return rondo_rank(comm);
}

static int give(const uint64_t *ball, int to) {
  return rondo_send(comm, ball, sizeof *ball, to, 0);
}

static int take(uint64_t *ball, int from) {
  return rondo_receive(comm, ball, sizeof *ball, from, 0, NULL);
}

static int finish(void) { return rondo_finalize(comm); }
#endif

enum { BATCHES = 101, TRIPS = 200 };

static int round_trip(int rank, uint64_t *ball) {
  if (rank == 0)
    return give(ball, 1) || take(ball, 1);
  int failed = take(ball, 0);
  ++*ball;
  return failed || give(ball, 0);
}

int main(void) {
  int rank = start();
  uint64_t ball = 0;
  double times[BATCHES];
  for (int batch = 0; batch < BATCHES; batch++) {
    double began = now();
    for (int trip = 0; trip < TRIPS; trip++)
      if (round_trip(rank, &ball))
        return 1;
    times[batch] = (now() - began) / (2 * TRIPS);
  }
  if (rank == 0)
    printf("%.10f\n", median(times, BATCHES));
  return finish() || ball != BATCHES * TRIPS;
}
