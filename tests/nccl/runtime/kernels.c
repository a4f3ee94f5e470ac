/* What nvcc's code calls to register and launch kernels. No kernel runs: a launch succeeds, and
 * leaves its outputs as they were. None of these functions reads its arguments, so they are
 * declared without them, and without CUDA's header. */

void **__cudaRegisterFatBinary(void) {
  static void *handle;
  return &handle;
}

void __cudaRegisterFatBinaryEnd(void) {}
void __cudaUnregisterFatBinary(void) {}
void __cudaRegisterFunction(void) {}
void __cudaRegisterVar(void) {}

int __cudaPushCallConfiguration(void) { return 0; }
int __cudaPopCallConfiguration(void) { return 0; }
int __cudaGetKernel(void) { return 0; }
int __cudaLaunchKernel(void) { return 0; }
int cudaLaunchKernel(void) { return 0; }
