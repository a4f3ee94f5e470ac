#include "driver.h"

#include "os/lock.h"

#include <dlfcn.h>

struct cuda_driver cuda;

ncclResult_t from_cuda(CUresult result, const char *function) {
  if (result == CUDA_SUCCESS)
    return ncclSuccess;
  const char *text = NULL;
  cuda.cuGetErrorString(result, &text);
  return FAIL(ncclUnhandledCudaError, "%s gave CUDA's error %d: %s", function, (int)result,
              text ? text : "unknown");
}

static ncclResult_t find_functions(void) {
  static const struct {
    const char *symbol;
    void *place;
  } functions[] = {
#define FUNCTION(name, suffix, parameters) {#name #suffix, &cuda.name},
#include "driver.def"
      {NULL, NULL}};
  void *library = dlopen("libcuda.so.1", RTLD_NOW);
  if (!library)
    return FAIL(ncclUnhandledCudaError, "cannot load NVIDIA's driver: %s", dlerror());
  for (int i = 0; functions[i].symbol; i++)
    if (!(*(void **)functions[i].place = dlsym(library, functions[i].symbol)))
      return FAIL(ncclUnhandledCudaError,
                  "NVIDIA's driver lacks %s; it must be for CUDA 12 or later", functions[i].symbol);
  return CUDA(cuInit, 0);
}

ncclResult_t driver_load(void) {
  static struct lock lock = LOCK_INITIALIZER;
  static bool is_loaded;
  lock_take(&lock);
  ncclResult_t result = is_loaded ? ncclSuccess : find_functions();
  is_loaded = result == ncclSuccess;
  lock_release(&lock);
  return result;
}

ncclResult_t driver_primary_context(int ordinal, CUcontext *context) {
  CUdevice device;
  CHECK(driver_load());
  CHECK(CUDA(cuDeviceGet, &device, ordinal));
  return CUDA(cuDevicePrimaryCtxRetain, context, device);
}

ncclResult_t driver_current_context(CUcontext *context) {
  CHECK(driver_load());
  CHECK(CUDA(cuCtxGetCurrent, context));
  return *context ? ncclSuccess : driver_primary_context(0, context);
}

ncclResult_t driver_call_in(CUcontext context, ncclResult_t (*function)(void *data), void *data) {
  CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
  CHECK(CUDA(cuCtxPushCurrent, context));
  cuda.cuThreadExchangeStreamCaptureMode(&mode);
  ncclResult_t result = function(data);
  cuda.cuThreadExchangeStreamCaptureMode(&mode);
  cuda.cuCtxPopCurrent(&context);
  return result;
}
