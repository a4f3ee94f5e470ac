/* MPI's reduction operations as rondo's. Those that rondo lacks run through MPI_Reduce_local. */
#ifndef RONDO_PMPI_OPERATION_H
#define RONDO_PMPI_OPERATION_H

#include "call.h"

/* It must stay where it is while it is open. */
struct operation {
  rondo_op op;
  rondo_type type;
  size_t extent; /* of an MPI element */
  size_t scale;  /* rondo's elements in one of those */

  struct mpi_call *call;
  char *spare; /* room for a batch of elements, if MPI does the arithmetic */
};

/* Whether it gives the same bits in any order. */
bool operation_is_exact(MPI_Op op, MPI_Datatype type);

/* The reason, if any, that shows without asking other ranks. */
enum reason operation_check(MPI_Op op, MPI_Datatype type);

/* All ranks call this together. Unless it gives a reason, close the operation afterwards. */
enum reason operation_open(struct mpi_call *call, struct operation *o);
void operation_close(struct operation *operation);

#endif
