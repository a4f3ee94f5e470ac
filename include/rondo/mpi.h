/* A rondo communicator made from an MPI one. See docs/guides/mpi.md.
 *
 * This is a library of its own for each MPI: rondo-mpi-openmpi or rondo-mpi-mpich. */
#ifndef RONDO_MPI_H
#define RONDO_MPI_H

#include <rondo/transport.h>

#include <mpi.h>

/* Makes a rondo communicator from the ranks of the intra-communicator `from`, all of which call
 * this. rondo's messages never match the program's own, and `from` may be freed before the new
 * communicator. Call rondo_finalize or rondo_detach before MPI_Finalize. The communicator has no
 * groups or point-to-point messages, and does not survive the death of a rank.
 *
 * The cabling is `topology`. If that is NULL, the cabling comes from the options, and by default is
 * a switch. NULL options mean the defaults. The options' `transport` is one of:
 * - "mpi", the default, for MPI's point-to-point messages;
 * - "tcp", for rondo's own TCP links;
 * - "shm", for TCP links between hosts and shared memory within a host.
 *
 * With every transport, calls on the communicator make MPI calls. */
RONDO_API rondo_status rondo_mpi_init(MPI_Comm from, const rondo_topology *topology,
                                      const rondo_options *options, rondo_comm **comm);

#endif
