/* What the drop-in needs of the transport, beyond rondo/mpi.h. */
#ifndef RONDO_MPI_JOIN_H
#define RONDO_MPI_JOIN_H

#include <rondo/mpi.h>

#include <stdbool.h>

/* As rondo_mpi_init. `has_groups` is rondo_transport's. */
rondo_status mpi_join(MPI_Comm from, const rondo_topology *topology, const rondo_options *options,
                      bool has_groups, rondo_comm **comm);

#endif
