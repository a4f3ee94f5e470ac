/* A stand-in for CUDA's runtime, libcudart.so.13. NVIDIA's own needs undocumented parts of the
 * driver. This one calls only public functions, and leaves all rules and delays to the driver.
 * The two layers give the same numbers to their errors and flags, and share their handles. */
#ifndef RONDO_TESTS_NCCL_RUNTIME_H
#define RONDO_TESTS_NCCL_RUNTIME_H

#include <cuda.h>
#include <cuda_runtime_api.h>

/* Gives the thread a context, unless it has one. */
CUresult ensure_context(void);

/* Keeps an error for cudaGetLastError. */
cudaError_t noted(CUresult result);

/* Makes a call of the driver as the runtime does. */
#define IN_CONTEXT(call) noted(ensure_context() ?: (call))

#endif
