#include "group.h"

#include "base/util.h"
#include "communicator.h"
#include "enqueue.h"

#include <stdlib.h>

struct nccl_newcomer {
  ncclComm_t comm, *handle;
};

struct nccl_group {
  int depth;
  ncclResult_t result;
  struct pool pool;
  VECTOR(struct nccl_op) calls;
  VECTOR(struct nccl_newcomer) newcomers;
};

static _Thread_local struct nccl_group open_group;

ncclResult_t group_note(ncclResult_t result) {
  if (open_group.depth > 0 && open_group.result == ncclSuccess)
    open_group.result = result;
  return result;
}

ncclResult_t ncclGroupStart(void) {
  open_group.depth++;
  return ncclSuccess;
}

ncclResult_t group_add_call(const struct nccl_op *op) {
  ncclGroupStart();
  VECTOR_PUSH(&open_group.pool, &open_group.calls, *op);
  return ncclGroupEnd();
}

ncclResult_t group_add_communicator(ncclComm_t *comm) {
  ncclGroupStart();
  size_t before = open_group.newcomers.count;
  VECTOR_PUSH(&open_group.pool, &open_group.newcomers, (struct nccl_newcomer){*comm, comm});
  if (open_group.newcomers.count == before) {
    communicator_end(*comm);
    *comm = NULL;
  }
  return ncclGroupEnd();
}

static int compare_ids(const void *first, const void *second) {
  const struct nccl_newcomer *a = first, *b = second;
  return COMPARE(a->comm->membership.id.random, b->comm->membership.id.random);
}

/* In the order of their ids, which is the same on all ranks, whatever the order of their calls. */
static void connect_newcomers(struct nccl_group *g) {
  if (g->newcomers.count > 1)
    qsort(g->newcomers.items, g->newcomers.count, sizeof *g->newcomers.items, compare_ids);
  for (size_t i = 0; i < g->newcomers.count; i++) {
    struct nccl_newcomer *n = &g->newcomers.items[i];
    if (g->result == ncclSuccess)
      g->result = communicator_connect(n->comm);
    if (g->result != ncclSuccess) {
      communicator_end(n->comm);
      *n->handle = NULL;
    }
  }
}

ncclResult_t ncclGroupEnd(void) {
  if (open_group.depth == 0)
    return FAIL(ncclInvalidUsage, "ncclGroupEnd: this thread has started no group");
  if (open_group.pool.failed)
    group_note(OUT_OF_MEMORY());
  if (--open_group.depth > 0)
    return ncclSuccess;
  struct nccl_group g = open_group;
  open_group = (struct nccl_group){0};
  connect_newcomers(&g);
  if (g.result == ncclSuccess && g.calls.count > 0)
    g.result = enqueue(g.calls.items, g.calls.count);
  pool_free(&g.pool);
  return g.result;
}

/* It must end the group, or the thread's later calls would be kept back without a word. */
ncclResult_t ncclGroupSimulateEnd(UNUSED ncclSimInfo_t *estimate) {
  group_note(NOT_IMPLEMENTED());
  if (open_group.depth > 0)
    ncclGroupEnd();
  return ncclInvalidUsage;
}
