/* What nvcc's code calls to register and launch kernels. No kernel runs.
 *
 * A fill is skipped, and leaves garbage. The clients fill only what they never read: the inputs of
 * barriers and warm-ups, seeds, and outputs. Any other launch aborts, so no test rests on one.
 * Arguments that are not read are left out, which CUDA's header would not allow. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const void *fills[4096];
static size_t fill_count;

void **__cudaRegisterFatBinary(void) {
  static void *handle;
  return &handle;
}

void __cudaRegisterFunction(void **binary, const void *kernel, const char *name) {
  (void)binary;
  if (strstr(name, "FillFunctor") && fill_count < sizeof fills / sizeof *fills)
    fills[fill_count++] = kernel;
}

void __cudaRegisterVar(void) {}
void __cudaRegisterFatBinaryEnd(void) {}
void __cudaUnregisterFatBinary(void) {}
int __cudaPushCallConfiguration(void) { return 0; }
int __cudaPopCallConfiguration(void) { return 0; }

int __cudaGetKernel(const void **handle, const void *kernel) {
  *handle = kernel;
  return 0;
}

int __cudaLaunchKernel(const void *kernel) {
  for (size_t i = 0; i < fill_count; i++)
    if (fills[i] == kernel)
      return 0;
  fputs("CUDA's stand-in runs no kernels\n", stderr);
  abort();
}
