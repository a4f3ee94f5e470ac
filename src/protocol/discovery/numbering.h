/* The order of the machines, which is the same on every run as long as anything tells them apart.
 */
#ifndef RONDO_PROTOCOL_DISCOVERY_NUMBERING_H
#define RONDO_PROTOCOL_DISCOVERY_NUMBERING_H

#include "protocol/discovery/links.h"

/* Fills `place`, by machine of the map, with its position in that order. */
rondo_status numbering_by_identity(const struct machine_map *map, const link_list *links,
                                   int *place);

#endif
