/* Memory that the program registers with rondo, or gets from it. The calls behave alike on every
 * transport, so that a program which is right without RDMA is right with it. */
#include "comm/comm.h"
#include "os/system.h"

#include <stdlib.h>

struct registration {
  LIST_ENTRY(registration) entry;
  struct iovec memory;
  bool is_ours;
};

static struct registration *find(const struct node *node, const void *start) {
  struct registration *r = LIST_FIRST(&node->registrations);
  while (r && r->memory.iov_base != start)
    r = LIST_NEXT(r, entry);
  return r;
}

static rondo_status add(struct node *node, struct iovec memory, bool is_ours) {
  const struct rdma *rdma = &node->job.rdma;
  if (find(node, memory.iov_base))
    return FAIL(RONDO_INVALID, "that memory is registered already");
  struct registration *r = malloc(sizeof *r);
  if (!r)
    return FAIL_NO_MEMORY();
  struct rdma_refusal refusal;
  if (rdma->module && !rdma->module->add_memory(rdma->domain, memory, is_ours, &refusal)) {
    free(r);
    return FAIL(RONDO_SYSTEM_ERROR, "%s", refusal.text);
  }
  *r = (struct registration){.memory = memory, .is_ours = is_ours};
  LIST_INSERT_HEAD(&node->registrations, r, entry);
  return RONDO_OK;
}

static void drop(struct node *node, struct registration *r) {
  const struct rdma *rdma = &node->job.rdma;
  if (rdma->module)
    rdma->module->remove_memory(rdma->domain, r->memory.iov_base);
  if (r->is_ours)
    pages_free(r->memory.iov_base, r->memory.iov_len);
  LIST_REMOVE(r, entry);
  free(r);
}

static rondo_status add_with_lock(rondo_comm *comm, struct iovec memory, bool is_ours) {
  node_enter(comm->node);
  rondo_status status = add(comm->node, memory, is_ours);
  node_leave(comm->node);
  return status;
}

static rondo_status drop_with_lock(rondo_comm *comm, const void *start, bool is_ours) {
  node_enter(comm->node);
  struct registration *r = find(comm->node, start);
  bool is_found = r && r->is_ours == is_ours;
  if (is_found)
    drop(comm->node, r);
  node_leave(comm->node);
  if (is_found)
    return RONDO_OK;
  return FAIL(RONDO_INVALID, "that is not the start of memory from %s",
              is_ours ? "rondo_allocate" : "rondo_register");
}

static rondo_status check_length(size_t bytes) {
  if (bytes == 0 || bytes > CALL_MAX_BYTES)
    return FAIL(RONDO_INVALID, "registered memory has from 1 to %zu bytes", CALL_MAX_BYTES);
  return RONDO_OK;
}

rondo_status rondo_register(rondo_comm *comm, void *memory, size_t bytes) {
  NEED(comm, memory);
  TRY(check_length(bytes));
  return add_with_lock(comm, (struct iovec){memory, bytes}, false);
}

rondo_status rondo_deregister(rondo_comm *comm, void *memory) {
  NEED(comm, memory);
  return drop_with_lock(comm, memory, false);
}

rondo_status rondo_allocate(rondo_comm *comm, size_t bytes, void **memory) {
  NEED(comm, memory);
  *memory = NULL;
  TRY(check_length(bytes));
  void *pages = pages_allocate(bytes);
  if (!pages)
    return FAIL_NO_MEMORY();
  rondo_status status = add_with_lock(comm, (struct iovec){pages, bytes}, true);
  if (status == RONDO_OK)
    *memory = pages;
  else
    pages_free(pages, bytes);
  return status;
}

rondo_status rondo_free(rondo_comm *comm, void *memory) {
  NEED(comm);
  return memory ? drop_with_lock(comm, memory, true) : RONDO_OK;
}

void registrations_clear(struct node *node) {
  for (struct registration *r = LIST_FIRST(&node->registrations), *next; r; r = next) {
    next = LIST_NEXT(r, entry);
    drop(node, r);
  }
}
