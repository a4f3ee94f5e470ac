/* MPI_Gatherv, MPI_Scatterv and MPI_Alltoallv, whose counts no two ranks need have in common. */
#ifndef RONDO_PMPI_UNEVEN_H
#define RONDO_PMPI_UNEVEN_H

#include "call.h"

/* All ranks call this together. It gives all the same `bytes` and, if the call has a root, the
 * root's `sizes`; or the same reason. It talks on `rondo`, or by MPI if that is NULL. */
enum reason uneven_agree(struct mpi_call *call);

#endif
