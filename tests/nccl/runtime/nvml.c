/* A stand-in for libnvidia-ml.so.1, without which vLLM would find no GPU. Its results are 0 for
 * success, like the driver's. A device's handle is its number, plus one. */
#include <cuda.h>

int nvmlInitWithFlags(void) { return cuInit(0); }
int nvmlInit(void) { return cuInit(0); }
int nvmlShutdown(void) { return 0; }
int nvmlDeviceGetCount_v2(int *count) { return cuDeviceGetCount(count); }

int nvmlDeviceGetHandleByIndex_v2(unsigned index, uintptr_t *device) {
  *device = index + 1;
  return 0;
}

int nvmlDeviceGetCudaComputeCapability(uintptr_t device, int *major, int *minor) {
  return cuDeviceGetAttribute(major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device - 1)
             ?: cuDeviceGetAttribute(minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR,
                                     device - 1);
}
