/* What rondo does not do for NCCL, and the version that steers clients away from it. */
#include "errors.h"

/* Clients that see a later version look for windows, and for calls from inside their kernels. */
enum { CLAIMED_VERSION = 22705 };

ncclResult_t ncclGetVersion(int *version) {
  REQUIRE(version);
  *version = CLAIMED_VERSION;
  return ncclSuccess;
}

/* They read no argument, so one signature serves for all. */
#define REFUSED(name)               \
  EXPORTED ncclResult_t name(void); \
  ncclResult_t name(void) { return NOT_IMPLEMENTED(); }
#include "refused.def"
