/* Prints what a program's first communicator gives. It links no driver, so any can be put there. */
#include "nccl/nccl.h"

#include <stdio.h>

int main(void) {
  ncclUniqueId id;
  ncclComm_t comm;
  if (ncclGetUniqueId(&id) != ncclSuccess)
    return 1;
  ncclResult_t result = ncclCommInitRank(&comm, 1, id, 0);
  printf("%d %s\n", (int)result, ncclGetLastError(NULL));
  return ncclCommDestroy(comm);
}
