/* The ways to make a communicator. They all wait for its ranks, which NCCL allows even if the
 * configuration asks for no blocking. Its other fields tune what rondo does not have. */
#include "communicator.h"
#include "driver.h"
#include "group.h"

static ncclResult_t make(CUcontext context, struct nccl_membership membership, ncclComm_t *comm) {
  CHECK(communicator_new(context, membership, comm));
  return group_add_communicator(comm);
}

static ncclResult_t init_rank(ncclComm_t *comm, int size, const ncclUniqueId *id, int rank) {
  REQUIRE(comm, id);
  *comm = NULL;
  if (rank < 0 || rank >= size)
    return FAIL(ncclInvalidArgument, "a communicator of %d ranks has no rank %d", size, rank);
  struct nccl_membership membership = {.rank = rank, .size = size};
  CUcontext context;
  CHECK(id_read(id, &membership.id));
  CHECK(driver_current_context(&context));
  return make(context, membership, comm);
}

static ncclResult_t init_all(ncclComm_t *comms, int count, const int *devices) {
  REQUIRE(comms);
  if (count != 1)
    return FAIL(count < 1 ? ncclInvalidArgument : ncclInvalidUsage,
                "ncclCommInitAll: rondo needs a process for each rank, so the count cannot be %d",
                count);
  ncclUniqueId id;
  struct nccl_membership membership = {.size = 1};
  CUcontext context;
  CHECK(ncclGetUniqueId(&id));
  CHECK(id_read(&id, &membership.id));
  CHECK(driver_primary_context(devices ? devices[0] : 0, &context));
  return make(context, membership, comms);
}

static ncclResult_t split(ncclComm_t comm, int color, int key, ncclComm_t *part) {
  REQUIRE(part);
  HOLD(comm, "ncclCommSplit");
  struct nccl_membership membership;
  CHECK(membership_split(&comm->membership, color, key, &membership));
  *part = NULL;
  return membership.size > 0 ? make(comm->staging->context, membership, part) : ncclSuccess;
}

/* Some clients show only the code, and others carry on without NCCL. */
static ncclResult_t report(ncclResult_t result) {
  if (result != ncclSuccess)
    error_print();
  return group_note(result);
}

ncclResult_t ncclCommInitRank(ncclComm_t *comm, int size, ncclUniqueId id, int rank) {
  return report(init_rank(comm, size, &id, rank));
}

ncclResult_t ncclCommInitRankConfig(ncclComm_t *comm, int size, ncclUniqueId id, int rank,
                                    UNUSED ncclConfig_t *config) {
  return report(init_rank(comm, size, &id, rank));
}

/* All ranks give the same ids, so the first is enough. */
ncclResult_t ncclCommInitRankScalable(ncclComm_t *comm, int size, int rank, int id_count,
                                      ncclUniqueId *ids, UNUSED ncclConfig_t *config) {
  return report(init_rank(comm, size, id_count > 0 ? ids : NULL, rank));
}

ncclResult_t ncclCommInitAll(ncclComm_t *comms, int count, const int *devices) {
  return report(init_all(comms, count, devices));
}

ncclResult_t ncclCommSplit(ncclComm_t comm, int color, int key, ncclComm_t *part,
                           UNUSED ncclConfig_t *config) {
  return report(split(comm, color, key, part));
}
