#include "errors.h"

#include "os/lock.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* NCCL's last error is the whole process's. */
static struct lock lock = LOCK_INITIALIZER;
static char last_error[ERROR_TEXT_SIZE];
static _Thread_local char cause[ERROR_TEXT_SIZE];

static bool prints_every_error(void) {
  const char *level = getenv("NCCL_DEBUG");
  return level && *level && strcasecmp(level, "VERSION") != 0;
}

static void print_cause(void) { fprintf(stderr, "rondo, for NCCL: %s\n", cause); }

void error_set(const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  lock_take(&lock);
  vsnprintf(last_error, sizeof last_error, format, arguments);
  memcpy(cause, last_error, sizeof cause);
  lock_release(&lock);
  va_end(arguments);
  if (prints_every_error())
    print_cause();
}

const char *error_cause(void) { return cause; }

void error_print(void) {
  if (!prints_every_error())
    print_cause();
}

ncclResult_t from_rondo(rondo_status status) {
  if (status == RONDO_OK)
    return ncclSuccess;
  error_set("%s", rondo_last_error());
  switch (status) {
  case RONDO_PEER_FAILED:
  case RONDO_EXCLUDED:
  case RONDO_TIMEOUT: return ncclRemoteError;
  case RONDO_NO_MEMORY:
  case RONDO_SYSTEM_ERROR: return ncclSystemError;
  default: return ncclInvalidUsage;
  }
}

const char *ncclGetLastError(UNUSED ncclComm_t comm) {
  lock_take(&lock);
  memcpy(cause, last_error, sizeof cause);
  lock_release(&lock);
  return cause;
}

const char *ncclGetErrorString(ncclResult_t result) {
#define HINT " (in rondo, which stands in for NCCL; NCCL_DEBUG=WARN prints the cause)"
  static const char *const texts[ncclNumResults] = {
      [ncclSuccess] = "no error",
      [ncclUnhandledCudaError] = "a call to CUDA failed" HINT,
      [ncclSystemError] = "a call to the system failed" HINT,
      [ncclInternalError] = "internal error" HINT,
      [ncclInvalidArgument] = "invalid argument" HINT,
      [ncclInvalidUsage] = "invalid usage" HINT,
      [ncclRemoteError] = "another rank or a cable was lost" HINT,
      [ncclInProgress] = "the call is still in progress",
      [ncclTimeout] = "the call timed out" HINT};
  return (unsigned)result < ncclNumResults ? texts[result] : "no such result";
}
