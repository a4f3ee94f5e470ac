/* What RONDO_STATS=1 shows: rank 0's traffic, and why the collectives that went to MPI did. */
#ifndef RONDO_PMPI_STATS_H
#define RONDO_PMPI_STATS_H

#include "call.h"
#include "core.h"

enum traffic_kind { COLLECTIVE, POINT_TO_POINT, ONE_SIDED, WAITING, KIND_COUNT };

extern bool stats_are_kept; /* by this rank */

void stats_start(int rank);

/* In nanoseconds. */
uint64_t stats_clock(void);

/* For a call that has just ended. */
void stats_count(const struct mpi_call *call);
void stats_count_watched(enum mpi_entry entry, uint64_t began, uint64_t bytes);

void stats_print(void);

/* A function whose wrapper, in traffic.c, only counts and times its calls. */
struct watched {
  const char *name;
  enum traffic_kind kind;
  any_function *wrapper;
};

/* By entry. The collectives that rondo can run have no name here. */
extern const struct watched watched_functions[ENTRY_COUNT];

#endif
