/* Collectives and messages: from NCCL's arguments to an operation, or to the reason why not. */
#include "arithmetic.h"
#include "base/util.h"
#include "communicator.h"
#include "group.h"

#include <string.h>

/* Of a buffer. Each 8 MiB takes some work to enqueue, so a wild count must not get that far. */
#define MOST_BYTES ((size_t)1 << 40)

/* ---- Operations of reductions ---- */

static ncclResult_t check_type(ncclDataType_t type, const char *function) {
  if ((unsigned)type >= ncclNumTypes)
    return FAIL(ncclInvalidArgument, "%s: there is no type %d", function, (int)type);
  return ncclSuccess;
}

ncclResult_t ncclRedOpCreatePreMulSum(ncclRedOp_t *op, void *factor, ncclDataType_t type,
                                      ncclScalarResidence_t residence, ncclComm_t comm) {
  REQUIRE(op, factor);
  HOLD(comm, __func__);
  CHECK(check_type(type, __func__));
  struct nccl_factor made = {true, type, 0, 0};
  if (residence == ncclScalarHostImmediate)
    memcpy(&made.value, factor, type_size(type));
  else if (residence == ncclScalarDevice)
    made.address = (uintptr_t)factor;
  else
    return FAIL(ncclInvalidArgument, "%s: %d is not a valid ncclScalarResidence_t", __func__,
                (int)residence);
  int index = 0;
  lock_take(&comm->lock);
  while (index < MOST_FACTORS && comm->factors[index].is_set)
    index++;
  if (index < MOST_FACTORS)
    comm->factors[index] = made;
  lock_release(&comm->lock);
  if (index == MOST_FACTORS)
    return FAIL(ncclInvalidUsage, "%s: a communicator has at most %d such operations at once",
                __func__, MOST_FACTORS);
  *op = ncclNumOps + index;
  return ncclSuccess;
}

static ncclResult_t find_factor(ncclComm_t comm, ncclRedOp_t op, const char *function,
                                struct nccl_factor **factor) {
  unsigned index = (unsigned)op - ncclNumOps;
  if (index >= MOST_FACTORS || !comm->factors[index].is_set)
    return FAIL(ncclInvalidArgument, "%s: this communicator has made no operation %d", function,
                (int)op);
  *factor = &comm->factors[index];
  return ncclSuccess;
}

ncclResult_t ncclRedOpDestroy(ncclRedOp_t op, ncclComm_t comm) {
  struct nccl_factor *factor;
  HOLD(comm, __func__);
  CHECK(find_factor(comm, op, __func__, &factor));
  lock_take(&comm->lock);
  factor->is_set = false;
  lock_release(&comm->lock);
  return ncclSuccess;
}

static ncclResult_t set_reduction(struct nccl_op *op, ncclRedOp_t given, const char *function) {
  static const rondo_op built_in[ncclNumOps] = {[ncclSum] = RONDO_SUM,
                                                [ncclProd] = RONDO_PRODUCT,
                                                [ncclMax] = RONDO_MAX,
                                                [ncclMin] = RONDO_MIN,
                                                [ncclAvg] = RONDO_AVERAGE};
  if ((unsigned)given < ncclNumOps) {
    op->reduction = built_in[given];
    return ncclSuccess;
  }
  struct nccl_factor *factor;
  CHECK(find_factor(op->comm, given, function, &factor));
  if (factor->type != op->type)
    return FAIL(ncclInvalidArgument, "%s: the operation was made for another type", function);
  op->reduction = RONDO_SUM;
  op->factor = *factor;
  return ncclSuccess;
}

/* ---- Any call ---- */

static ncclResult_t check_buffers(const struct nccl_op *op, const char *function) {
  bool lacks_input = op_input_blocks(op) > 0 && !op->send;
  bool needs_output = op_output_blocks(op) > 0;
  if (lacks_input || (needs_output && !op->recv))
    return FAIL(ncclInvalidArgument, "%s: the buffer to %s is NULL", function,
                lacks_input ? "send" : "receive in");
  if (op->count >
      MOST_BYTES / type_size(op->type) / MAX(op_input_blocks(op), MAX(op_output_blocks(op), 1)))
    return FAIL(ncclInvalidArgument, "%s: the count %zu makes a buffer of over 1 TiB", function,
                op->count);
  return ncclSuccess;
}

static ncclResult_t check_and_add(struct nccl_op *op, ncclRedOp_t reduction, const char *function) {
  HOLD(op->comm, function);
  CHECK(proxy_check(op->comm->proxy));
  CHECK(check_type(op->type, function));
  op->rank = op->comm->membership.rank;
  op->size = op->comm->membership.size;
  if (op->peer < 0 || op->peer >= op->size)
    return FAIL(ncclInvalidArgument, "%s: there is no rank %d among %d", function, op->peer,
                op->size);
  CHECK(set_reduction(op, reduction, function));
  if (op->count == 0)
    return ncclSuccess;
  CHECK(check_buffers(op, function));
  if (!kind_reduces(op->kind)) {
    op->count *= type_size(op->type);
    op->type = ncclUint8;
  }
  return group_add_call(op);
}

/* Takes the arguments that all calls have from the function in which it stands. */
#define CALL(kind, send, recv, reduction, root_or_peer)                                        \
  group_note(                                                                                  \
      check_and_add(&(struct nccl_op){kind, (uintptr_t)(send), (uintptr_t)(recv), count, type, \
                                      .peer = (root_or_peer), .comm = comm, .stream = stream}, \
                    reduction, __func__))

ncclResult_t ncclAllReduce(const void *send, void *recv, size_t count, ncclDataType_t type,
                           ncclRedOp_t op, ncclComm_t comm, cudaStream_t stream) {
  return CALL(KIND_ALLREDUCE, send, recv, op, 0);
}

ncclResult_t ncclReduceScatter(const void *send, void *recv, size_t count, ncclDataType_t type,
                               ncclRedOp_t op, ncclComm_t comm, cudaStream_t stream) {
  return CALL(KIND_REDUCE_SCATTER, send, recv, op, 0);
}

ncclResult_t ncclReduce(const void *send, void *recv, size_t count, ncclDataType_t type,
                        ncclRedOp_t op, int root, ncclComm_t comm, cudaStream_t stream) {
  return CALL(KIND_REDUCE, send, recv, op, root);
}

ncclResult_t ncclBroadcast(const void *send, void *recv, size_t count, ncclDataType_t type,
                           int root, ncclComm_t comm, cudaStream_t stream) {
  return CALL(KIND_BROADCAST, send, recv, ncclSum, root);
}

ncclResult_t ncclBcast(void *buffer, size_t count, ncclDataType_t type, int root, ncclComm_t comm,
                       cudaStream_t stream) {
  return CALL(KIND_BROADCAST, buffer, buffer, ncclSum, root);
}

ncclResult_t ncclAllGather(const void *send, void *recv, size_t count, ncclDataType_t type,
                           ncclComm_t comm, cudaStream_t stream) {
  return CALL(KIND_ALLGATHER, send, recv, ncclSum, 0);
}

ncclResult_t ncclAlltoAll(const void *send, void *recv, size_t count, ncclDataType_t type,
                          ncclComm_t comm, cudaStream_t stream) {
  return CALL(KIND_ALLTOALL, send, recv, ncclSum, 0);
}

ncclResult_t ncclGather(const void *send, void *recv, size_t count, ncclDataType_t type, int root,
                        ncclComm_t comm, cudaStream_t stream) {
  return CALL(KIND_GATHER, send, recv, ncclSum, root);
}

ncclResult_t ncclScatter(const void *send, void *recv, size_t count, ncclDataType_t type, int root,
                         ncclComm_t comm, cudaStream_t stream) {
  return CALL(KIND_SCATTER, send, recv, ncclSum, root);
}

ncclResult_t ncclSend(const void *send, size_t count, ncclDataType_t type, int peer,
                      ncclComm_t comm, cudaStream_t stream) {
  return CALL(KIND_SEND, send, NULL, ncclSum, peer);
}

ncclResult_t ncclRecv(void *recv, size_t count, ncclDataType_t type, int peer, ncclComm_t comm,
                      cudaStream_t stream) {
  return CALL(KIND_RECEIVE, NULL, recv, ncclSum, peer);
}
