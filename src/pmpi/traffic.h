/* Wrappers that only count and time a call. */
#ifndef RONDO_PMPI_TRAFFIC_H
#define RONDO_PMPI_TRAFFIC_H

#include "core.h"
#include "stats.h"

struct watched {
  const char *name;
  enum traffic_kind kind;
  any_function *wrapper;
};

/* By entry. The collectives that rondo can run have no name here. */
extern const struct watched watched_functions[ENTRY_COUNT];

#endif
