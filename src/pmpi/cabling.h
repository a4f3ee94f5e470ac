/* The cables among the ranks of an MPI communicator. */
#ifndef RONDO_PMPI_CABLING_H
#define RONDO_PMPI_CABLING_H

#include "call.h"

struct comm_cabling {
  int *members;             /* their ranks in MPI_COMM_WORLD */
  rondo_topology *topology; /* NULL if they need the job's communicator to relay for them */
  bool has_one_cable;       /* so rondo gains nothing, unless MPI takes a slower way */
};

/* Sends no message. The answer is the same on all ranks, unless it is CANNOT_START. Free the
 * cabling whatever it is. */
enum reason cabling_of(MPI_Comm comm, int ranks, struct comm_cabling *cabling);
void cabling_free(struct comm_cabling *cabling);

#endif
