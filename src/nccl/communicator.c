/* A communicator's life, and the end of the process. */
#include "communicator.h"

#include "driver.h"
#include "embedding.h"
#include "watchdog.h"

#include <math.h>
#include <stdlib.h>
#include <unistd.h>

/* In seconds: how long an exit waits for other ranks to join a collective, and for a message.
 * Nobody needs the message any more, and a program may have left a receive that nothing matches. */
#define TIME_TO_FLUSH 600.0
#define TIME_TO_RECEIVE 10.0

static struct lock lock = LOCK_INITIALIZER;
static LIST_HEAD(, ncclComm) communicators;
static pid_t owner; /* of those, which a child of fork is not */

/* ---- The end of the process ---- */

static bool is_any_receiving(void) {
  ncclComm_t comm = LIST_FIRST(&communicators);
  while (comm && !(comm->proxy && proxy_is_receiving(comm->proxy)))
    comm = LIST_NEXT(comm, entry);
  return comm;
}

/* Other ranks may need the calls that a program has enqueued last, and not waited for. */
static void flush_all(void) {
  double end = clock_now() + TIME_TO_FLUSH;
  lock_take(&lock);
  for (ncclComm_t comm = LIST_FIRST(&communicators); comm;) {
    if (!comm->proxy || staging_await(comm->staging, TIME_TO_RECEIVE))
      comm = LIST_NEXT(comm, entry);
    else if (is_any_receiving() || clock_now() > end)
      break;
  }
  lock_release(&lock);
}

void rondo_nccl_end_program(bool has_succeeded) {
  watchdog_stop();
  if (has_succeeded && owner == getpid())
    flush_all();
}

static void end_process(int status, UNUSED void *data) {
  if (owner != getpid())
    return;
  rondo_nccl_end_program(status == EXIT_SUCCESS);
  job_end_own(status);
}

/* ---- Making ---- */

static bool is_connecting(struct nccl_id id) {
  ncclComm_t comm;
  LIST_FOREACH(comm, &communicators, entry) {
    if (!comm->proxy && comm->membership.id.random == id.random)
      return true;
  }
  return false;
}

static ncclResult_t enrol(ncclComm_t comm) {
  lock_take(&lock);
  if (!owner) /* after the driver's handlers, so that ours runs before them */
    on_exit(end_process, NULL);
  owner = getpid();
  bool is_second = is_connecting(comm->membership.id);
  LIST_INSERT_HEAD(&communicators, comm, entry);
  lock_release(&lock);
  if (is_second)
    return FAIL(ncclInvalidUsage, "rondo needs a process for each rank of a communicator");
  return ncclSuccess;
}

ncclResult_t communicator_new(CUcontext context, struct nccl_membership membership,
                              ncclComm_t *comm) {
  ncclComm_t made = calloc(1, sizeof *made);
  if (!made) {
    membership_end(&membership);
    return OUT_OF_MEMORY();
  }
  made->membership = membership;
  made->references = 1;
  made->lock = (struct lock)LOCK_INITIALIZER;
  ncclResult_t result = enrol(made);
  if (result == ncclSuccess)
    result = staging_take(context, &made->staging);
  if (result == ncclSuccess)
    *comm = made;
  else
    communicator_end(made);
  return result;
}

ncclResult_t communicator_connect(ncclComm_t comm) {
  rondo_comm *group;
  struct nccl_proxy *proxy;
  CHECK(membership_connect(&comm->membership, &group));
  watchdog_configure();
  ncclResult_t result = proxy_start(group, comm->staging, &proxy);
  if (result != ncclSuccess) {
    rondo_finalize(group);
    return result;
  }
  lock_take(&lock);
  comm->proxy = proxy;
  lock_release(&lock);
  return ncclSuccess;
}

/* ---- Holding and ending ---- */

static bool is_listed(ncclComm_t comm) {
  ncclComm_t known = LIST_FIRST(&communicators);
  while (known && known != comm)
    known = LIST_NEXT(known, entry);
  return known;
}

ncclResult_t communicator_hold(ncclComm_t comm, const char *function) {
  lock_take(&lock);
  bool is_known = is_listed(comm), is_connected = is_known && comm->proxy;
  if (is_connected)
    comm->references++;
  lock_release(&lock);
  if (!is_known)
    return FAIL(ncclInvalidArgument, "%s: the communicator %s", function,
                comm ? "has been destroyed, or was never made" : "is NULL");
  if (!is_connected)
    return FAIL(ncclInvalidUsage, "%s: the communicator is still being made", function);
  return ncclSuccess;
}

void communicator_release(const ncclComm_t *held) {
  ncclComm_t comm = *held;
  if (--comm->references > 0)
    return;
  if (comm->proxy)
    proxy_close(comm->proxy);
  else if (comm->staging)
    staging_give_back(comm->staging);
  membership_end(&comm->membership);
  free(comm);
}

void communicator_end(ncclComm_t comm) {
  lock_take(&lock);
  bool is_first = is_listed(comm);
  if (is_first)
    LIST_REMOVE(comm, entry);
  lock_release(&lock);
  if (!is_first)
    return;
  if (comm->proxy)
    proxy_abort(comm->proxy);
  communicator_release(&comm);
}

static ncclResult_t flush(ncclComm_t comm) {
  staging_await(comm->staging, INFINITY);
  return proxy_check(comm->proxy);
}

ncclResult_t ncclCommFinalize(ncclComm_t comm) {
  if (!comm)
    return ncclSuccess;
  HOLD(comm, __func__);
  return flush(comm);
}

ncclResult_t ncclCommDestroy(ncclComm_t comm) {
  if (!comm)
    return ncclSuccess;
  HOLD(comm, __func__);
  ncclResult_t result = flush(comm);
  communicator_end(comm);
  return result;
}

ncclResult_t ncclCommAbort(ncclComm_t comm) {
  if (!comm)
    return ncclSuccess;
  HOLD(comm, __func__);
  communicator_end(comm);
  return ncclSuccess;
}

/* ---- Questions ---- */

ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t *error) {
  REQUIRE(error);
  HOLD(comm, __func__);
  *error = proxy_check(comm->proxy);
  return ncclSuccess;
}

ncclResult_t ncclCommCount(ncclComm_t comm, int *size) {
  REQUIRE(size);
  HOLD(comm, __func__);
  *size = comm->membership.size;
  return ncclSuccess;
}

ncclResult_t ncclCommUserRank(ncclComm_t comm, int *rank) {
  REQUIRE(rank);
  HOLD(comm, __func__);
  *rank = comm->membership.rank;
  return ncclSuccess;
}

ncclResult_t ncclCommCuDevice(ncclComm_t comm, int *device) {
  REQUIRE(device);
  HOLD(comm, __func__);
  *device = comm->staging->device;
  return ncclSuccess;
}
