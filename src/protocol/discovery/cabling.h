/* From the records that all machines agreed on to the job's topology and ranks. */
#ifndef RONDO_PROTOCOL_DISCOVERY_CABLING_H
#define RONDO_PROTOCOL_DISCOVERY_CABLING_H

#include "protocol/discovery/machine_map.h"

/* `*topology` has a node for each rank, and the caller frees it either way. `*rank` is that of the
 * process at index `local` in this machine's record. Ranks that were given a number keep it. Else
 * the machines follow their shape's order, and each one's ranks follow each other. */
rondo_status cabling_make(const struct machine_map *map, int local, rondo_topology **topology,
                          int *rank);

#endif
