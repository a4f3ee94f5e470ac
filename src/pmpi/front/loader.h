/* What the dynamic loader can tell about the program's MPI. None of it loads an MPI. */
#ifndef RONDO_PMPI_LOADER_H
#define RONDO_PMPI_LOADER_H

#include "core.h"

/* A handle on the MPI that the code at this address would have called; or NULL. */
void *mpi_of(const void *caller);

/* The function that a call would have reached without the drop-in. If there is none, this ends the
 * process as the loader would have. */
any_function *original(void *mpi, const char *name);

/* The core for this MPI; or NULL, and it has said why. */
const struct core *core_for(void *mpi);

#endif
