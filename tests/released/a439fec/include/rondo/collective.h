/* The collectives by name, for the parts of the API that take any of them. */
#ifndef RONDO_COLLECTIVE_H
#define RONDO_COLLECTIVE_H

#include <rondo/status.h>

typedef enum rondo_collective {
  RONDO_ALLREDUCE = 0,
  RONDO_ALLGATHER = 1,
  RONDO_REDUCE_SCATTER = 2,
  RONDO_BROADCAST = 3,
  RONDO_REDUCE = 4,
  RONDO_ALLTOALL = 5,
  RONDO_GATHER = 6,
  RONDO_SCATTER = 7,
  RONDO_BARRIER = 8
} rondo_collective;

/* Such as "reduce-scatter", or NULL if there is no such collective. */
RONDO_API const char *rondo_collective_name(rondo_collective collective);

/* Reads a name in any letter case, with or without its hyphens. */
RONDO_API rondo_status rondo_parse_collective(const char *text, rondo_collective *collective);

#endif
