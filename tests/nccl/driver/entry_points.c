/* cuGetProcAddress, through which CUDA's bindings for Python find every other function. */
#include "internal.h"

#include <dlfcn.h>
#include <stdio.h>

#define CUDA_ERROR_NOT_SUPPORTED ((CUresult)801)

#pragma GCC visibility push(default)
CUresult cuGetProcAddress_v2(const char *name, void **function, int version, uint64_t flags,
                             int *status);
CUresult cuTensorMapEncodeTiled(void) __attribute__((alias("refuse"))); /* vLLM links it */
#pragma GCC visibility pop

static CUresult refuse(void) { return CUDA_ERROR_NOT_SUPPORTED; }

/* From these versions of CUDA on, the names stand for successors that the stand-in lacks. */
static const struct {
  const char *name;
  int version;
} successors[] = {
    {"cuCtxGetDevice", 13000}, {"cuCtxSynchronize", 13000}, {"cuStreamGetCaptureInfo", 12030}};

static void *look_up(const char *name, int version) {
  for (size_t i = 0; i < sizeof successors / sizeof *successors; i++)
    if (version >= successors[i].version && strcmp(name, successors[i].name) == 0)
      return NULL;
  char second[128];
  snprintf(second, sizeof second, "%s_v2", name);
  void *driver = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);
  void *function = dlsym(driver, second);
  return function ? function : dlsym(driver, name);
}

/* cuda.core takes a missing function for a sign of an old driver, so every name is found. */
CUresult cuGetProcAddress_v2(const char *name, void **function, int version, uint64_t flags,
                             int *status) {
  (void)flags;
  *function = look_up(name, version);
  if (!*function)
    *(CUresult(**)(void))function = refuse;
  if (status)
    *status = 0;
  return CUDA_SUCCESS;
}
