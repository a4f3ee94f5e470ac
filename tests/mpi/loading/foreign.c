#include "foreign.h"

#include <string.h>

static int has_started;

int MPI_Init(__attribute__((unused)) int *argc, __attribute__((unused)) char ***argv) {
  has_started = 1;
  return 0;
}

int MPI_Comm_rank(int64_t comm, int *rank) {
  *rank = 0;
  return comm != FOREIGN_WORLD;
}

int MPI_Reduce(const int *send, int *recv, int count, int64_t type, int64_t op, int root,
               int64_t comm) {
  memcpy(recv, send, count * sizeof *send);
  return !has_started || type != FOREIGN_INT || op != FOREIGN_SUM || root != 0 ||
         comm != FOREIGN_WORLD;
}
