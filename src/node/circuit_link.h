/* A circuit as a link, so that a group's engine runs on it as the job's does on a cable. */
#ifndef RONDO_NODE_CIRCUIT_LINK_H
#define RONDO_NODE_CIRCUIT_LINK_H

#include "link/link.h"
#include "protocol/relay/circuit.h"

/* It has no descriptor: the circuit changes only when the relay advances. Returns NULL if memory
 * runs out. */
struct link *circuit_link_open(struct circuit *circuit);

#endif
