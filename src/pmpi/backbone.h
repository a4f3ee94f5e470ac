/* A communicator of all ranks on the cables, from MPI_Init to MPI_Finalize. It shows that the
 * cables work, and relays for communicators whose members share none. */
#ifndef RONDO_PMPI_BACKBONE_H
#define RONDO_PMPI_BACKBONE_H

/* All ranks call these together. The first settles the world's cabling, backbone and sizes. */
void backbone_start(void);
void backbone_finish(void);

#endif
