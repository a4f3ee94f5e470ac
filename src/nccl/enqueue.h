/* Putting a group's calls on their stream. */
#ifndef RONDO_NCCL_ENQUEUE_H
#define RONDO_NCCL_ENQUEUE_H

#include "errors.h"
#include "operation.h"

/* It may reorder the array. */
ncclResult_t enqueue(struct nccl_op *ops, size_t count);

#endif
