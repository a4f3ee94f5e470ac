/* Makes one large sum as MLX would: it links no MPI, and takes every function and handle from the
 * library that MLX_MPI_LIBNAME names. It says which MPI it ran on. */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

enum { COUNT = 8192 };

int main(void) {
  const char *name = getenv("MLX_MPI_LIBNAME");
  void *mpi = dlopen(name ? name : "libmpi.so", RTLD_NOW | RTLD_GLOBAL);
  if (!mpi) {
    puts("no MPI");
    return 0;
  }
  int (*init)(void *, void *) = dlsym(mpi, "MPI_Init");
  int (*rank_in)(void *, int *) = dlsym(mpi, "MPI_Comm_rank");
  int (*allreduce)(void *, void *, int, void *, void *, void *) = dlsym(mpi, "MPI_Allreduce");
  int (*finalize)(void) = dlsym(mpi, "MPI_Finalize");
  void *world = dlsym(mpi, "ompi_mpi_comm_world");

  static int values[COUNT], sums[COUNT];
  int rank;
  init(NULL, NULL);
  rank_in(world, &rank);
  values[COUNT - 1] = rank + 1;
  allreduce(values, sums, COUNT, dlsym(mpi, "ompi_mpi_int"), dlsym(mpi, "ompi_mpi_op_sum"), world);

  Dl_info owner;
  dladdr(world, &owner);
  printf("sum %d on %s\n", sums[COUNT - 1], owner.dli_fname);
  fflush(stdout);
  return finalize();
}
