/* Devices, their contexts, and the last error. */
#include "runtime.h"

static _Thread_local cudaError_t last_error;

cudaError_t noted(CUresult result) {
  if (result != CUDA_SUCCESS && result != CUDA_ERROR_NOT_READY)
    last_error = (cudaError_t)result;
  return (cudaError_t)result;
}

cudaError_t cudaPeekAtLastError(void) { return last_error; }

cudaError_t cudaGetLastError(void) {
  cudaError_t error = last_error;
  last_error = cudaSuccess;
  return error;
}

const char *cudaGetErrorString(cudaError_t error) {
  const char *text;
  return cuGetErrorString((CUresult)error, &text) ? "an unknown error" : text;
}

const char *cudaGetErrorName(cudaError_t error) { return cudaGetErrorString(error); }

static CUresult use_device(int device) {
  CUcontext context;
  return cuInit(0) ?: cuDevicePrimaryCtxRetain(&context, device) ?: cuCtxSetCurrent(context);
}

static int has_context(void) {
  CUcontext context;
  return cuCtxGetCurrent(&context) == CUDA_SUCCESS && context;
}

CUresult ensure_context(void) { return has_context() ? CUDA_SUCCESS : use_device(0); }

cudaError_t cudaSetDevice(int device) { return noted(use_device(device)); }

cudaError_t cudaGetDevice(int *device) {
  *device = 0;
  return noted(has_context() ? cuCtxGetDevice(device) : cuInit(0));
}

cudaError_t cudaGetDeviceCount(int *count) { return noted(cuInit(0) ?: cuDeviceGetCount(count)); }

cudaError_t cudaDeviceSynchronize(void) { return IN_CONTEXT(cuCtxSynchronize()); }

cudaError_t cudaDeviceGetAttribute(int *value, enum cudaDeviceAttr attribute, int device) {
  return noted(cuInit(0) ?: cuDeviceGetAttribute(value, (CUdevice_attribute)attribute, device));
}

/* PyTorch divides by these limits when it shapes a kernel. */
cudaError_t cudaGetDeviceProperties(struct cudaDeviceProp *properties, int device) {
  *properties = (struct cudaDeviceProp){.totalGlobalMem = 16ULL << 30,
                                        .sharedMemPerBlock = 48 << 10,
                                        .warpSize = 32,
                                        .maxThreadsPerBlock = 1024,
                                        .maxThreadsDim = {1024, 1024, 64},
                                        .maxGridSize = {0x7fffffff, 0xffff, 0xffff},
                                        .multiProcessorCount = 48,
                                        .maxThreadsPerMultiProcessor = 1536,
                                        .unifiedAddressing = 1};
  return cudaDeviceGetAttribute(&properties->major, cudaDevAttrComputeCapabilityMajor, device)
             ?: cudaDeviceGetAttribute(&properties->minor, cudaDevAttrComputeCapabilityMinor, device)
             ?: noted(cuDeviceGetName(properties->name, sizeof properties->name, device));
}

cudaError_t cudaDriverGetVersion(int *version) { return noted(cuDriverGetVersion(version)); }

cudaError_t cudaRuntimeGetVersion(int *version) {
  *version = CUDART_VERSION;
  return cudaSuccess;
}

cudaError_t cudaGetDriverEntryPointByVersion(const char *name, void **function, unsigned version,
                                             unsigned long long flags,
                                             enum cudaDriverEntryPointQueryResult *found) {
  return noted(
      cuGetProcAddress(name, function, version, flags, (CUdriverProcAddressQueryResult *)found));
}
