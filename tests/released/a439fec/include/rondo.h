/* rondo: group communication for machines cabled straight to each other. See docs/api.md.
 *
 * All ranks of a job make the same collective calls in the same order. A communicator belongs to
 * one thread at a time. A function that fails leaves its cause in rondo_last_error(). */
#ifndef RONDO_H
#define RONDO_H

#include <rondo/collective.h>
#include <rondo/status.h>
#include <rondo/topology.h>

#include <stdint.h>

typedef struct rondo_comm rondo_comm;
typedef struct rondo_request rondo_request;

typedef enum rondo_type {
  RONDO_U8 = 0,
  RONDO_I8 = 1,
  RONDO_U16 = 2,
  RONDO_I16 = 3,
  RONDO_U32 = 4,
  RONDO_I32 = 5,
  RONDO_U64 = 6,
  RONDO_I64 = 7,
  RONDO_F16 = 8,  /* IEEE 754 binary16 */
  RONDO_BF16 = 9, /* the upper half of an f32 */
  RONDO_F32 = 10,
  RONDO_F64 = 11
} rondo_type;

/* Integers wrap round. MIN and MAX give NaN if any input is NaN. The logical operations give 0 or
 * 1; they and the bitwise ones take only integers. */
typedef enum rondo_op {
  RONDO_SUM = 0,
  RONDO_PRODUCT = 1,
  RONDO_MIN = 2,
  RONDO_MAX = 3,
  RONDO_LAND = 4,
  RONDO_LOR = 5,
  RONDO_LXOR = 6,
  RONDO_BAND = 7,
  RONDO_BOR = 8,
  RONDO_BXOR = 9,
  RONDO_FIRST_USER_OP = 64,
  RONDO_LAST_USER_OP = 255
} rondo_op;

/* Such as "f32" and "sum", or NULL for a value that names nothing built in. */
RONDO_API const char *rondo_type_name(rondo_type type);
RONDO_API const char *rondo_op_name(rondo_op op);

/* The bytes in an element, or 0 if there is no such type. */
RONDO_API size_t rondo_type_size(rondo_type type);

/* ---- Starting and ending ---- */

/* Zero or NULL means the default. Each field has the meaning of the variable named beside it,
 * which docs/cluster.md describes. */
typedef struct rondo_options {
  size_t size;             /* sizeof(rondo_options) */
  int rank;                /* RONDO_RANK */
  int ranks;               /* RONDO_SIZE */
  const char *topology;    /* RONDO_TOPOLOGY */
  const char *hostfile;    /* RONDO_HOSTFILE */
  const char *cluster;     /* RONDO_CLUSTER */
  const char *secret;      /* RONDO_SECRET */
  const char *secret_file; /* RONDO_SECRET_FILE */
  const char *transport;   /* RONDO_TRANSPORT */
  const char *algorithm;   /* RONDO_ALGORITHM */
  const char *job;         /* RONDO_JOB */
  double latency;          /* RONDO_LATENCY, in seconds */
  double bandwidth;        /* RONDO_BANDWIDTH, in bytes a second */
  double failure_timeout;  /* RONDO_FAILURE_TIMEOUT, in seconds */
  double connect_timeout;  /* RONDO_CONNECT_TIMEOUT, in seconds */
  int port;                /* RONDO_PORT */
  int insecure;            /* RONDO_INSECURE */
  int local;               /* RONDO_LOCAL */
  int verbose;             /* RONDO_VERBOSE */
  const char *profile;     /* RONDO_PROFILE */
} rondo_options;

/* Fills in options from the environment, for a program that wants to change some. Set `size`
 * first. */
RONDO_API rondo_status rondo_options_from_environment(rondo_options *options);

/* Whether a launcher, or RONDO_RANK, has given this process a rank. */
RONDO_API int rondo_is_launched(void);

/* Joins a job, and returns once all its ranks have. NULL options means the environment's. */
RONDO_API rondo_status rondo_init(const rondo_options *options, rondo_comm **comm);

/* Waits for all ranks to get here, and frees the communicator and its requests, even if it fails.
 * It does not repeat a failure that an earlier call returned. Accepts NULL. */
RONDO_API rondo_status rondo_finalize(rondo_comm *comm);

/* This process's rank, and the number of ranks. -1 for a NULL communicator. */
RONDO_API int rondo_rank(const rondo_comm *comm);
RONDO_API int rondo_size(const rondo_comm *comm);

/* The winner of the last election, the same on all ranks. rondo_init holds one without priorities.
 */
RONDO_API int rondo_leader(const rondo_comm *comm);

/* Holds a new election, which the highest priority wins, or among equals the lowest rank. All ranks
 * call this, like a collective. */
RONDO_API rondo_status rondo_elect_leader(rondo_comm *comm, uint64_t priority);

/* ---- Collectives ----
 *
 * Counts are elements. Where a buffer has a block for each rank, the count is one block's, and the
 * blocks lie in rank order. A buffer that a rank does not use may be NULL.
 *
 * Buffers may overlap only in place, that is, with the rank's own data where the other buffer has
 * it: send == recv for allreduce and reduce, and the smaller buffer at this rank's block of the
 * larger one for the others. All-to-all has no in-place form. */

/* Every rank gets the element-wise combination of all ranks' inputs, with the same bits. */
RONDO_API rondo_status rondo_allreduce(rondo_comm *comm, const void *send, void *recv, size_t count,
                                       rondo_type type, rondo_op op);

/* Rank r gets block r of the combination. */
RONDO_API rondo_status rondo_reduce_scatter(rondo_comm *comm, const void *send, void *recv,
                                            size_t count, rondo_type type, rondo_op op);

/* The root gets the combination. */
RONDO_API rondo_status rondo_reduce(rondo_comm *comm, const void *send, void *recv, size_t count,
                                    rondo_type type, rondo_op op, int root);

/* Every rank gets every rank's block. */
RONDO_API rondo_status rondo_allgather(rondo_comm *comm, const void *send, void *recv, size_t count,
                                       rondo_type type);

/* Likewise, where rank r's block has counts[r] elements. The blocks arrive with no gaps. */
RONDO_API rondo_status rondo_allgatherv(rondo_comm *comm, const void *send, void *recv,
                                        const size_t *counts, rondo_type type);

/* Block j of rank i's input becomes block i of rank j's output. */
RONDO_API rondo_status rondo_alltoall(rondo_comm *comm, const void *send, void *recv, size_t count,
                                      rondo_type type);

/* Every rank gets the root's buffer. */
RONDO_API rondo_status rondo_broadcast(rondo_comm *comm, void *buffer, size_t count,
                                       rondo_type type, int root);

/* The root gets every rank's block. */
RONDO_API rondo_status rondo_gather(rondo_comm *comm, const void *send, void *recv, size_t count,
                                    rondo_type type, int root);

/* Rank r gets block r of the root's input. */
RONDO_API rondo_status rondo_scatter(rondo_comm *comm, const void *send, void *recv, size_t count,
                                     rondo_type type, int root);

/* Returns once every rank has called it. */
RONDO_API rondo_status rondo_barrier(rondo_comm *comm);

/* ---- Without blocking ----
 *
 * Each of these starts the collective of the same name and gives a request. Leave the buffers
 * alone until it ends. Requests run in the order of their starts, and move only inside calls on
 * their communicator. A start that fails gives a NULL request, and does nothing later. */

RONDO_API rondo_status rondo_iallreduce(rondo_comm *comm, const void *send, void *recv,
                                        size_t count, rondo_type type, rondo_op op,
                                        rondo_request **request);
RONDO_API rondo_status rondo_ireduce_scatter(rondo_comm *comm, const void *send, void *recv,
                                             size_t count, rondo_type type, rondo_op op,
                                             rondo_request **request);
RONDO_API rondo_status rondo_ireduce(rondo_comm *comm, const void *send, void *recv, size_t count,
                                     rondo_type type, rondo_op op, int root,
                                     rondo_request **request);
RONDO_API rondo_status rondo_iallgather(rondo_comm *comm, const void *send, void *recv,
                                        size_t count, rondo_type type, rondo_request **request);
RONDO_API rondo_status rondo_iallgatherv(rondo_comm *comm, const void *send, void *recv,
                                         const size_t *counts, rondo_type type,
                                         rondo_request **request);
RONDO_API rondo_status rondo_ialltoall(rondo_comm *comm, const void *send, void *recv, size_t count,
                                       rondo_type type, rondo_request **request);
RONDO_API rondo_status rondo_ibroadcast(rondo_comm *comm, void *buffer, size_t count,
                                        rondo_type type, int root, rondo_request **request);
RONDO_API rondo_status rondo_igather(rondo_comm *comm, const void *send, void *recv, size_t count,
                                     rondo_type type, int root, rondo_request **request);
RONDO_API rondo_status rondo_iscatter(rondo_comm *comm, const void *send, void *recv, size_t count,
                                      rondo_type type, int root, rondo_request **request);
RONDO_API rondo_status rondo_ibarrier(rondo_comm *comm, rondo_request **request);

/* Moves what can move without waiting. If the request has ended, well or badly, this sets *done to
 * 1, frees the request, sets *request to NULL and returns its status. A NULL request is done. */
RONDO_API rondo_status rondo_test(rondo_request **request, int *done);

/* Likewise, but waits for the end. */
RONDO_API rondo_status rondo_wait(rondo_request **request);

/* ---- Your own operations ---- */

/* Sets result[i] = left[i] op right[i] for `count` records. `result` may be `left` or `right`. */
typedef void rondo_op_function(const void *left, const void *right, void *result, size_t count,
                               void *context);

/* Registers an associative and commutative operation; all ranks register theirs in one order.
 * A record is `record_size` bytes, which are never cut apart; 0 means one element of the call's
 * type. Calls still count elements. */
RONDO_API rondo_status rondo_op_create(rondo_comm *comm, rondo_op_function *function, void *context,
                                       size_t record_size, rondo_op *op);

/* Makes the operation's number free for another. Requests that use it are not affected. */
RONDO_API rondo_status rondo_op_free(rondo_comm *comm, rondo_op op);

/* ---- Surviving failures; see docs/failures.md ---- */

/* The longest that each later call may wait, in seconds; 0, the default, for no limit. A call that
 * waits longer returns RONDO_TIMEOUT. If it is a collective, it fails the other ranks' too. */
RONDO_API rondo_status rondo_set_timeout(rondo_comm *comm, double seconds);

/* The arrays belong to the communicator, and last until its next recovery. */
typedef struct rondo_recovery {
  size_t size;          /* sizeof(rondo_recovery) */
  uint64_t epoch;       /* 1 after the first recovery */
  uint64_t resume;      /* the first collective that some survivor had not finished, from 0 */
  uint64_t repeat;      /* the collectives from there on that this rank had finished */
  const int *lost;      /* the old ranks that are gone, in order */
  const int *new_ranks; /* by old rank; -1 if it is gone */
  int lost_count, old_size, old_rank;
} rondo_recovery;

/* Makes a communicator usable again after a collective has failed. Every survivor calls it, and
 * all get the same ranks, numbered in their old order, and the same leader. Unfinished requests
 * fail. A rank that is not with the majority gets RONDO_EXCLUDED. After RONDO_TIMEOUT, call it
 * again. `report` may be NULL; otherwise set its `size` first. */
RONDO_API rondo_status rondo_recover(rondo_comm *comm, rondo_recovery *report);

/* Sends a copy along each of the disjoint paths to a rank, and returns once one has arrived. Only
 * the two ends call rondo. Like the next three, it works after a failure, without a recovery. */
RONDO_API rondo_status rondo_reliable_send(rondo_comm *comm, const void *buffer, size_t bytes,
                                           int to);

/* Likewise, but each path carries only a share, and any `spare_paths` of them may die without
 * causing a delay. With none to spare it is fastest. The shares are not encrypted. */
RONDO_API rondo_status rondo_striped_send(rondo_comm *comm, const void *buffer, size_t bytes,
                                          int to, int spare_paths);

/* Takes the next message that a rank sent with either call. `bytes` may be NULL. A message that
 * does not fit stays where it is, sets *bytes, and gives RONDO_TOO_LARGE. */
RONDO_API rondo_status rondo_reliable_receive(rondo_comm *comm, void *buffer, size_t capacity,
                                              int from, size_t *bytes);

/* Every rank that is still connected to the root gets the root's buffer. All of them call it. */
RONDO_API rondo_status rondo_reliable_broadcast(rondo_comm *comm, void *buffer, size_t bytes,
                                                int root);

/* ---- Looking inside ---- */

/* The cabling that plans use. It belongs to the communicator, until its next recovery. */
RONDO_API const rondo_topology *rondo_comm_topology(const rondo_comm *comm);

/* One of this rank's cables, counted from 0, with the addresses really in use; or NULL after the
 * last. For people to read. */
RONDO_API const char *rondo_link_description(const rondo_comm *comm, int link);

typedef struct rondo_explanation {
  size_t size; /* sizeof(rondo_explanation) */
  char algorithm[32];
  size_t steps, segments;
  double predicted; /* seconds, by the α-β model, where latencies on one link overlap */
  double limit;     /* seconds, if only the cables' rates counted; 0 unless rates are stated */
} rondo_explanation;

/* Says how a call would run. Other ranks take no part. Set `size` first. */
RONDO_API rondo_status rondo_explain(rondo_comm *comm, rondo_collective collective, size_t count,
                                     rondo_type type, int root, rondo_explanation *explanation);

/* Measures every cable of rondo_comm_topology, which takes a few seconds. All ranks call it, and
 * all get a latency in seconds and a bandwidth in bytes a second for each cable. */
RONDO_API rondo_status rondo_calibrate(rondo_comm *comm, double *latencies, double *bandwidths);

/* All ranks call both, with no request pending. Between them, each rank records its first half
 * million sends, receives and reductions. A rank that gives a file gets all ranks' records there,
 * as a Perfetto trace. */
RONDO_API rondo_status rondo_trace_start(rondo_comm *comm);
RONDO_API rondo_status rondo_trace_stop(rondo_comm *comm, FILE *file);

#endif
