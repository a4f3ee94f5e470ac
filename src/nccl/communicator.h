/* What an ncclComm_t points to. */
#ifndef RONDO_NCCL_COMMUNICATOR_H
#define RONDO_NCCL_COMMUNICATOR_H

#include "meeting.h"
#include "os/lock.h"
#include "proxy.h"

#include <sys/queue.h>

enum { MOST_FACTORS = 256 };

struct ncclComm {
  struct nccl_membership membership;
  struct nccl_staging *staging;
  struct nccl_proxy *proxy; /* NULL until all its ranks have met */
  bool is_suspended;
  atomic_int references;
  LIST_ENTRY(ncclComm) entry;

  struct lock lock;                         /* for enqueueing, and for these */
  uint64_t last_capture;                    /* as a batch has it */
  struct nccl_factor factors[MOST_FACTORS]; /* by operation, from ncclNumOps on */
};

/* The first half of ncclCommInitRank, which waits for no other rank. It takes the membership over,
 * even if it fails. */
ncclResult_t communicator_new(CUcontext context, struct nccl_membership membership,
                              ncclComm_t *comm);

/* The second half. */
ncclResult_t communicator_connect(ncclComm_t comm);

/* Ends the handle. The communicator is freed once no other thread holds it. */
void communicator_end(ncclComm_t comm);

/* Fails unless the handle is a connected communicator's; `function` is named in the cause. Whoever
 * holds it is safe from a watchdog's ncclCommAbort. */
ncclResult_t communicator_hold(ncclComm_t comm, const char *function);
void communicator_release(const ncclComm_t *held);

/* Holds it to the end of the scope, or returns. */
#define HOLD(comm, function)                \
  CHECK(communicator_hold(comm, function)); \
  UNUSED __attribute__((cleanup(communicator_release))) ncclComm_t held = (comm)

#endif
