/* The cables among the ranks of an MPI communicator. */
#ifndef RONDO_PMPI_CABLING_H
#define RONDO_PMPI_CABLING_H

#include "call.h"

struct cabling {
  int *members;             /* their ranks in MPI_COMM_WORLD */
  rondo_topology *topology; /* NULL if they need the backbone to relay for them */
  bool has_one_cable;       /* so rondo gains nothing, unless MPI takes a slower way */
};

/* Sends no message. The answer is the same on all ranks, unless it is CANNOT_START. Free the
 * cabling whatever it is. */
enum reason cabling_of(MPI_Comm comm, int ranks, struct cabling *cabling);
void cabling_free(struct cabling *cabling);

#endif
