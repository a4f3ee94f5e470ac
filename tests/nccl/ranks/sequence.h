/* Whole runs of calls: eager, in groups, and replayed from graphs. */
#ifndef RONDO_TESTS_NCCL_SEQUENCE_H
#define RONDO_TESTS_NCCL_SEQUENCE_H

#include "calls.h"

enum { MOST_CALLS = 48 };

/* Calls that are issued one after another, or as a group. */
struct sequence {
  struct call calls[MOST_CALLS];
  int count;
  bool is_group;
  enum outcome outcome;
  CUgraphExec graph;
  CUstream last_stream; /* of a replay */
};

/* It leaves out the calls of teams that this rank is not in. */
void sequence_add(struct sequence *sequence, struct call call);
void sequence_run(struct sequence *sequence);
void sequence_capture(struct sequence *sequence);
void sequence_replay(struct sequence *sequence, CUstream stream);
void sequence_end(struct sequence *sequence); /* after a capture */

void run(struct call call);
void run_for(enum outcome outcome, struct call call);

/* Runs and checks a few collectives and messages. */
void exercise(struct team *team);

#endif
