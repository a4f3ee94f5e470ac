/* A seeded program that always has messages under way or untaken when it calls rondo_grow. */
#ifndef RONDO_TESTS_NODES_PIPELINE_H
#define RONDO_TESTS_NODES_PIPELINE_H

#include <rondo.h>

#include <stdbool.h>

struct pipeline_totals {
  long cables_back, ranks_back; /* growths that took only cables, and those that took a rank */
  long messages;                /* that were sent before a growth, and checked after it */
};

struct pipeline_script {
  uint64_t seed;
  int rounds;
  size_t largest; /* bytes in a message */
  double pause;   /* seconds, at most, between rounds */
  struct pipeline_totals *totals;
};

/* Runs the rounds from that of the job's last report, until the last or a failure. `first_rank` is
 * this rank's number at start-up. */
rondo_status pipeline_run(rondo_comm *job, int first_rank, struct pipeline_script script);

#endif
