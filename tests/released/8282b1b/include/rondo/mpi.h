/* A rondo communicator made from an MPI one. See docs/mpi.md.
 *
 * This is a library of its own for each MPI: rondo-mpi-openmpi or rondo-mpi-mpich. */
#ifndef RONDO_MPI_H
#define RONDO_MPI_H

#include <rondo/transport.h>

#include <mpi.h>

/* Makes a communicator with the ranks of an intra-communicator, all of which call this. Its
 * messages never meet the program's, and `from` may be freed first. End it with rondo_finalize or
 * rondo_detach before MPI_Finalize. It does not survive the death of a rank.
 *
 * The cabling is `topology`; or if that is NULL, the options'; or else a switch. NULL options are
 * the defaults. Their `transport` is "mpi", the default, for MPI's point-to-point messages;
 * "tcp" for rondo's own TCP links; or "shm" for those between hosts and shared memory inside one.
 * Either way, calls on the communicator make MPI calls. */
RONDO_API rondo_status rondo_mpi_init(MPI_Comm from, const rondo_topology *topology,
                                      const rondo_options *options, rondo_comm **comm);

#endif
