#include "comm/comm.h"

enum { LARGEST_RECORD = 1 << 24 };

rondo_status rondo_op_create(rondo_comm *comm, rondo_op_function *function, void *context,
                             size_t record_size, rondo_op *op) {
  NEED(comm, function, op);
  if (record_size > LARGEST_RECORD)
    return FAIL(RONDO_TOO_LARGE, "a record has at most %d bytes", LARGEST_RECORD);
  for (int i = 0; i < USER_OP_COUNT; i++)
    if (!comm->user_ops[i].function) {
      comm->user_ops[i] = (struct reducer){function, context, .record_size = record_size};
      *op = (rondo_op)(RONDO_FIRST_USER_OP + i);
      return RONDO_OK;
    }
  return FAIL(RONDO_TOO_LARGE, "a communicator has at most %d user-defined operations",
              USER_OP_COUNT);
}

rondo_status rondo_op_free(rondo_comm *comm, rondo_op op) {
  unsigned index = (unsigned)op - RONDO_FIRST_USER_OP;
  if (!comm || index >= USER_OP_COUNT || !comm->user_ops[index].function)
    return FAIL(RONDO_INVALID, "%d is not an operation that rondo_op_create gave", (int)op);
  comm->user_ops[index].function = NULL;
  return RONDO_OK;
}
