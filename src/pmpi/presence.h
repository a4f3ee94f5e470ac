/* Finds out whether every rank of MPI_COMM_WORLD has started the drop-in. */
#ifndef RONDO_PMPI_PRESENCE_H
#define RONDO_PMPI_PRESENCE_H

#include <stdbool.h>

/* All ranks that call this get the same answer, and the others notice nothing. It waits at most
 * `start_timeout` seconds for a rank. If the launcher gives no way to ask, the answer is
 * `is_promised`. Whoever finds a rank missing says so. */
bool all_ranks_have_drop_in(double start_timeout, bool is_promised);

#endif
