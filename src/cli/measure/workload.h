/* A collective call on made-up data, whose result can be checked. */
#ifndef RONDO_CLI_MEASURE_WORKLOAD_H
#define RONDO_CLI_MEASURE_WORKLOAD_H

#include "cli/local/local_job.h"

struct workload {
  rondo_comm *comm;
  rondo_collective collective;
  rondo_type type;
  rondo_op op; /* sum, min or max */
  int root;
  bool in_place;

  /* Set by workload_prepare. */
  size_t count;    /* as the call takes it */
  size_t elements; /* in the larger buffer */
  char *send, *recv;
  char *memory[2];
};

/* Makes buffers for the largest call whose larger buffer fits in `bytes`, and fills them. */
void workload_prepare(struct workload *w, size_t bytes);

rondo_status workload_call(const struct workload *w);

/* Puts the inputs back and spoils the outputs. */
void workload_fill(const struct workload *w);

/* The wrong elements of this rank's result, after one call on filled buffers. */
size_t workload_count_wrong(const struct workload *w);

void workload_release(struct workload *w);

#endif
