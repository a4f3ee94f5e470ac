/* What becomes of a call whose arguments break the standard's rules on this rank. */
#ifndef RONDO_PMPI_VALIDITY_H
#define RONDO_PMPI_VALIDITY_H

#include "call.h"

enum validity {
  VALID,   /* or its fault is one that this MPI bears with, and that changes no result */
  REFUSED, /* MPI returns an error at once, and the other ranks never hear of the call */
  INVALID  /* MPI would go on to talk to the other ranks, so all must make the call in MPI */
};

/* For a call that has been measured. It measures the other buffer, and sends no message. It leaves
 * a reduction's `send` with the input, wherever that is, and its `recv` with this rank's count. */
enum validity validity_of(struct mpi_call *call);

#endif
