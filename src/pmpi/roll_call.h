/* Finds out whether every rank of MPI_COMM_WORLD has started the drop-in. */
#ifndef RONDO_PMPI_ROLL_CALL_H
#define RONDO_PMPI_ROLL_CALL_H

#include <stdbool.h>

/* All ranks that call this get the same answer, and the others notice nothing. It waits at most
 * `patience` seconds for a rank. If the launcher gives no way to ask, the answer is `is_promised`.
 * Whoever finds a rank missing says so. */
bool roll_call(double patience, bool is_promised);

#endif
