/* The work that a stream takes: copies, fills, value writes and waits, and host functions. */
#include "internal.h"

/* ---- Copies, which block as "API synchronization behavior" describes ---- */

enum side { HOST, DEVICE, EITHER };

static bool is_on(enum side side, struct place place) {
  if (place.kind == INVALID_MEMORY)
    return false;
  return side == EITHER || (side == DEVICE ? place.mapped : place.kind != ON_DEVICE);
}

/* Pageable memory is read before the call returns, perhaps after a wait for the stream. */
static void stage(struct action *copy, CUstream stream, bool blocking) {
  if (blocking || one_in(2))
    stream_await(stream);
  copy->staging = zeroed(copy->bytes);
  memcpy(copy->staging, place_bytes(copy->from, copy->bytes), copy->bytes);
  copy->from.address = (uintptr_t)copy->staging;
}

/* A copy to the device may still be on its way when even a blocking call returns, unless its
 * source is pinned. A copy to pageable memory "might" block, and here it always does. */
static bool ends_before_return(const struct action *copy, bool blocking) {
  if (copy->to.kind == ON_DEVICE)
    return blocking && copy->from.kind == PINNED;
  return blocking || copy->to.kind == PAGEABLE || copy->from.kind != ON_DEVICE;
}

static CUresult copy(CUdeviceptr to, enum side to_side, CUdeviceptr from, enum side from_side,
                     size_t bytes, CUstream stream, bool blocking) {
  ENTER(NEEDS_CONTEXT);
  TRY(stream_use(&stream));
  if (blocking)
    TRY(capture_allows_unsafe_call());
  if (!bytes)
    return CUDA_SUCCESS;
  struct action action = {COPY, place_at(to, bytes), place_at(from, bytes), .bytes = bytes};
  REQUIRE(is_on(to_side, action.to) && is_on(from_side, action.from), INVALID_VALUE);
  /* cudaMemcpy leaves a copy between overlapping ranges undefined. */
  REQUIRE(to == from || to >= from + bytes || from >= to + bytes, INVALID_VALUE);
  if (!stream->capture && action.from.kind == PAGEABLE && action.to.kind == ON_DEVICE)
    stage(&action, stream, blocking);
  stream_enqueue(stream, action);
  if (!stream->capture && ends_before_return(&action, blocking))
    task_await(stream_last(stream));
  return CUDA_SUCCESS;
}

CUresult cuMemcpyAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream) {
  return copy(to, EITHER, from, EITHER, bytes, stream, false);
}

CUresult cuMemcpyHtoDAsync_v2(CUdeviceptr to, const void *from, size_t bytes, CUstream stream) {
  return copy(to, DEVICE, (uintptr_t)from, HOST, bytes, stream, false);
}

CUresult cuMemcpyDtoHAsync_v2(void *to, CUdeviceptr from, size_t bytes, CUstream stream) {
  return copy((uintptr_t)to, HOST, from, DEVICE, bytes, stream, false);
}

CUresult cuMemcpyDtoDAsync_v2(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream) {
  return copy(to, DEVICE, from, DEVICE, bytes, stream, false);
}

CUresult cuMemcpy(CUdeviceptr to, CUdeviceptr from, size_t bytes) {
  return copy(to, EITHER, from, EITHER, bytes, NULL, true);
}

CUresult cuMemcpyHtoD_v2(CUdeviceptr to, const void *from, size_t bytes) {
  return copy(to, DEVICE, (uintptr_t)from, HOST, bytes, NULL, true);
}

CUresult cuMemcpyDtoH_v2(void *to, CUdeviceptr from, size_t bytes) {
  return copy((uintptr_t)to, HOST, from, DEVICE, bytes, NULL, true);
}

CUresult cuMemcpyDtoD_v2(CUdeviceptr to, CUdeviceptr from, size_t bytes) {
  return copy(to, DEVICE, from, DEVICE, bytes, NULL, true);
}

CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t bytes, CUstream stream) {
  ENTER(NEEDS_CONTEXT);
  TRY(stream_use(&stream));
  if (!bytes)
    return CUDA_SUCCESS;
  struct action fill = {FILL, place_at(to, bytes), .bytes = bytes, .value = value};
  REQUIRE(fill.to.mapped, INVALID_VALUE);
  stream_enqueue(stream, fill);
  return CUDA_SUCCESS;
}

/* ---- Values and host functions ---- */

/* "Stream Memory Operations": the word is given by a device pointer. Undocumented: that it must
 * be aligned, and that these calls can be captured, though graphs have a kind of node for them. */
static CUresult enqueue_on_word(CUstream stream, CUdeviceptr word, struct action action) {
  ENTER(NEEDS_CONTEXT);
  TRY(stream_use(&stream));
  action.to = place_at(word, sizeof(uint32_t));
  REQUIRE(action.to.mapped && word % sizeof(uint32_t) == 0, INVALID_VALUE);
  stream_enqueue(stream, action);
  return CUDA_SUCCESS;
}

/* CUstreamWriteValue_flags: by default, earlier writes are visible first. No other flag works. */
CUresult cuStreamWriteValue32_v2(CUstream stream, CUdeviceptr word, uint32_t value,
                                 unsigned flags) {
  REQUIRE(flags == CU_STREAM_WRITE_VALUE_DEFAULT, INVALID_VALUE);
  return enqueue_on_word(stream, word, (struct action){WRITE_VALUE, .value = value});
}

CUresult cuStreamWaitValue32_v2(CUstream stream, CUdeviceptr word, uint32_t value, unsigned flags) {
  REQUIRE(flags <= CU_STREAM_WAIT_VALUE_NOR, INVALID_VALUE);
  return enqueue_on_word(stream, word,
                         (struct action){WAIT_VALUE, .value = value, .comparison = flags});
}

CUresult cuLaunchHostFunc(CUstream stream, CUhostFn function, void *data) {
  ENTER(NEEDS_CONTEXT);
  TRY(stream_use(&stream));
  REQUIRE(function, INVALID_VALUE);
  stream_enqueue(stream, (struct action){CALL, .function = function, .data = data});
  return CUDA_SUCCESS;
}
