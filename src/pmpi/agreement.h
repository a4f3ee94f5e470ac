/* The agreements on calls that only move data: whether the ranks' arguments fit together. All ranks
 * call these together, and get the same reason. */
#ifndef RONDO_PMPI_AGREEMENT_H
#define RONDO_PMPI_AGREEMENT_H

#include "group.h"

/* For MPI_Gatherv, MPI_Scatterv and MPI_Alltoallv, whose counts no two ranks need have in common.
 * It gives all the same `bytes` and, if the call has a root, the root's `sizes`. It talks on
 * `rondo`, or by MPI if that is NULL. */
enum reason agree_on_counts(struct mpi_call *c);

/* For the others, whose size each rank knows. */
enum reason agree_on_size(struct mpi_call *c, struct group *group);

#endif
