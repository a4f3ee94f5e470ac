/* The cabling that discovery found when a job began, as text. A rank that rejoins cannot discover
 * it again, since the others are at work and some cables may be out. */
#ifndef RONDO_JOIN_DISCOVER_CABLING_TEXT_H
#define RONDO_JOIN_DISCOVER_CABLING_TEXT_H

#include "topology/topology.h"

/* The same on all ranks. The caller frees it. NULL if memory runs out. */
char *cabling_text_write(const rondo_topology *t);

/* The caller frees the topology either way. */
rondo_status cabling_text_read(const char *text, rondo_topology **topology);

/* What discovery makes of one machine with this many ranks. */
rondo_status cabling_text_of_lone_machine(int ranks, rondo_topology **topology);

#endif
