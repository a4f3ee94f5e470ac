/* Times a peer's collectives just as `rondo bench` times rondo's: one warm-up, and then the median
 * of calls that each start from a barrier and last as long as their slowest rank.
 *
 * The arguments are ITERATIONS and then any number of COLLECTIVE:BYTES. Rank 0 prints a line
 * "COLLECTIVE BYTES SECONDS" for each.
 *
 * On slow cables a barrier lets ranks go at different times, which would count against the call.
 * With PEER_SETTLE_SECONDS, ranks that share a clock instead all start that long after the last. */
#ifndef RONDO_BENCH_TIMING_H
#define RONDO_BENCH_TIMING_H

#include "median.h"

#include <stdio.h>
#include <string.h>

enum collective { ALLREDUCE, ALLGATHER, BROADCAST };

/* What the peer provides. An allgather's count is one rank's. */
static void peer_call(enum collective collective, float *in, float *out, size_t count);
static void peer_barrier(void);
static void peer_maximum(double *values, size_t count);

static void start_together(void) {
  const char *settle = getenv("PEER_SETTLE_SECONDS");
  if (!settle) {
    peer_barrier();
    return;
  }
  double start = now() + strtod(settle, NULL);
  peer_maximum(&start, 1);
  struct timespec until = {(time_t)start, (long)(1e9 * (start - (double)(time_t)start))};
  clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &until, NULL);
}

static size_t expected(enum collective collective, size_t ranks, size_t count, size_t i) {
  if (collective == ALLREDUCE)
    return ranks * (ranks - 1) / 2 + ranks * (i % 11);
  return collective == ALLGATHER ? i / count + i % count % 11 : i % 11;
}

static double median_time(enum collective collective, int rank, int ranks, size_t bytes,
                          size_t iterations) {
  size_t blocks = collective == ALLGATHER ? ranks : 1, count = bytes / sizeof(float) / blocks;
  float *in = (float *)calloc(count + 1, sizeof *in);
  float *out = (float *)calloc(count * blocks + 1, sizeof *out);
  double *times = (double *)calloc(iterations + 1, sizeof *times);
  if (!in || !out || !times)
    abort();
  for (size_t i = 0; i < count; i++)
    in[i] = out[i] = (float)(rank + i % 11);
  for (size_t i = 0; i <= iterations; i++) {
    start_together();
    double start = now();
    peer_call(collective, in, out, count);
    times[i] = now() - start;
  }
  for (size_t i = 0; i < count * blocks; i++)
    if (out[i] != (float)expected(collective, ranks, count, i)) {
      fprintf(stderr, "rank %d: element %zu is wrong\n", rank, i);
      exit(1);
    }
  peer_maximum(times, iterations + 1);
  double seconds = median(times + 1, iterations);
  free(in);
  free(out);
  free(times);
  return seconds;
}

static void time_all(int rank, int ranks, char **arguments) {
  size_t iterations = strtoul(*arguments, NULL, 10);
  while (*++arguments) {
    const char *name = strtok(*arguments, ":");
    size_t bytes = strtoul(strtok(NULL, ""), NULL, 10);
    enum collective collective = !strcmp(name, "allreduce")   ? ALLREDUCE
                                 : !strcmp(name, "allgather") ? ALLGATHER
                                                              : BROADCAST;
    double seconds = median_time(collective, rank, ranks, bytes, iterations);
    if (rank == 0)
      printf("%s %zu %.9f\n", name, bytes, seconds);
  }
}

#endif
