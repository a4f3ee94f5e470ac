/* CUDA's driver, which is found at run time. `rondo doctor` shares this file. */
#ifndef RONDO_NCCL_DRIVER_H
#define RONDO_NCCL_DRIVER_H

#include "errors.h"

struct cuda_driver {
#define FUNCTION(name, suffix, parameters) CUresult(*name) parameters; /* NOLINT */
#include "driver.def"
#undef FUNCTION
};

/* Empty until driver_load has succeeded. */
extern struct cuda_driver cuda;

ncclResult_t driver_load(void);

ncclResult_t from_cuda(CUresult result, const char *function);
#define CUDA(function, ...) from_cuda(cuda.function(__VA_ARGS__), #function)

/* The context that CUDA's runtime uses for a device. */
ncclResult_t driver_primary_context(int ordinal, CUcontext *context);

/* This thread's context. If it has none, the runtime would take the first device, and so do we. */
ncclResult_t driver_current_context(CUcontext *context);

/* Calls a function with the context current, and so that its calls cannot spoil a capture that is
 * under way on some other stream. */
ncclResult_t driver_call_in(CUcontext context, ncclResult_t (*function)(void *data), void *data);

#endif
