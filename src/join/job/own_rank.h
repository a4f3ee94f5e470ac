/* Which rank of a cluster file a process is, going by the addresses of its machine. */
#ifndef RONDO_JOIN_JOB_OWN_RANK_H
#define RONDO_JOIN_JOB_OWN_RANK_H

#include "topology/topology.h"

/* Sets `is_here`, by rank of a topology that has addresses. */
rondo_status own_rank_mark(const rondo_topology *t, bool *is_here);

/* The machine must have `local_ranks` of the ranks, among which `local_rank` chooses. */
rondo_status own_rank_find(const rondo_topology *t, int local_rank, int local_ranks, int *rank);

#endif
