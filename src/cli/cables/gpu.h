/* One rank's GPU and rondo's stand-in for NCCL, as a program would use them. Any failure exits. */
#ifndef RONDO_CLI_CABLES_GPU_H
#define RONDO_CLI_CABLES_GPU_H

#include "cli/cli.h"
#include "nccl/driver.h"
#include "nccl/embedding.h"

/* clang-format off */
#define FRONT_FUNCTIONS(X)                                                                    \
  X(rondo_nccl_attach) X(rondo_nccl_detach) X(ncclGetLastError) X(ncclGetUniqueId)            \
  X(ncclCommInitRank) X(ncclCommSplit) X(ncclCommDestroy) X(ncclCommAbort) X(ncclAllReduce)   \
  X(ncclReduceScatter) X(ncclAllGather) X(ncclBroadcast) X(ncclAlltoAll) X(ncclSend)          \
  X(ncclRecv) X(ncclGroupStart) X(ncclGroupEnd)
/* clang-format on */

extern struct nccl_front {
#define POINTER(name) typeof(name) *name; /* NOLINT(bugprone-macro-parentheses) */
  FRONT_FUNCTIONS(POINTER)
#undef POINTER
} front;

void gpu_must(ncclResult_t result, bool is_front);
#define MUST_CUDA(...) gpu_must(CUDA(__VA_ARGS__), false)
#define MUST_NCCL(function, ...) gpu_must(front.function(__VA_ARGS__), true)

/* Loads the driver and the front, and takes the machine's GPUs in turn by the local rank. Returns
 * whether there is one. `description` says which, or else why not. */
bool gpu_open(const char **description);

/* Names what is under way, for the message if it fails or hangs. It may take that many seconds. */
void gpu_begin_stage(const char *name, unsigned seconds);

/* A stream with its buffers: on the GPU, and pinned on the host. */
struct gpu_stream {
  CUstream stream;
  CUevent event;
  void *send, *recv;
  float *inputs, *outputs;
};

struct gpu_stream gpu_stream_new(size_t bytes);
void gpu_copy(const struct gpu_stream *s, void *to, const void *from, size_t bytes);

/* What `later` gets from now on follows what `earlier` has got so far. */
void gpu_join(const struct gpu_stream *earlier, const struct gpu_stream *later);

/* A call of NCCL's on f32, whose blocks have `count` elements. */
struct gpu_call {
  void (*issue)(const struct gpu_call *call);
  ncclComm_t comm, second_comm;
  int rank, size;
  size_t count;
  const struct gpu_stream *on, *side;
  CUgraphExec graph; /* NULL unless it is captured */
};

void gpu_call_capture(struct gpu_call *call);

/* Enqueues it, or its graph. */
void gpu_call_start(const struct gpu_call *call);

void gpu_call_free(struct gpu_call *call);

#endif
