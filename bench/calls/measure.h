/* What the timing programs of this folder share. */
#ifndef RONDO_BENCH_MEASURE_H
#define RONDO_BENCH_MEASURE_H

#include <rondo.h>

#include <stdio.h>
#include <stdlib.h>
#include <time.h>

static inline void check(rondo_status status) {
  if (status != RONDO_OK) {
    fprintf(stderr, "%s\n", rondo_last_error());
    exit(1);
  }
}

static inline double seconds_on(clockid_t clock) {
  struct timespec now;
  clock_gettime(clock, &now);
  return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

#endif
