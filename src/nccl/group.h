/* NCCL's groups of calls, which are each thread's own. */
#ifndef RONDO_NCCL_GROUP_H
#define RONDO_NCCL_GROUP_H

#include "errors.h"
#include "operation.h"

/* These do the work at once, or inside a group at its end. */
ncclResult_t group_add_call(const struct nccl_op *op);
ncclResult_t group_add_communicator(ncclComm_t *comm);

/* Returns `result`. If that is a failure inside a group, none of the group's calls will be made. */
ncclResult_t group_note(ncclResult_t result);

#endif
