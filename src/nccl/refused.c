/* What rondo does not do for NCCL, and the version that steers clients away from it. */
#include "errors.h"

/* Clients that see a later version look for windows, and for calls from inside their kernels. */
enum { CLAIMED_VERSION = 22705 };

ncclResult_t ncclGetVersion(int *version) {
  REQUIRE(version);
  *version = CLAIMED_VERSION;
  return ncclSuccess;
}

struct nccl_team {
  int ranks, rank, stride;
};

/* They read no argument, and so need declare none. */
#define REFUSAL(type, name, result) \
  EXPORTED type name(void);         \
  type name(void) {                 \
    (void)NOT_IMPLEMENTED();        \
    return result;                  \
  }
#define REFUSED(name) REFUSAL(ncclResult_t, name, ncclInvalidUsage)
#define REFUSED_NUMBER(name) REFUSAL(int, name, -1)
#define REFUSED_TEAM(name) REFUSAL(struct nccl_team, name, (struct nccl_team){0})
#include "refused.def"
