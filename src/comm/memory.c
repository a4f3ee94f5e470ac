/* Memory that the program registers with rondo, or gets from it. The calls behave alike on every
 * transport, so that a program which is right without RDMA is right with it. */
#include "comm/comm.h"
#include "os/system.h"

static rondo_status check_found(bool is_found, bool is_ours) {
  if (is_found)
    return RONDO_OK;
  return FAIL(RONDO_INVALID, "the address is not the start of memory from %s",
              is_ours ? "rondo_allocate" : "rondo_register");
}

static rondo_status drop(rondo_comm *comm, const void *start, bool is_ours) {
  return check_found(node_remove_memory(comm->node, start, is_ours), is_ours);
}

static rondo_status check_length(size_t bytes) {
  if (bytes == 0 || bytes > CALL_MAX_BYTES)
    return FAIL(RONDO_INVALID, "registered memory must have from 1 to %zu bytes", CALL_MAX_BYTES);
  return RONDO_OK;
}

rondo_status rondo_register(rondo_comm *comm, void *memory, size_t bytes) {
  NEED(comm, memory);
  TRY(check_length(bytes));
  return node_add_memory(comm->node, (struct iovec){memory, bytes}, false);
}

rondo_status rondo_deregister(rondo_comm *comm, void *memory) {
  NEED(comm, memory);
  return drop(comm, memory, false);
}

rondo_status rondo_suspend_registration(rondo_comm *comm, void *memory) {
  NEED(comm, memory);
  return check_found(node_suspend_memory(comm->node, memory, 1), false);
}

rondo_status rondo_resume_registration(rondo_comm *comm, void *memory) {
  NEED(comm, memory);
  return check_found(node_suspend_memory(comm->node, memory, -1), false);
}

rondo_status rondo_allocate(rondo_comm *comm, size_t bytes, void **memory) {
  NEED(comm, memory);
  *memory = NULL;
  TRY(check_length(bytes));
  void *pages = pages_allocate(bytes);
  if (!pages)
    return FAIL_NO_MEMORY();
  rondo_status status = node_add_memory(comm->node, (struct iovec){pages, bytes}, true);
  if (status == RONDO_OK)
    *memory = pages;
  else
    pages_free(pages, bytes);
  return status;
}

rondo_status rondo_free(rondo_comm *comm, void *memory) {
  NEED(comm);
  return memory ? drop(comm, memory, true) : RONDO_OK;
}
