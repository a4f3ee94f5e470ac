/* Makes one large sum, and says which MPI it ran on. It serves as a program or as a module. */
#include <dlfcn.h>
#include <mpi.h>
#include <stdio.h>

enum { COUNT = 8192 };

int main(void) {
  static int values[COUNT];
  int rank;
  MPI_Init(NULL, NULL);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);

  /* The first message from anywhere must be the program's own. */
  int token = -1;
  MPI_Request anything;
  MPI_Irecv(&token, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &anything);
  values[COUNT - 1] = rank + 1;
  MPI_Allreduce(MPI_IN_PLACE, values, COUNT, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
  MPI_Send(&rank, 1, MPI_INT, rank, 0, MPI_COMM_WORLD);
  MPI_Wait(&anything, MPI_STATUS_IGNORE);

  Dl_info mpi;
  dladdr((void *)PMPI_Finalize, &mpi);
  printf("sum %d on %s\n", values[COUNT - 1], mpi.dli_fname);
  fflush(stdout);
  MPI_Finalize();
  return token != rank;
}
