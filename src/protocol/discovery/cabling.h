/* From the records that all machines agreed on to the job's topology and ranks. */
#ifndef RONDO_PROTOCOL_DISCOVERY_CABLING_H
#define RONDO_PROTOCOL_DISCOVERY_CABLING_H

#include "protocol/discovery/roster.h"

/* `*topology` has a node for each rank, and the caller frees it either way. `*rank` is that of the
 * process at `seat` in this machine's record. Ranks that were given a number keep it. Else the
 * machines follow their shape's order, and each one's ranks follow each other. */
rondo_status cabling_make(const struct roster *roster, int seat, rondo_topology **topology,
                          int *rank);

#endif
