/* A communicator of all ranks on the cables, from MPI_Init to MPI_Finalize. It shows that the
 * cables work, and relays for communicators whose members share none. */
#ifndef RONDO_PMPI_JOB_COMM_H
#define RONDO_PMPI_JOB_COMM_H

/* All ranks call these together. The first settles the world's cabling, `job_comm` and sizes. */
void job_comm_start(void);
void job_comm_finish(void);

#endif
