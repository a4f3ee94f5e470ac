/* Failures travel as NCCL's codes. FAIL sets their cause, as it does in the library. */
#ifndef RONDO_NCCL_ERRORS_H
#define RONDO_NCCL_ERRORS_H

#include "base/error.h"
#include "nccl.h"

#define CHECK(call)                \
  do {                             \
    ncclResult_t checked = (call); \
    if (checked != ncclSuccess)    \
      return checked;              \
  } while (0)

#define CHECK_RONDO(call) CHECK(from_rondo(call))

/* Opens an exported function, to refuse the first of these arguments that is NULL. */
#define REQUIRE(...)                                                                       \
  do {                                                                                     \
    if (check_pointers(__func__, #__VA_ARGS__, (const void *[]){__VA_ARGS__}) != RONDO_OK) \
      return ncclInvalidArgument;                                                          \
  } while (0)

#define UNUSED __attribute__((unused))

#define NOT_IMPLEMENTED() \
  FAIL(ncclInvalidUsage, "rondo stands in for NCCL, but does not implement %s", __func__)
#define OUT_OF_MEMORY() FAIL(ncclSystemError, "out of memory")

/* Takes over the outcome of one of the library's calls, with its cause. */
ncclResult_t from_rondo(rondo_status status);

/* The cause of this thread's last failure. */
const char *error_cause(void);

/* Shows that cause on standard error, since many programs ask only for the code, or for nothing. */
void error_print(void);

#endif
