/* Slurm's ranges of hosts, such as n[01-04,07] or rack[1-2]-n[1-8]. */
#ifndef RONDO_TOPOLOGY_HOST_RANGE_H
#define RONDO_TOPOLOGY_HOST_RANGE_H

#include "base/pool.h"

typedef VECTOR(char *) host_names;

/* Adds the names that `pattern` stands for, with the last range running fastest. A name without
 * brackets stands for itself. Refuses to make `names` longer than `most`. */
rondo_status host_range_expand(struct pool *pool, const char *pattern, size_t most,
                               host_names *names);

#endif
