/* NCCL's calls, with fresh inputs for every run and a check of every byte in and round the buffers.
 *
 * Inputs and outputs travel on the call's stream, and nothing waits before check_calls(). So a
 * call that starts too early or ends too late gives a wrong result. */
#ifndef RONDO_TESTS_NCCL_CALLS_H
#define RONDO_TESTS_NCCL_CALLS_H

#include "harness.h"

enum kind {
  ALLREDUCE,
  REDUCE_SCATTER,
  REDUCE,
  BROADCAST,
  ALLGATHER,
  ALLTOALL,
  GATHER,
  SCATTER,
  SEND,
  RECEIVE
};

enum { REDUCTIONS = BROADCAST, COLLECTIVES = SEND };

/* What the output must hold. */
enum outcome { RESULT, SPOILED, RESULT_OR_SPOILED };

struct call {
  struct team *team;
  enum kind kind;
  size_t count;
  ncclDataType_t type;
  ncclRedOp_t op;
  enum { NO_FACTOR, HOST_FACTOR, DEVICE_FACTOR } factor; /* with ncclSum */
  int peer;                                              /* or the root */
  bool in_place;
  CUstream stream;

  CUdeviceptr memory; /* set by call_allocate */
  struct run *run;    /* between call_load and call_collect */
};

/* Of floats, summed, on the first stream. */
struct call plain_call(struct team *team, enum kind kind, size_t count, int peer);

/* The steps of a run. A team's calls must be loaded in the order in which they will run. */
void call_allocate(struct call *call);
void call_load(struct call *call, CUstream stream);
ncclResult_t call_issue(const struct call *call);
void call_collect(struct call *call, CUstream stream, enum outcome outcome);
void call_free(struct call *call); /* at the next check */

/* Waits for the device, and checks all that has been collected. Returns how many were spoiled. */
int check_calls(void);

#endif
