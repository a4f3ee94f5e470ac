/* Preloaded, this makes the launcher look like one that has no name service. */
#include <mpi.h>

int PMPI_Publish_name(__attribute__((unused)) const char *name,
                      __attribute__((unused)) MPI_Info info,
                      __attribute__((unused)) const char *port) {
  return MPI_ERR_SERVICE;
}
