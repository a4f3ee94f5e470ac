/* Allocations, copies and fills. */
#include "runtime.h"

cudaError_t cudaMalloc(void **memory, size_t bytes) {
  return IN_CONTEXT(cuMemAlloc((CUdeviceptr *)memory, bytes));
}

cudaError_t cudaFree(void *memory) {
  return IN_CONTEXT(memory ? cuMemFree((CUdeviceptr)memory) : CUDA_SUCCESS);
}

cudaError_t cudaHostAlloc(void **memory, size_t bytes, unsigned flags) {
  return IN_CONTEXT(cuMemHostAlloc(memory, bytes, flags));
}

cudaError_t cudaFreeHost(void *memory) { return IN_CONTEXT(cuMemFreeHost(memory)); }

cudaError_t cudaPointerGetAttributes(struct cudaPointerAttributes *attributes, const void *memory) {
  CUmemorytype type;
  *attributes = (struct cudaPointerAttributes){.type = cudaMemoryTypeUnregistered};
  if (!cuPointerGetAttribute(&type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, (CUdeviceptr)memory))
    attributes->type = (enum cudaMemoryType)type;
  return cudaSuccess;
}

cudaError_t cudaMemcpyAsync(void *to, const void *from, size_t bytes, enum cudaMemcpyKind direction,
                            cudaStream_t stream) {
  (void)direction; /* the addresses tell it */
  return IN_CONTEXT(cuMemcpyAsync((CUdeviceptr)to, (CUdeviceptr)from, bytes, stream));
}

cudaError_t cudaMemsetAsync(void *memory, int byte, size_t bytes, cudaStream_t stream) {
  return IN_CONTEXT(cuMemsetD8Async((CUdeviceptr)memory, byte, bytes, stream));
}
