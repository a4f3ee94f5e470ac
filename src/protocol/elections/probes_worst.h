/* The exact worst case of alternating probes. */
#ifndef RONDO_PROTOCOL_ELECTIONS_PROBES_WORST_H
#define RONDO_PROTOCOL_ELECTIONS_PROBES_WORST_H

#include <stddef.h>
#include <stdint.h>

enum { PROBES_MOST_EXACT_NODES = 4096 };

/* The most messages on a ring of at most that size. */
uint64_t probes_worst_messages(size_t nodes);

/* The ids of a ring that costs so many. */
void probes_worst_ring(uint64_t *ids, size_t nodes);

#endif
