/* Starts MPI from C, and then makes its collective from Fortran. */
#include <mpi.h>
#include <stddef.h>

void fortran_sum(void);

int main(void) {
  MPI_Init(NULL, NULL);
  fortran_sum();
  return MPI_Finalize();
}
