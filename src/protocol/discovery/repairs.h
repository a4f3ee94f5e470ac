/* What is wrong with a cluster, and what to do about it, from the records of all its machines. */
#ifndef RONDO_PROTOCOL_DISCOVERY_REPAIRS_H
#define RONDO_PROTOCOL_DISCOVERY_REPAIRS_H

#include "protocol/discovery/machine_map.h"

#include <rondo/doctor.h>

typedef VECTOR(rondo_advice) advice_list;

/* The records have their ranks' numbers, and findings for the ends of the cables in `wanted`, less
 * the sound ones inside a machine. With `is_discovered`, nobody said which cables there should be.
 * Fixes are meant to be made in their order. */
rondo_status repairs_list(struct pool *pool, const struct machine_map *map,
                          const rondo_topology *wanted, bool is_discovered, advice_list *list,
                          rondo_diagnosis *verdict);

#endif
