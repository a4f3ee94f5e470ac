#include "watchdog.h"

#include <dlfcn.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static atomic_bool is_on;

static bool has_pytorch(void) {
  void *library = dlopen("libtorch_cuda.so", RTLD_LAZY | RTLD_NOLOAD);
  if (!library)
    return false;
  dlclose(library);
  return true;
}

/* Mode 0 handles no error, and mode 2 only aborts the communicator. */
static bool handles_errors_itself(void) {
  const char *mode =
      getenv("TORCH_NCCL_ASYNC_ERROR_HANDLING") ?: getenv("NCCL_ASYNC_ERROR_HANDLING");
  return mode && (!strcmp(mode, "0") || !strcmp(mode, "2"));
}

void watchdog_configure(void) { is_on = has_pytorch() && !handles_errors_itself(); }

void watchdog_stop(void) { is_on = false; }

bool watchdog_is_on(void) { return is_on; }

/* It runs no exit handlers, since CUDA's would wait for the stream that is being held. */
void watchdog_end_process(const char *cause) {
  fprintf(stderr,
          "rondo, for NCCL: this process ends before it can use the output of a call that failed: "
          "%s\n  A program that handles such failures sets TORCH_NCCL_ASYNC_ERROR_HANDLING=0.\n",
          cause);
  _exit(EXIT_FAILURE);
}
