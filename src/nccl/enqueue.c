/* The stream's part of a call, which needs no kernel. For each step, the stream copies the inputs
 * to a slot, rings the slot's doorbell, waits for the proxy's answer, and copies the outputs back.
 * It starts the next step before that wait, so that copies overlap the cables:
 *
 *   stream:  in 0, ring 0, in 1, ring 1, wait 0, out 0, in 2, ring 2, wait 1, out 1, ...
 *   proxy:                 step 0 ............ | step 1 ........................ | step 2 ...
 *
 * Every argument is a constant, and a batch leaves the doorbells idle. So a graph can replay it any
 * number of times. CUDA promises only that a wait holds up what follows, and a GPU may test it
 * ahead of earlier copies and writes. So the stream also waits for a doorbell to be idle before it
 * rings, and can never take the last answer for the next.
 *
 * Invariant: on this rank, a wait depends only on work that CUDA knows to come before it. CUDA
 * cannot see what a wait on memory is for, and might queue anything else behind it. Hence a group
 * runs on one stream, and events keep a communicator's batches in line, and out of each other's
 * slots. */
#include "enqueue.h"

#include "arithmetic.h"
#include "base/util.h"
#include "communicator.h"
#include "driver.h"

#include <stdlib.h>

struct nccl_capture {
  uint64_t id; /* CUDA's plus one, or 0 outside a capture */
  CUgraph graph;
};

struct nccl_launch {
  struct pool pool;
  VECTOR(CUstream) streams; /* the first gets the work */
  VECTOR(struct nccl_batch *) batches;
  struct nccl_capture capture;
  ncclResult_t result;
};

#define FOR_EACH_BATCH(batch, launch)                                                       \
  for (struct nccl_batch **next = (launch)->batches.items, *(batch);                        \
       next < (launch)->batches.items + (launch)->batches.count && ((batch) = *next, true); \
       next++)

static ncclComm_t comm_of(const struct nccl_batch *batch) { return batch->ops->comm; }
static CUstream stream_of(const struct nccl_launch *l) { return l->streams.items[0]; }
static bool is_captured(const struct nccl_launch *l) { return l->capture.id != 0; }

/* Once work is on the stream there is no way back. A failure then spoils the outputs, and the rest
 * is enqueued all the same, so that the stream and the proxies stay in step. */
static void note(struct nccl_launch *l, ncclResult_t result) {
  if (result == ncclSuccess || l->result != ncclSuccess)
    return;
  l->result = result;
  FOR_EACH_BATCH(batch, l) { proxy_fail(comm_of(batch)->proxy, result); }
}

/* ---- Steps ---- */

enum nccl_direction { TO_SLOT, FROM_SLOT };

static void copy(struct nccl_launch *l, enum nccl_direction direction, const char *host,
                 CUdeviceptr gpu, size_t bytes) {
  note(l, direction == TO_SLOT ? CUDA(cuMemcpyAsync, (uintptr_t)host, gpu, bytes, stream_of(l))
                               : CUDA(cuMemcpyAsync, gpu, (uintptr_t)host, bytes, stream_of(l)));
}

static void copy_piece(struct nccl_launch *l, enum nccl_direction direction, const char *slot,
                       const struct nccl_piece *piece) {
  const struct nccl_op *op = piece->op;
  struct nccl_blocks blocks = direction == TO_SLOT ? piece->input : piece->output;
  size_t size = type_size(op->type), bytes = piece->count * size;
  CUdeviceptr gpu = (direction == TO_SLOT ? op->send : op->recv) + piece->first * size;
  int at_once = piece->count == op->count ? blocks.count : 1; /* whole blocks have no gaps */
  for (int i = 0; i < blocks.count; i += at_once)
    copy(l, direction, slot + blocks.offset + i * bytes, gpu + i * op->count * size,
         at_once * bytes);
  if (direction == TO_SLOT && op->factor.address)
    copy(l, TO_SLOT, slot + piece->factor, op->factor.address, size);
}

/* A message's pieces that lie side by side take one copy, since a stream's queue is short. */
static void copy_step(struct nccl_launch *l, enum nccl_direction direction,
                      const struct nccl_batch *batch, int index) {
  struct nccl_step step = batch->steps.items[index];
  for (const struct nccl_piece *piece = step.pieces; piece < step.end;) {
    struct nccl_piece run = *piece++;
    for (; piece < step.end && piece->op == run.op && kind_is_message(run.op->kind); piece++)
      run.count += piece->count;
    copy_piece(l, direction, comm_of(batch)->staging->slots[index % SLOTS].bytes, &run);
  }
}

static CUdeviceptr doorbell_of(const struct nccl_batch *batch, int index) {
  return comm_of(batch)->staging->slots_on_gpu + index % SLOTS * sizeof(struct nccl_slot) +
         offsetof(struct nccl_slot, doorbell);
}

static bool has_step(const struct nccl_batch *batch, int index) {
  return batch->id != 0 && index >= 0 && index < (int)batch->steps.count;
}

static void set_doorbell(struct nccl_launch *l, CUdeviceptr doorbell, uint32_t value) {
  note(l, CUDA(cuStreamWriteValue32, stream_of(l), doorbell, value, CU_STREAM_WRITE_VALUE_DEFAULT));
}

static void await_doorbell(struct nccl_launch *l, CUdeviceptr doorbell, uint32_t value) {
  note(l, CUDA(cuStreamWaitValue32, stream_of(l), doorbell, value, CU_STREAM_WAIT_VALUE_EQ));
}

static void start_step(struct nccl_launch *l, const struct nccl_batch *batch, int index) {
  if (!has_step(batch, index))
    return;
  CUdeviceptr doorbell = doorbell_of(batch, index);
  await_doorbell(l, doorbell, DOORBELL_IDLE);
  copy_step(l, TO_SLOT, batch, index);
  set_doorbell(l, doorbell, batch->id);
}

static void finish_step(struct nccl_launch *l, const struct nccl_batch *batch, int index) {
  if (!has_step(batch, index))
    return;
  CUdeviceptr doorbell = doorbell_of(batch, index);
  await_doorbell(l, doorbell, DOORBELL_ANSWERED);
  copy_step(l, FROM_SLOT, batch, index);
  set_doorbell(l, doorbell, DOORBELL_IDLE);
}

/* The batches take turns, so that they progress together. All their leading sends come before turn
 * 0, which is the first that may wait for another rank. */
static void enqueue_steps(struct nccl_launch *l) {
  int first = 0, end = 0;
  FOR_EACH_BATCH(batch, l) {
    first = MIN(first, -batch->leading_steps);
    end = MAX(end, (int)batch->steps.count - batch->leading_steps);
  }
  for (int turn = first - 1; turn < end; turn++) {
    FOR_EACH_BATCH(batch, l) { start_step(l, batch, batch->leading_steps + turn + 1); }
    FOR_EACH_BATCH(batch, l) { finish_step(l, batch, batch->leading_steps + turn); }
  }
}

static void enqueue_local_copies(struct nccl_launch *l, const struct nccl_batch *batch) {
  for (const struct nccl_op *op = batch->ops; op < batch->ops + batch->op_count; op++)
    if (op_is_local(op) && op->send != op->recv)
      note(l,
           CUDA(cuMemcpyAsync, op->recv, op->send, op->count * type_size(op->type), stream_of(l)));
}

/* ---- Order among batches, and among streams ---- */

static bool continues_capture(const struct nccl_launch *l, ncclComm_t comm) {
  return is_captured(l) && comm->last_capture == l->capture.id;
}

/* An external event is waited for, or recorded, each time that the graph is launched. */
static ncclResult_t follow_last_batch(const struct nccl_launch *l, ncclComm_t comm) {
  if (continues_capture(l, comm))
    return CUDA(cuStreamWaitEvent, stream_of(l), comm->staging->last_captured, 0);
  return CUDA(cuStreamWaitEvent, stream_of(l), comm->staging->last_batch,
              is_captured(l) ? CU_EVENT_WAIT_EXTERNAL : 0);
}

static ncclResult_t become_last_batch(const struct nccl_launch *l, ncclComm_t comm) {
  CHECK(CUDA(cuEventRecordWithFlags, comm->staging->last_batch, stream_of(l),
             is_captured(l) ? CU_EVENT_RECORD_EXTERNAL : 0));
  if (!is_captured(l))
    return ncclSuccess;
  comm->last_capture = l->capture.id;
  return CUDA(cuEventRecordWithFlags, comm->staging->last_captured, stream_of(l), 0);
}

static ncclResult_t join(const struct nccl_launch *l, CUstream earlier, CUstream later) {
  CUevent event = comm_of(l->batches.items[0])->staging->join;
  CHECK(CUDA(cuEventRecordWithFlags, event, earlier, 0));
  return CUDA(cuStreamWaitEvent, later, event, 0);
}

/* ---- The whole launch ---- */

/* The graph keeps the batch, through its copies and its launches. */
static ncclResult_t hand_to_proxy(const struct nccl_launch *l, struct nccl_batch *batch) {
  if (batch->steps.count == 0)
    return ncclSuccess;
  batch->capture = l->capture.id;
  CHECK(proxy_add(comm_of(batch)->proxy, batch));
  if (!is_captured(l))
    return ncclSuccess;
  CUuserObject keeper;
  CHECK(CUDA(cuUserObjectCreate, &keeper, batch, proxy_release, 1,
             CU_USER_OBJECT_NO_DESTRUCTOR_SYNC));
  return CUDA(cuGraphRetainUserObject, l->capture.graph, keeper, 1, CU_GRAPH_USER_OBJECT_MOVE);
}

static ncclResult_t find_capture(CUstream stream, struct nccl_capture *c) {
  CUstreamCaptureStatus status;
  CHECK(CUDA(cuStreamGetCaptureInfo, stream, &status, &c->id, &c->graph, NULL, NULL));
  if (status == CU_STREAM_CAPTURE_STATUS_INVALIDATED)
    return FAIL(ncclInvalidUsage, "an earlier error has invalidated the stream's capture");
  c->id = status == CU_STREAM_CAPTURE_STATUS_ACTIVE ? c->id + 1 : 0;
  return ncclSuccess;
}

static ncclResult_t check_captures(struct nccl_launch *l) {
  CHECK(find_capture(stream_of(l), &l->capture));
  for (size_t i = 1; i < l->streams.count; i++) {
    struct nccl_capture other;
    CHECK(find_capture(l->streams.items[i], &other));
    if (other.id != l->capture.id)
      return FAIL(ncclInvalidUsage,
                  "a group's streams must all be in the same capture, or in none");
  }
  FOR_EACH_BATCH(batch, l) {
    if (is_captured(l) && !continues_capture(l, comm_of(batch)) &&
        proxy_has_batch_in(comm_of(batch)->proxy, l->capture.id))
      return FAIL(ncclInvalidUsage, "a communicator's calls cannot alternate between two captures");
  }
  return ncclSuccess;
}

static ncclResult_t launch(void *data) {
  struct nccl_launch *l = data;
  CHECK(check_captures(l));
  for (size_t i = 1; i < l->streams.count; i++)
    note(l, join(l, l->streams.items[i], stream_of(l)));
  FOR_EACH_BATCH(batch, l) {
    note(l, hand_to_proxy(l, batch));
    note(l, follow_last_batch(l, comm_of(batch)));
    enqueue_local_copies(l, batch);
  }
  enqueue_steps(l);
  FOR_EACH_BATCH(batch, l) { note(l, become_last_batch(l, comm_of(batch))); }
  for (size_t i = 1; i < l->streams.count; i++)
    note(l, join(l, stream_of(l), l->streams.items[i]));
  return l->result;
}

/* ---- From calls to batches ---- */

static void add_stream(struct nccl_launch *l, CUstream stream) {
  for (size_t i = 0; i < l->streams.count; i++)
    if (l->streams.items[i] == stream)
      return;
  VECTOR_PUSH(&l->pool, &l->streams, stream); /* NOLINT(bugprone-sizeof-expression) */
}

/* By address, which is also the order of the locks. */
static int compare_communicators(const void *first, const void *second) {
  const struct nccl_op *a = first, *b = second;
  return a->comm != b->comm ? COMPARE((uintptr_t)a->comm, (uintptr_t)b->comm)
                            : COMPARE(a->serial, b->serial);
}

static ncclResult_t add_batch(struct nccl_launch *l, const struct nccl_op *ops, size_t count) {
  struct nccl_batch *batch;
  HOLD(ops->comm, "ncclGroupEnd");
  CHECK(proxy_check(ops->comm->proxy));
  if (l->batches.count > 0 &&
      ops->comm->staging->context != comm_of(l->batches.items[0])->staging->context)
    return FAIL(ncclInvalidUsage, "rondo needs all the calls of a group to be for one GPU");
  CHECK(batch_new(ops, count, &batch));
  VECTOR_PUSH(&l->pool, &l->batches, batch); /* NOLINT(bugprone-sizeof-expression) */
  if (l->pool.failed) {
    batch_free(batch);
    return OUT_OF_MEMORY();
  }
  ops->comm->references++; /* until it is enqueued */
  return ncclSuccess;
}

static ncclResult_t prepare(struct nccl_launch *l, struct nccl_op *ops, size_t count) {
  for (size_t i = 0; i < count; i++) {
    ops[i].serial = i;
    add_stream(l, ops[i].stream);
  }
  if (l->pool.failed)
    return OUT_OF_MEMORY();
  qsort(ops, count, sizeof *ops, compare_communicators);
  for (size_t first = 0, end = 0; first < count; first = end) {
    while (end < count && ops[end].comm == ops[first].comm)
      end++;
    CHECK(add_batch(l, ops + first, end - first));
  }
  return ncclSuccess;
}

ncclResult_t enqueue(struct nccl_op *ops, size_t count) {
  struct nccl_launch l = {0};
  ncclResult_t result = prepare(&l, ops, count);
  FOR_EACH_BATCH(batch, &l) { lock_take(&comm_of(batch)->lock); }
  if (result == ncclSuccess)
    result = driver_call_in(ops->comm->staging->context, launch, &l);
  FOR_EACH_BATCH(batch, &l) {
    ncclComm_t comm = comm_of(batch);
    lock_release(&comm->lock);
    if (batch->id != 0)
      proxy_release(batch);
    else
      batch_free(batch);
    communicator_release(&comm);
  }
  pool_free(&l.pool);
  return result;
}
