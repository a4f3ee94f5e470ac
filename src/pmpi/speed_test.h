/* Whether MPI's own path is a slower network than the cables. */
#ifndef RONDO_PMPI_SPEED_TEST_H
#define RONDO_PMPI_SPEED_TEST_H

/* All ranks call this together, once the job's communicator is made. It sets `mpi_is_slower`, and
 * if MPI is, lowers the least size of a call to handle. Neither counts for an inexact reduction. */
void speed_test_run(void);

#endif
