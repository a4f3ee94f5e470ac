/* rondo: group communication for machines cabled straight to each other. See docs/guides/c.md.
 *
 * A job is a set of processes, called ranks. rondo_init joins the job and gives a communicator, the
 * handle that the other functions take. All ranks of a communicator must make the same collective
 * calls in the same order. <rondo/status.h> describes errors, and what stays usable after each.
 *
 * Threads may share a communicator for collectives, messages and making groups, as long as only one
 * thread at a time uses each request. Any other call needs exclusive use of the communicator,
 * unless its comment says otherwise.
 *
 * The library never exits, prints unasked, raises SIGPIPE or installs a signal handler. A job has
 * two threads of its own, a third with RONDO_PROGRESS=thread, and worker threads on fast cables.
 * These threads take no signals. Descriptors close on exec. A child of fork gets none of the job's
 * connections or ports, and must not use its parent's communicators.
 *
 * A program that is built against one release works with all later ones. For that reason, a struct
 * that the caller allocates starts with a `size` field. Set it to the sizeof the struct, and leave
 * the fields that you do not need at zero. */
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

/* The reduction operations. Integer arithmetic wraps round. MIN and MAX give NaN if any input is
 * NaN. The logical operations give 0 or 1. The logical and bitwise operations take only integers.
 *
 * An average never overflows in a partial result, and lies between the least and the greatest
 * input, so the average of equal values is that value. An infinity or a NaN gives what the true
 * mean gives. The average of integers is the true mean, rounded towards zero, and has the cost and
 * the limits of a reproducible reduction (see below).
 *
 * The partial results of a floating-point sum or product have the call's own type, so a sum of
 * large f16 values can overflow even if they cancel in the end. A floating-point result has the
 * same bits on every rank and in every run. The order of the additions depends only on the
 * topology, the call, RONDO_ALGORITHM, each cable's latency and bandwidth (whose defaults depend on
 * the transport), and the version of rondo. The processor decides only the sign of a NaN that
 * arithmetic produces. Reductions, including your own, run in the default rounding mode without
 * flush-to-zero, and the thread's own mode is restored before a call returns.
 *
 * With `reproducible` in the options, each element is combined in rank order, starting from rank 0
 * of the communicator, so the result depends only on the inputs and their ranks. The built-in
 * operations then work on f16 and bf16 in f32, and round once at the end. Your own operation gets
 * the running total as `left`. All ranks must have the same setting, or rondo_init fails. On some
 * hundreds of ranks whose cabling is not symmetric, a reproducible reduce-scatter can fail with
 * RONDO_TOO_LARGE. */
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

/* Return a name such as "f32" or "sum", or NULL for a value that is not built in. */
RONDO_API const char *rondo_type_name(rondo_type type);
RONDO_API const char *rondo_op_name(rondo_op op);

/* Returns the bytes in one element, or 0 if there is no such type. */
RONDO_API size_t rondo_type_size(rondo_type type);

/* ---- Starting and ending ---- */

/* Zero or NULL means the default. Each field has the meaning of the variable named beside it,
 * which docs/reference/settings.md describes. */
typedef struct rondo_options {
  size_t size;               /* sizeof(rondo_options) */
  int rank;                  /* RONDO_RANK; -1 to have it found */
  int ranks;                 /* RONDO_SIZE */
  const char *topology;      /* RONDO_TOPOLOGY */
  const char *hostfile;      /* RONDO_HOSTFILE */
  const char *cluster;       /* RONDO_CLUSTER */
  const char *secret;        /* RONDO_SECRET */
  const char *secret_file;   /* RONDO_SECRET_FILE */
  const char *transport;     /* RONDO_TRANSPORT */
  const char *algorithm;     /* RONDO_ALGORITHM */
  const char *job;           /* RONDO_JOB */
  double latency;            /* RONDO_LATENCY, in seconds */
  double bandwidth;          /* RONDO_BANDWIDTH, in bytes a second */
  double failure_timeout;    /* RONDO_FAILURE_TIMEOUT, in seconds */
  double connect_timeout;    /* RONDO_CONNECT_TIMEOUT, in seconds */
  int port;                  /* RONDO_PORT */
  int insecure;              /* RONDO_INSECURE */
  int local;                 /* RONDO_LOCAL */
  int verbose;               /* RONDO_VERBOSE */
  const char *profile;       /* RONDO_PROFILE */
  const char *host;          /* RONDO_HOST */
  const char *progress;      /* RONDO_PROGRESS */
  const char *stats;         /* RONDO_STATS */
  int reproducible;          /* RONDO_REPRODUCIBLE */
  int rejoin;                /* RONDO_REJOIN */
  int local_rank;            /* RONDO_LOCAL_RANK */
  int local_ranks;           /* RONDO_LOCAL_SIZE */
  const char *encrypt;       /* RONDO_ENCRYPT */
  size_t threads;            /* RONDO_THREADS */
  const char *machine_limit; /* RONDO_MACHINE_LIMIT */
} rondo_options;

/* Fills in the options from the environment, for a program that wants to change some of them before
 * rondo_init. Set `size` first. */
RONDO_API rondo_status rondo_options_from_environment(rondo_options *options);

/* Returns nonzero if this process is one rank of a job. That is so if a launcher or RONDO_RANK
 * gives its rank, or if it can find its rank because RONDO_CLUSTER is auto or lists other
 * machines. */
RONDO_API int rondo_is_launched(void);

/* Joins a job, and returns once all its ranks have joined. If `options` is NULL, the options come
 * from the environment. Free the communicator with rondo_finalize. Threads that call this at the
 * same time each need a different `job` in their options.
 *
 * It returns RONDO_TIMEOUT if a neighbour does not start within the connect timeout, and
 * RONDO_MISMATCH if ranks differ in their secret, build, cluster or settings. It also fails if a
 * rank dies before all have connected.
 *
 * With `rejoin`, the process takes the place of a lost rank in a running job, and the call returns
 * when the job's rondo_grow does. The process needs the settings, the rank and the cabling that it
 * had at the job's start, and must register its own operations again. The status is RONDO_TIMEOUT
 * if no running job lacks this rank, or if the job does not call rondo_grow within the connect
 * timeout. It is RONDO_EXCLUDED if the job ends first. A rank that was excluded can rejoin without
 * restarting, after rondo_finalize. */
RONDO_API rondo_status rondo_init(const rondo_options *options, rondo_comm **comm);

/* Announces that this rank will make no more calls on this one communicator, and returns at once.
 * Any thread may call it. The communicator still needs rondo_finalize.
 *
 * Another rank gets RONDO_PEER_FAILED if it waits there for a message from this rank, or for a
 * collective that this rank has not started. The others can then recover as after a death. On this
 * rank, pending receives end with RONDO_INVALID, and so does a send that is tested or waited for.
 * The remaining sends, and the collectives that have started, continue to run and to use their
 * buffers. Leaving while another thread is still making a group fails the job.
 *
 * `reason` is NULL unless the program has failed. If a reason is given on the job's communicator,
 * the other ranks' errors quote it. rondo_finalize then waits only until this rank has relayed
 * nothing for 5 s, even if collectives are unfinished. */
RONDO_API rondo_status rondo_leave(rondo_comm *comm, const char *reason);

/* Frees a communicator and its requests, even if the call fails. It is safe to call after any
 * failure, and does not repeat a failure that an earlier call returned. Accepts NULL.
 *
 * For a job, it leaves the job and all its groups, as rondo_leave does. It then relays data for the
 * other ranks until they have left too, or begin a recovery. Sends and receives that other threads
 * wait for in the job's groups end with RONDO_INVALID. A process that exits without this call looks
 * dead to the other ranks. With `stats` in the options, rank 0 reports the statistics here, unless
 * the job ends in a failure.
 *
 * For a group, it waits only for the collectives that this rank has started in the group, and
 * withdraws the rank's unfinished sends. Every group must be finalized, either before or after the
 * communicator that it was made from. */
RONDO_API rondo_status rondo_finalize(rondo_comm *comm);

/* Return this process's rank, from 0, and the number of ranks; or -1 for a NULL communicator.
 * rondo_recover and rondo_grow may change both. */
RONDO_API int rondo_rank(const rondo_comm *comm);
RONDO_API int rondo_size(const rondo_comm *comm);

/* Returns the winner of the last election, which is the same on all ranks. rondo_init holds an
 * election without priorities, so the first leader is rank 0. */
RONDO_API int rondo_leader(const rondo_comm *comm);

/* Elects a new leader: the rank with the highest priority, or among equals the lowest rank. All
 * ranks call this, like a collective. */
RONDO_API rondo_status rondo_elect_leader(rondo_comm *comm, uint64_t priority);

/* ---- Collectives ----
 *
 * Counts are in elements. Where a buffer has a block for each rank, `count` is the length of one
 * block, and the blocks lie in rank order. Buffers need no alignment, and a buffer that a rank does
 * not use may be NULL.
 *
 * The two buffers may overlap only in the in-place form that a function's comment gives. Any other
 * overlap is refused. An input that is not in place is never written, even by a call that fails.
 * After a failure the output is undefined, and so is the input of an in-place call. If ranks make
 * different calls, the status is RONDO_MISMATCH, and no rank returns data from a rank that made a
 * different call.
 *
 * The first call of a collective with a given size and root makes a plan. A rank keeps up to 256
 * plans, and a call whose plan is kept allocates no memory. */

/* Every rank gets the element-wise reduction of all ranks' inputs, with the same bits. Both buffers
 * hold `count` elements. In place, send == recv. */
RONDO_API rondo_status rondo_allreduce(rondo_comm *comm, const void *send, void *recv, size_t count,
                                       rondo_type type, rondo_op op);

/* Rank r gets block r of the reduction. `send` holds a block for each rank, and `recv` holds one
 * block. In place, `recv` points to this rank's block of `send`. */
RONDO_API rondo_status rondo_reduce_scatter(rondo_comm *comm, const void *send, void *recv,
                                            size_t count, rondo_type type, rondo_op op);

/* The root gets the reduction. Both buffers hold `count` elements, and only the root uses `recv`.
 * In place, send == recv. */
RONDO_API rondo_status rondo_reduce(rondo_comm *comm, const void *send, void *recv, size_t count,
                                    rondo_type type, rondo_op op, int root);

/* Every rank gets every rank's block. `send` holds one block, and `recv` holds a block for each
 * rank. In place, `send` points to this rank's block of `recv`. */
RONDO_API rondo_status rondo_allgather(rondo_comm *comm, const void *send, void *recv, size_t count,
                                       rondo_type type);

/* Works like rondo_allgather, but rank r's block has counts[r] elements. See "Uneven collectives"
 * below. */
RONDO_API rondo_status rondo_allgatherv(rondo_comm *comm, const void *send, void *recv,
                                        const size_t *counts, rondo_type type);

/* Block j of rank i's input becomes block i of rank j's output. Both buffers hold a block for each
 * rank. There is no in-place form. */
RONDO_API rondo_status rondo_alltoall(rondo_comm *comm, const void *send, void *recv, size_t count,
                                      rondo_type type);

/* Every rank gets the `count` elements of the root's buffer. */
RONDO_API rondo_status rondo_broadcast(rondo_comm *comm, void *buffer, size_t count,
                                       rondo_type type, int root);

/* The root gets every rank's block. `send` holds one block. Only the root uses `recv`, which holds
 * a block for each rank. In place, the root's `send` points to its own block of `recv`. */
RONDO_API rondo_status rondo_gather(rondo_comm *comm, const void *send, void *recv, size_t count,
                                    rondo_type type, int root);

/* Rank r gets block r of the root's input. Only the root uses `send`, which holds a block for each
 * rank. `recv` holds one block. In place, the root's `recv` points to its own block of `send`. */
RONDO_API rondo_status rondo_scatter(rondo_comm *comm, const void *send, void *recv, size_t count,
                                     rondo_type type, int root);

/* Returns once every rank has called it. */
RONDO_API rondo_status rondo_barrier(rondo_comm *comm);

/* ---- Uneven collectives ----
 *
 * In these calls and rondo_allgatherv, rank r's block has counts[r] elements. The blocks lie in
 * rank order with no gaps. All ranks give the same counts, except in rondo_alltoallv. The buffers
 * and the in-place forms are otherwise those of the call without the v. */

/* Rank r gets block r of the reduction. */
RONDO_API rondo_status rondo_reduce_scatterv(rondo_comm *comm, const void *send, void *recv,
                                             const size_t *counts, rondo_type type, rondo_op op);

/* The root gets every rank's block. */
RONDO_API rondo_status rondo_gatherv(rondo_comm *comm, const void *send, void *recv,
                                     const size_t *counts, rondo_type type, int root);

/* Rank r gets block r of the root's input. */
RONDO_API rondo_status rondo_scatterv(rondo_comm *comm, const void *send, void *recv,
                                      const size_t *counts, rondo_type type, int root);

/* Each rank gives only its own counts: it sends send_counts[r] elements to rank r, and receives
 * recv_counts[r] elements from rank r. If a sender and its receiver disagree, the status is
 * RONDO_MISMATCH. The call first gathers all ranks' counts, which adds the time of an allgather. */
RONDO_API rondo_status rondo_alltoallv(rondo_comm *comm, const void *send,
                                       const size_t *send_counts, void *recv,
                                       const size_t *recv_counts, rondo_type type);

/* ---- Groups ----
 *
 * A group is a communicator that holds some of the ranks of a parent, which is the job or another
 * group. The members need not share a cable. Every collective and every message works on a group,
 * and different groups run at the same time. A group starts with its parent's timeout and
 * user-defined operations. Free it with rondo_finalize.
 *
 * A failure anywhere in the job fails every group, even one that does not contain the lost rank.
 * Calls on the group then return RONDO_PEER_FAILED, also after the job has recovered. Finalize the
 * group, and make it again from the new ranks. */

/* Divides the ranks into groups. All ranks of `comm` call this, and those that give the same
 * `color` form one group. Members are ordered by `key`, and among equal keys by their rank in
 * `comm`. A rank that gives a negative colour gets NULL. */
RONDO_API rondo_status rondo_split(rondo_comm *comm, int color, int key, rondo_comm **group);

/* Makes a group of the `count` ranks in `ranks`, in that order. Only the members call this, all
 * with the same list. The tag, 0 or more, tells apart groups that are made at the same time. */
RONDO_API rondo_status rondo_group(rondo_comm *comm, const int *ranks, int count, int tag,
                                   rondo_comm **group);

/* ---- Messages ----
 *
 * Any rank can send to any other, and each communicator has its own messages. Tags are 0 or more. A
 * receive takes the first message that matches its source and tag, which may be RONDO_ANY_RANK and
 * RONDO_ANY_TAG. As in MPI, messages from one rank match in the order in which they were sent, and
 * receives match in the order in which they were started. A message that has not been received
 * never holds up a collective or another message. It is dropped if the job fails.
 *
 * A wait that can never end fails the job. That is a wait for a rank that has left, or for any rank
 * once all the others have left. A rank may wait for a message from itself only if its process has
 * another thread that could send one. */

enum { RONDO_ANY_RANK = -1, RONDO_ANY_TAG = -1 };

/* Describes the message that a receive or a probe has found. `source` is the sender's rank at the
 * time when the call returns, or -1 if the sender has been lost by then. Later releases will not
 * add to this struct. */
typedef struct rondo_arrival {
  int source, tag;
  size_t length; /* in bytes */
} rondo_arrival;

/* Sends a message, and returns once the buffer may be used again. A message of up to 32 KiB is sent
 * at once, as long as the receiver holds less than 512 KiB from this sender. Any other send waits
 * for a matching receive, so two ranks that both send before they receive can deadlock. Success
 * does not mean that the message was received: a message that is sent at once succeeds even if its
 * receiver has left. */
RONDO_API rondo_status rondo_send(rondo_comm *comm, const void *buffer, size_t bytes, int to,
                                  int tag);

/* Waits for a matching message, and copies it into the buffer. `arrival` may be NULL. If the
 * message is longer than `capacity` bytes, the call fills in `arrival`, leaves the message queued,
 * and returns RONDO_TOO_LARGE. */
RONDO_API rondo_status rondo_receive(rondo_comm *comm, void *buffer, size_t capacity, int from,
                                     int tag, rondo_arrival *arrival);

/* Sends and receives at the same time, so that ranks which send to each other cannot deadlock. */
RONDO_API rondo_status rondo_send_receive(rondo_comm *comm, const void *send, size_t bytes, int to,
                                          int send_tag, void *recv, size_t capacity, int from,
                                          int recv_tag, rondo_arrival *arrival);

/* Waits for a message that a receive would match, describes it in `arrival`, and leaves it
 * queued. */
RONDO_API rondo_status rondo_probe(rondo_comm *comm, int from, int tag, rondo_arrival *arrival);

/* Works like rondo_probe, but does not wait. It sets *found to say whether a message matches. */
RONDO_API rondo_status rondo_iprobe(rondo_comm *comm, int from, int tag, rondo_arrival *arrival,
                                    int *found);

/* ---- Non-blocking calls ----
 *
 * Each of these starts the blocking call of the same name, and gives a request. Do not touch the
 * buffers or the rondo_arrival until the request has ended. Arrays of counts are copied. If a call
 * fails to start, it gives a NULL request and has no later effect. A communicator's collectives run
 * in the order in which they were started.
 *
 * Every call that tests or waits advances all of the job's requests, and also the requests that the
 * calling thread has started on other jobs. With RONDO_PROGRESS=thread, which each rank may choose
 * for itself, a background thread advances them at all times. Messages advance in the background
 * with either setting. */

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

/* Makes what progress it can without waiting, and sets *done to say whether the request has ended.
 * If the request has ended, in success or failure, the call frees it, sets *request to NULL and
 * returns the request's status. The buffers then belong to the program again. A NULL request counts
 * as done. */
RONDO_API rondo_status rondo_test(rondo_request **request, int *done);

/* Works like rondo_test, for a request that may never be matched. If no rank is left that could
 * match a send or a receive, rondo_test and rondo_wait fail the job. rondo_poll leaves such a
 * request unfinished, and the request keeps its buffer. */
RONDO_API rondo_status rondo_poll(rondo_request **request, int *done);

/* Waits until the request has ended, frees it, sets *request to NULL and returns its status. */
RONDO_API rondo_status rondo_wait(rondo_request **request);

/* Works like rondo_wait on whichever request ends first, and sets *index to its position. The
 * requests may be messages or collectives, and must all belong to one job or its groups. NULL
 * entries are skipped. If all are NULL, *index is -1. */
RONDO_API rondo_status rondo_wait_any(rondo_request **requests, int count, int *index);

/* Gives a file descriptor for poll or an event loop. The communicator owns the descriptor. It
 * becomes readable when one of the communicator's requests may have ended. Read 8 bytes from it,
 * which never blocks, and then test the requests. A collective advances while the program is in its
 * event loop only with RONDO_PROGRESS=thread. */
RONDO_API rondo_status rondo_completion_descriptor(rondo_comm *comm, int *descriptor);

/* ---- Memory that RDMA sends without a copy ----
 *
 * A registration belongs to the job, whichever of the job's communicators is passed. Transports
 * other than RDMA ignore registrations. */

/* rondo_register registers a range of memory, and rondo_deregister takes the range's start address.
 * The memory must stay mapped and writable until it is deregistered, or until the job and all its
 * groups are finalized. No unfinished request may be using the memory at that time. */
RONDO_API rondo_status rondo_register(rondo_comm *comm, void *memory, size_t bytes);
RONDO_API rondo_status rondo_deregister(rondo_comm *comm, void *memory);

/* Suspend and resume a registration, for memory that may be freed without warning. While a
 * registration has been suspended more often than resumed, its pages stay pinned, but calls treat
 * its addresses as unregistered and copy the data. Resume a registration only if the memory is
 * known not to have been freed in the meantime, and otherwise deregister it. */
RONDO_API rondo_status rondo_suspend_registration(rondo_comm *comm, void *memory);
RONDO_API rondo_status rondo_resume_registration(rondo_comm *comm, void *memory);

/* rondo_allocate gives zeroed, registered memory. The memory lasts until rondo_free, or until the
 * job and all its groups are finalized. A child of fork does not inherit it. rondo_free accepts
 * NULL. */
RONDO_API rondo_status rondo_allocate(rondo_comm *comm, size_t bytes, void **memory);
RONDO_API rondo_status rondo_free(rondo_comm *comm, void *memory);

/* ---- Aborting ---- */

/* Fails the job. This rank's calls and requests end with RONDO_ABORTED. Those of the other ranks
 * end with RONDO_PEER_FAILED, and their errors quote `reason`. No rank is lost, and the job can go
 * on after rondo_recover. Any thread may call this until the communicator is finalized, but a
 * signal handler must not. */
RONDO_API rondo_status rondo_abort(rondo_comm *comm, const char *reason);

/* Returns nonzero to abort. */
typedef int rondo_interrupt_function(void *context);

/* Sets a function that can abort a waiting call, as rondo_abort does. While a call on the job or on
 * any of its groups waits, the waiting thread calls the function every 50 ms. To react to a signal,
 * set a flag in the handler and return that flag from the function. NULL removes the function. */
RONDO_API rondo_status rondo_set_interrupt(rondo_comm *comm, rondo_interrupt_function *function,
                                           void *context);

/* ---- Your own operations ---- */

/* Sets result[i] = left[i] op right[i] for `count` records. `result` may be `left` or `right`. */
typedef void rondo_op_function(const void *left, const void *right, void *result, size_t count,
                               void *context);

/* Registers a reduction operation, which must be associative and commutative. All ranks must
 * register their operations in the same order. The function always gets whole records of
 * `record_size` bytes; 0 means one element of the call's type. Collectives still count elements,
 * and a count must make a whole number of records. The function may run on one of the library's
 * threads. */
RONDO_API rondo_status rondo_op_create(rondo_comm *comm, rondo_op_function *function, void *context,
                                       size_t record_size, rondo_op *op);

/* Frees an operation, whose number may then be reused. Requests that use it are not affected. */
RONDO_API rondo_status rondo_op_free(rondo_comm *comm, rondo_op op);

/* ---- Surviving failures; see docs/how-it-works/recovery.md ----
 *
 * Recovery, growth and the reliable calls need a job from rondo_init. They do not work over MPI or
 * over another transport that the program supplies. */

/* Sets the longest time that each later call may wait: at least 1 ms, or 0, the default, for no
 * limit. A call that waits longer returns RONDO_TIMEOUT. That fails the job, unless the call is
 * rondo_recover or a reliable call. A timeout is the only way to notice a rank that hangs but is
 * still alive. rondo_finalize applies the timeout only once all ranks have left, or the job has
 * failed. */
RONDO_API rondo_status rondo_set_timeout(rondo_comm *comm, double seconds);

/* The result of a recovery or a growth. The arrays belong to the communicator, and last until its
 * next rondo_recover or rondo_grow.
 *
 * `resume` counts the collectives and the calls of rondo_elect_leader on the job's own
 * communicator, from 0 at rondo_init. The next such call takes that number. Nothing else counts:
 * not a refused call, a growth, a calibration, a trace, rondo_elect_on, a message, the making of a
 * group or a call in a group.
 *
 * A collective can succeed on some ranks and fail on others, so a rank may have to make `repeat`
 * collectives again. `repeat` is at most 1 if every call is an allreduce, an allgather or a
 * barrier. The root of a broadcast can be further ahead. */
typedef struct rondo_recovery {
  size_t size;          /* sizeof(rondo_recovery) */
  uint64_t epoch;       /* 1 after the first recovery */
  uint64_t resume;      /* the first collective that some survivor had not finished */
  uint64_t repeat;      /* how many collectives, from that one on, this rank had finished */
  const int *lost;      /* the old numbers of the lost ranks, in order */
  const int *new_ranks; /* each old rank's new number, or -1 if it was lost */
  int lost_count, old_size, old_rank; /* old_rank is -1 on a rank that has just rejoined */
  int joined_count;
  const int *joined; /* the new numbers of the ranks that have just rejoined, in order */
} rondo_recovery;

/* Makes the job's communicator usable again after a failure. Every survivor calls this, and it
 * waits until every connected rank has done so. All get the same set of ranks, renumbered in their
 * old order, and the same leader. The leader stays if it has survived, and otherwise the lowest
 * rank leads. Unfinished requests fail. `report` may be NULL; otherwise set its `size` first.
 *
 * At most one side of a partition goes on: the side with more than half of the ranks, or with
 * exactly half including rank 0. Every other rank gets RONDO_EXCLUDED. A crash cannot be told from
 * a partition, so a job of two ranks does not survive the loss of rank 0.
 *
 * After RONDO_TIMEOUT, call this function again. A rank that dies late in the recovery may remain
 * in the job. The next call then fails, and the next recovery removes that rank. */
RONDO_API rondo_status rondo_recover(rondo_comm *comm, rondo_recovery *report);

/* Adds to the job any lost ranks and cables that are waiting to come back. All ranks call this,
 * like a collective. If nothing is waiting, it costs one barrier. If it fails, call rondo_recover.
 * `report` may be NULL; otherwise set its `size` first.
 *
 * A rank that rejoins takes its old place in the order, which may change the numbers of the others.
 * The leader stays. No message is lost or reordered, and unfinished requests continue. Groups keep
 * their members and their routes, so make a group again to include a rank or a cable that has come
 * back. */
RONDO_API rondo_status rondo_grow(rondo_comm *comm, rondo_recovery *report);

/* Gives the report of the latest rondo_recover or rondo_grow again. A rank that has just rejoined
 * gets the report of the rondo_grow that admitted it. Set `size` first. */
RONDO_API rondo_status rondo_last_recovery(rondo_comm *comm, rondo_recovery *report);

/* ---- Reliable delivery ----
 *
 * The next four calls work during and after a failure, without a recovery. If k node-disjoint paths
 * join two ranks, their messages arrive exactly once and in order, even with k - 1 other ranks dead
 * or frozen. The ranks on the way relay in the background, and need not call rondo. At most 64
 * paths are used. A message must be under 4 GiB, and is held whole in the receiver's memory. A
 * sender is held back while 16 MiB or 1,024 of its earlier messages wait to be received at one
 * rank.
 *
 * A call returns RONDO_PEER_FAILED if no path is left, if it sends to a rank that has left, or if
 * it waits for a rank that has left or is in rondo_recover. Neither that status nor RONDO_TIMEOUT
 * fails the communicator. A receive or a broadcast that timed out can be made again. If a send
 * fails or its sender dies, the message arrives once or not at all; for a broadcast, that may
 * differ from rank to rank.
 *
 * Messages outlast a growth and a recovery, with two exceptions. rondo_recover frees the messages
 * from lost ranks. And a broadcast fails if it is still on its way when a recovery has to take a
 * cable back to keep a rank. */

/* Sends a copy of the message along each disjoint path to rank `to`, and returns once one copy has
 * reached that rank's library. */
RONDO_API rondo_status rondo_reliable_send(rondo_comm *comm, const void *buffer, size_t bytes,
                                           int to);

/* Works like rondo_reliable_send, but each path carries only a Reed-Solomon share of the message.
 * Up to `spare_paths` paths may fail without causing a delay, and 0 is fastest. If more fail, the
 * send starts again on the remaining paths once the failures are detected. The shares are not
 * encryption: a rank on a path can read the data that it relays. */
RONDO_API rondo_status rondo_striped_send(rondo_comm *comm, const void *buffer, size_t bytes,
                                          int to, int spare_paths);

/* Receives the next message that rank `from` sent with rondo_reliable_send or rondo_striped_send,
 * and sets *bytes to its length, unless `bytes` is NULL. If the message is longer than `capacity`,
 * the call sets *bytes, leaves the message queued, and returns RONDO_TOO_LARGE. */
RONDO_API rondo_status rondo_reliable_receive(rondo_comm *comm, void *buffer, size_t capacity,
                                              int from, size_t *bytes);

/* Gives the root's buffer to every rank that is still connected to the root. All those ranks call
 * this, and the root does not wait for the others. If ranks give different lengths, the
 * communicator fails: every rank gets RONDO_MISMATCH in its current or next call, and the recovery
 * drops all broadcasts that have not been received. */
RONDO_API rondo_status rondo_reliable_broadcast(rondo_comm *comm, void *buffer, size_t bytes,
                                                int root);

/* ---- Inspection and measurement ---- */

/* Returns the cabling that plans use. The communicator owns the topology, which lasts until the
 * next rondo_recover or rondo_grow. */
RONDO_API const rondo_topology *rondo_comm_topology(const rondo_comm *comm);

/* Describes one of this rank's links, counted from 0, or returns NULL after the last. The text is
 * for people to read, and gives the addresses in use and whether the link is encrypted. For a
 * group, it says whether the link is direct or relayed, and why. Ranks and cables have the numbers
 * that they had at the job's start. */
RONDO_API const char *rondo_link_description(const rondo_comm *comm, int link);

typedef struct rondo_explanation {
  size_t size; /* sizeof(rondo_explanation) */
  char algorithm[32];
  size_t steps, segments;
  double predicted;     /* seconds, by the α-β model, where latencies on one link overlap */
  double limit;         /* seconds if only rates counted; 0 if the cables state none */
  double machine_bound; /* seconds, if only the machines' own limits counted; or 0 */
} rondo_explanation;

/* Gives the algorithm that a call would use, and its predicted time. Other ranks take no part. Set
 * `size` first. */
RONDO_API rondo_status rondo_explain(rondo_comm *comm, rondo_collective collective, size_t count,
                                     rondo_type type, int root, rondo_explanation *explanation);

/* Measures every cable of rondo_comm_topology, which takes a few seconds. All ranks call this, and
 * all get the same figures. Each array needs an entry for each cable: a latency in seconds, and a
 * bandwidth in bytes a second. */
RONDO_API rondo_status rondo_calibrate(rondo_comm *comm, double *latencies, double *bandwidths);

/* Measures how much each machine can carry with all its cables in use at once. All ranks call this,
 * with the `bandwidths` from rondo_calibrate. `limits` and `obstacles` have an entry for each rank.
 *
 * limits[r] is the limit of rank r's machine, in bytes a second. It is 0 if the machine's cables
 * all keep their rates, or if the machine has several stated limits, which one figure cannot
 * describe. It is also 0 if something prevented the measurement. obstacles[r] is then a text that
 * says what, and that stays valid; otherwise obstacles[r] is NULL. */
RONDO_API rondo_status rondo_calibrate_limits(rondo_comm *comm, const double *bandwidths,
                                              double *limits, const char **obstacles);

/* Returns the seconds that this process's threads have spent inside rondo polling for data that had
 * not yet arrived. Subtract it from the processor time to get the time spent on work. */
RONDO_API double rondo_polling_time(void);

/* Start and stop a trace. All ranks call both functions, with no request pending. In between, each
 * rank records its first half million sends, receives and reductions. A rank that passes a file to
 * rondo_trace_stop gets the records of all ranks in that file, as a Perfetto trace. If a rank had
 * more events than it could record, the file is still written, and all ranks get RONDO_TOO_LARGE. A
 * file that cannot be written does not fail the communicator. */
RONDO_API rondo_status rondo_trace_start(rondo_comm *comm);
RONDO_API rondo_status rondo_trace_stop(rondo_comm *comm, FILE *file);

#endif
