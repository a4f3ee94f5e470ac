/* A program, or a module, for foreign.c. */
#include "foreign.h"

#include <stdio.h>

int main(void) {
  int rank, sum = 0;
  if (MPI_Init(NULL, NULL) || MPI_Comm_rank(FOREIGN_WORLD, &rank) ||
      MPI_Reduce(&(int){7}, &sum, 1, FOREIGN_INT, FOREIGN_SUM, 0, FOREIGN_WORLD))
    return 1;
  printf("foreign sum %d\n", sum);
  return fflush(stdout);
}
