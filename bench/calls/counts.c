/* Usage: bench-counts PART CALLS BYTES
 *
 * A rank for bench/calls.py. Each part prints seconds on rank 0. BYTES is the mean buffer.
 *
 *   fresh      For each uneven call: a rank's CPU with repeated counts, and with new ones.
 *   experts    The time of an alltoall, and of an alltoallv with equal counts, with random
 *              ones, and with one rank in demand. The last two are new in each call.
 *   shapes     A rank's CPU for an allreduce of one size, and in a loop over 80 near it.
 *   recovered  Loses the last rank. The most CPU that a rank's next alltoall takes. */
#include "measure.h"

#include "../../src/base/random.h"

#include <string.h>
#include <unistd.h>

enum { MOST_RANKS = 64, SHAPES = 80, TURNS = 4, DEMAND = 3 };
enum spread { EQUAL, RANDOM, IN_DEMAND };

static rondo_comm *comm;
static int rank, ranks, calls;
static size_t block; /* the mean, in floats */
static float *input, *output;

/* From half the mean to one and a half. */
static size_t count_of(enum spread spread, uint64_t seed, int from, int to) {
  if (spread == EQUAL)
    return block;
  size_t count = block / 2 + fingerprint(seed, from * MOST_RANKS + to) % (block + 1);
  return spread == IN_DEMAND && to == 0 ? DEMAND * count : count;
}

static void alltoallv(enum spread spread, uint64_t seed) {
  size_t sent[MOST_RANKS], received[MOST_RANKS];
  for (int peer = 0; peer < ranks; peer++) {
    sent[peer] = count_of(spread, seed, rank, peer);
    received[peer] = count_of(spread, seed, peer, rank);
  }
  check(rondo_alltoallv(comm, input, sent, output, received, RONDO_F32));
}

static void uneven_call(rondo_collective collective, uint64_t seed) {
  size_t counts[MOST_RANKS];
  for (int peer = 0; peer < ranks; peer++)
    counts[peer] = count_of(RANDOM, seed, 0, peer);
  if (collective == RONDO_ALLGATHER)
    check(rondo_allgatherv(comm, input, output, counts, RONDO_F32));
  else if (collective == RONDO_REDUCE_SCATTER)
    check(rondo_reduce_scatterv(comm, input, output, counts, RONDO_F32, RONDO_SUM));
  else if (collective == RONDO_GATHER)
    check(rondo_gatherv(comm, input, output, counts, RONDO_F32, 0));
  else if (collective == RONDO_SCATTER)
    check(rondo_scatterv(comm, input, output, counts, RONDO_F32, 0));
  else
    alltoallv(RANDOM, seed);
}

static void print_of_all(const char *name, double *seconds, int count, rondo_op op) {
  check(rondo_allreduce(comm, seconds, seconds, count, RONDO_F64, op));
  if (rank != 0)
    return;
  fputs(name, stdout);
  for (int i = 0; i < count; i++)
    printf(" %.9f", seconds[i]);
  putchar('\n');
}

/* The two kinds take turns, so that both meet the same noise. */
static void fresh(rondo_collective collective) {
  double seconds[2] = {0};
  uint64_t seed = 0;
  uneven_call(collective, seed);
  for (int turn = 0; turn < 2 * TURNS; turn++) {
    check(rondo_barrier(comm));
    double start = seconds_on(CLOCK_PROCESS_CPUTIME_ID);
    for (int call = 0; call < calls; call++)
      uneven_call(collective, turn % 2 ? ++seed : 0);
    seconds[turn % 2] += (seconds_on(CLOCK_PROCESS_CPUTIME_ID) - start) / calls / TURNS;
  }
  print_of_all(rondo_collective_name(collective), seconds, 2, RONDO_AVERAGE);
}

static void experts(void) {
  double seconds[4] = {0};
  for (int kind = 0; kind < 4; kind++)
    for (int call = kind == 0 ? -1 : 0; call < calls; call++) {
      check(rondo_barrier(comm));
      double start = seconds_on(CLOCK_MONOTONIC);
      if (kind == 0)
        check(rondo_alltoall(comm, input, output, block, RONDO_F32));
      else
        alltoallv((enum spread)(kind - 1), call);
      double taken = seconds_on(CLOCK_MONOTONIC) - start;
      check(rondo_allreduce(comm, &taken, &taken, 1, RONDO_F64, RONDO_MAX));
      seconds[kind] += call < 0 ? 0 : taken / calls;
    }
  print_of_all("alltoall", seconds, 4, RONDO_MAX);
}

static void shapes(void) {
  double seconds[2] = {0};
  for (int turn = -2; turn < 2 * calls; turn++) {
    double start = seconds_on(CLOCK_PROCESS_CPUTIME_ID);
    for (int shape = 0; shape < SHAPES; shape++)
      check(rondo_allreduce(comm, input, output, block * ranks + (turn % 2 ? shape : 0), RONDO_F32,
                            RONDO_SUM));
    if (turn >= 0)
      seconds[turn % 2] += (seconds_on(CLOCK_PROCESS_CPUTIME_ID) - start) / calls / SHAPES;
  }
  print_of_all("allreduce", seconds, 2, RONDO_AVERAGE);
}

static void recovered(void) {
  rondo_status status = rondo_barrier(comm);
  if (rank == ranks - 1)
    _exit(0);
  while (status == RONDO_OK)
    status = rondo_barrier(comm);
  check(rondo_recover(comm, NULL));
  rank = rondo_rank(comm);
  double start = seconds_on(CLOCK_PROCESS_CPUTIME_ID);
  check(rondo_alltoall(comm, input, output, block, RONDO_F32));
  double seconds = seconds_on(CLOCK_PROCESS_CPUTIME_ID) - start;
  print_of_all("alltoall", &seconds, 1, RONDO_MAX);
}

int main(int argc, char **argv) {
  static const rondo_collective uneven[] = {RONDO_ALLGATHER, RONDO_REDUCE_SCATTER, RONDO_GATHER,
                                            RONDO_SCATTER, RONDO_ALLTOALL};
  if (argc != 4)
    return 2;
  check(rondo_init(NULL, &comm));
  rank = rondo_rank(comm);
  ranks = rondo_size(comm);
  calls = (int)strtol(argv[2], NULL, 10);
  block = strtoull(argv[3], NULL, 10) / sizeof(float) / ranks;
  input = calloc(block * ranks * 2 * DEMAND + SHAPES, sizeof *input);
  output = calloc(block * ranks * 2 * DEMAND + SHAPES, sizeof *output);
  if (!input || !output || ranks > MOST_RANKS)
    return 1;
  if (strcmp(argv[1], "fresh") == 0)
    for (size_t i = 0; i < sizeof uneven / sizeof *uneven; i++)
      fresh(uneven[i]);
  else if (strcmp(argv[1], "experts") == 0)
    experts();
  else if (strcmp(argv[1], "shapes") == 0)
    shapes();
  else
    recovered();
  check(rondo_finalize(comm));
  return 0;
}
