/* rondo: group communication for machines cabled straight to each other. See docs/api.md.
 *
 * All ranks of a communicator make the same collective calls in the same order. Threads may share
 * a communicator for collectives, messages and making groups, if each request is in one thread's
 * hands; its other calls need it to themselves. A function that fails leaves its cause in
 * rondo_last_error(). */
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
 * 1; they and the bitwise ones take only integers. An average is the sum divided by the number
 * of ranks, which for integers rounds towards zero. */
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
  RONDO_AVERAGE = 10,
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
  int rank;                /* RONDO_RANK; -1 to have it found */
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
  const char *host;        /* RONDO_HOST */
  const char *progress;    /* RONDO_PROGRESS */
  const char *stats;       /* RONDO_STATS */
  int reproducible;        /* RONDO_REPRODUCIBLE */
  int rejoin;              /* RONDO_REJOIN */
  int local_rank;          /* RONDO_LOCAL_RANK */
  int local_ranks;         /* RONDO_LOCAL_SIZE */
} rondo_options;

/* Fills in options from the environment, for a program that wants to change some. Set `size`
 * first. */
RONDO_API rondo_status rondo_options_from_environment(rondo_options *options);

/* Whether this process is one rank of a job: a launcher or RONDO_RANK says which, or it can find
 * out from RONDO_CLUSTER, which is auto or has other machines in it. */
RONDO_API int rondo_is_launched(void);

/* Joins a job, and returns once all its ranks have. NULL options means the environment's. With
 * `rejoin`, the job is running already, and this returns once that has called rondo_grow. */
RONDO_API rondo_status rondo_init(const rondo_options *options, rondo_comm **comm);

/* Waits for all ranks to get here, and frees the communicator and its requests, even if it fails.
 * It does not repeat a failure that an earlier call returned. Accepts NULL.
 *
 * For a group, it waits only for the collectives that this rank has started there. Each group needs
 * this call, before the job's or after it. */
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

/* ---- Uneven collectives ----
 *
 * These are like rondo_allgatherv: rank r's block has counts[r] elements, and all ranks give the
 * same counts. */

/* Rank r gets block r of the combination. */
RONDO_API rondo_status rondo_reduce_scatterv(rondo_comm *comm, const void *send, void *recv,
                                             const size_t *counts, rondo_type type, rondo_op op);

/* The root gets every rank's block. */
RONDO_API rondo_status rondo_gatherv(rondo_comm *comm, const void *send, void *recv,
                                     const size_t *counts, rondo_type type, int root);

/* Rank r gets block r of the root's input. */
RONDO_API rondo_status rondo_scatterv(rondo_comm *comm, const void *send, void *recv,
                                      const size_t *counts, rondo_type type, int root);

/* Here each rank gives only its own counts: of what it sends to each rank, and receives from each.
 * Counts that do not fit together are a RONDO_MISMATCH. */
RONDO_API rondo_status rondo_alltoallv(rondo_comm *comm, const void *send,
                                       const size_t *send_counts, void *recv,
                                       const size_t *recv_counts, rondo_type type);

/* ---- Groups; see docs/groups.md ----
 *
 * A group is a communicator of some of another's ranks, which need share no cable. It starts with
 * that one's timeout and operations. A failure anywhere in the job fails it, and after a recovery
 * it must be made again. */

/* All ranks call this. Those of one colour get a group, in the order of their keys, and among equal
 * keys of their ranks. A negative colour gets NULL. */
RONDO_API rondo_status rondo_split(rondo_comm *comm, int color, int key, rondo_comm **group);

/* Only the members call this, and their order in `ranks` is their order in the group. The tag, 0 or
 * more, tells apart groups that are made at the same time. */
RONDO_API rondo_status rondo_group(rondo_comm *comm, const int *ranks, int count, int tag,
                                   rondo_comm **group);

/* ---- Messages; see docs/groups.md ----
 *
 * A receive takes the first message that matches its source and tag. Those from one rank match in
 * the order of their sends. Tags are 0 or more. */

enum { RONDO_ANY_RANK = -1, RONDO_ANY_TAG = -1 };

/* What a receive or a probe has found. Later releases will not add to it. */
typedef struct rondo_arrival {
  int source, tag;
  size_t length; /* in bytes */
} rondo_arrival;

/* Returns once the buffer may be used again, which may be only when the receive has begun. */
RONDO_API rondo_status rondo_send(rondo_comm *comm, const void *buffer, size_t bytes, int to,
                                  int tag);

/* `arrival` may be NULL. A message that does not fit stays where it is, fills in `arrival`, and
 * gives RONDO_TOO_LARGE. */
RONDO_API rondo_status rondo_receive(rondo_comm *comm, void *buffer, size_t capacity, int from,
                                     int tag, rondo_arrival *arrival);

/* Both at once, so that ranks which send to each other cannot deadlock. */
RONDO_API rondo_status rondo_send_receive(rondo_comm *comm, const void *send, size_t bytes, int to,
                                          int send_tag, void *recv, size_t capacity, int from,
                                          int recv_tag, rondo_arrival *arrival);

/* Waits for a message that a receive would match, and leaves it there. */
RONDO_API rondo_status rondo_probe(rondo_comm *comm, int from, int tag, rondo_arrival *arrival);

/* Likewise, but sets *found in place of waiting. */
RONDO_API rondo_status rondo_iprobe(rondo_comm *comm, int from, int tag, rondo_arrival *arrival,
                                    int *found);

/* ---- Without blocking ----
 *
 * Each of these starts the call of the same name and gives a request. Leave the buffers, and an
 * arrival, alone until it ends; counts are copied. A communicator's collectives run in the order of
 * their starts. They move inside any call that tests or waits, or with RONDO_PROGRESS=thread at all
 * times. A start that fails gives a NULL request, and does nothing later. */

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
RONDO_API rondo_status rondo_ireduce_scatterv(rondo_comm *comm, const void *send, void *recv,
                                              const size_t *counts, rondo_type type, rondo_op op,
                                              rondo_request **request);
RONDO_API rondo_status rondo_igatherv(rondo_comm *comm, const void *send, void *recv,
                                      const size_t *counts, rondo_type type, int root,
                                      rondo_request **request);
RONDO_API rondo_status rondo_iscatterv(rondo_comm *comm, const void *send, void *recv,
                                       const size_t *counts, rondo_type type, int root,
                                       rondo_request **request);
RONDO_API rondo_status rondo_ialltoallv(rondo_comm *comm, const void *send,
                                        const size_t *send_counts, void *recv,
                                        const size_t *recv_counts, rondo_type type,
                                        rondo_request **request);
RONDO_API rondo_status rondo_isend(rondo_comm *comm, const void *buffer, size_t bytes, int to,
                                   int tag, rondo_request **request);
RONDO_API rondo_status rondo_ireceive(rondo_comm *comm, void *buffer, size_t capacity, int from,
                                      int tag, rondo_arrival *arrival, rondo_request **request);

/* Moves what can move without waiting. If the request has ended, well or badly, this sets *done to
 * 1, frees the request, sets *request to NULL and returns its status. A NULL request is done. */
RONDO_API rondo_status rondo_test(rondo_request **request, int *done);

/* Likewise, but waits for the end. */
RONDO_API rondo_status rondo_wait(rondo_request **request);

/* Likewise, for whichever of a job's requests ends first, whose place goes in *index. NULL ones are
 * passed over, and if all are NULL, *index is -1. */
RONDO_API rondo_status rondo_wait_any(rondo_request **requests, int count, int *index);

/* Gives a descriptor for poll or an event loop, which belongs to the communicator. It becomes
 * readable when a request of the communicator may have ended. Read 8 bytes from it, which never
 * blocks, and then test the requests. Collectives need RONDO_PROGRESS=thread to end meanwhile. */
RONDO_API rondo_status rondo_completion_descriptor(rondo_comm *comm, int *descriptor);

/* ---- Memory that RDMA moves without a copy; see docs/rdma.md ----
 *
 * It belongs to the job, whichever of its communicators is named. Other transports pass over it. */

/* The memory must stay mapped and writable until it is deregistered, by its start, or the job and
 * all its groups are finalized. No unfinished request may be using it then. */
RONDO_API rondo_status rondo_register(rondo_comm *comm, void *memory, size_t bytes);
RONDO_API rondo_status rondo_deregister(rondo_comm *comm, void *memory);

/* Gives zeroed, registered memory, which lasts as long, or until it is freed. A child of fork does
 * not get it. Freeing accepts NULL. */
RONDO_API rondo_status rondo_allocate(rondo_comm *comm, size_t bytes, void **memory);
RONDO_API rondo_status rondo_free(rondo_comm *comm, void *memory);

/* ---- Giving up ---- */

/* Fails the job: this rank's calls and requests end with RONDO_ABORTED, and the others' with
 * RONDO_PEER_FAILED and this reason. Any thread may call it, until the communicator is finalized;
 * but no signal handler. The job can recover afterwards. */
RONDO_API rondo_status rondo_abort(rondo_comm *comm, const char *reason);

/* Returns nonzero to abort. */
typedef int rondo_interrupt_function(void *context);

/* From now on, a call on the job or on any of its groups asks the function every 50 ms that it
 * waits, on its own thread. That is how to heed a signal. NULL stops the asking. */
RONDO_API rondo_status rondo_set_interrupt(rondo_comm *comm, rondo_interrupt_function *function,
                                           void *context);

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
 * waits longer returns RONDO_TIMEOUT. Unless it is a recovery or a reliable call, that fails the
 * job. */
RONDO_API rondo_status rondo_set_timeout(rondo_comm *comm, double seconds);

/* The arrays belong to the communicator, and last until its next rondo_recover or rondo_grow. */
typedef struct rondo_recovery {
  size_t size;          /* sizeof(rondo_recovery) */
  uint64_t epoch;       /* 1 after the first recovery */
  uint64_t resume;      /* the first collective that some survivor had not finished, from 0 */
  uint64_t repeat;      /* the collectives from there on that this rank had finished */
  const int *lost;      /* the old ranks that are gone, in order */
  const int *new_ranks; /* by old rank; -1 if it is gone */
  int lost_count, old_size, old_rank; /* the last is -1 for a rank that has just rejoined */
  int joined_count;
  const int *joined; /* the new ranks that have just rejoined, in order */
} rondo_recovery;

/* Makes a communicator usable again after a collective has failed. Every survivor calls it, and
 * all get the same ranks, numbered in their old order, and the same leader. Unfinished requests
 * fail. A rank that is not with the majority gets RONDO_EXCLUDED. After RONDO_TIMEOUT, call it
 * again. `report` may be NULL; otherwise set its `size` first. */
RONDO_API rondo_status rondo_recover(rondo_comm *comm, rondo_recovery *report);

/* Takes in the ranks and cables that are waiting to come back, if any. All ranks call it, like a
 * collective, but it does not count towards `resume`. If it takes anything, it is like a recovery:
 * ranks are numbered anew, groups must be made again, and untaken messages are dropped. If it
 * fails, call rondo_recover. `report` is as there. */
RONDO_API rondo_status rondo_grow(rondo_comm *comm, rondo_recovery *report);

/* Gives the latest report of those two again. A rank that has just rejoined gets that of the
 * rondo_grow which let it in. Set `size` first. */
RONDO_API rondo_status rondo_last_recovery(rondo_comm *comm, rondo_recovery *report);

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
