/* A profile's figures belong to machines and cables, whichever ranks those have in a job. */
#ifndef RONDO_SCHEDULE_PROFILE_NUMBERING_H
#define RONDO_SCHEDULE_PROFILE_NUMBERING_H

#include "topology/topology.h"

#include <jansson.h>

/* Rewrites a profile's lists in the topology's numbering. `cables` has as many items as that has
 * cables, and `hosts` and `limits` may be NULL. Other faults are left for the reader to name. */
rondo_status profile_renumber(const rondo_topology *t, const json_t *hosts, json_t *cables,
                              json_t *limits);

#endif
