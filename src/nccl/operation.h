/* One of NCCL's calls, with its arguments checked. */
#ifndef RONDO_NCCL_OPERATION_H
#define RONDO_NCCL_OPERATION_H

#include "nccl.h"

#include <rondo.h>

#include <stdbool.h>

enum nccl_kind {
  KIND_ALLREDUCE,
  KIND_REDUCE_SCATTER,
  KIND_REDUCE,
  KIND_BROADCAST,
  KIND_ALLGATHER,
  KIND_ALLTOALL,
  KIND_GATHER,
  KIND_SCATTER,
  KIND_SEND,
  KIND_RECEIVE
};

static inline bool kind_reduces(enum nccl_kind kind) { return kind <= KIND_REDUCE; }
static inline bool kind_is_message(enum nccl_kind kind) { return kind >= KIND_SEND; }

/* What each rank multiplies its input by, before a sum. */
struct nccl_factor {
  bool is_set;
  ncclDataType_t type;
  CUdeviceptr address; /* if it lies on the GPU, and is read when the call runs */
  uint64_t value;      /* if not; in the type's own bytes */
};

struct nccl_op {
  enum nccl_kind kind;
  CUdeviceptr send, recv;
  size_t count;        /* of one block */
  ncclDataType_t type; /* bytes, unless the call reduces */
  rondo_op reduction;
  struct nccl_factor factor;
  int peer; /* or the root */
  int rank, size;
  ncclComm_t comm;
  CUstream stream;
  size_t serial; /* in its group */
};

#endif
