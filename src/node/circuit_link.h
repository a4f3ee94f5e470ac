/* A circuit as a link, so that a group's engine runs on it as on a cable. Each of its methods takes
 * the relay's lock for a moment, so the engine reduces without it. */
#ifndef RONDO_NODE_CIRCUIT_LINK_H
#define RONDO_NODE_CIRCUIT_LINK_H

#include "link/link.h"
#include "os/lock.h"
#include "protocol/relay/circuit.h"

/* It has no descriptor, since the circuit changes only when the relay is served. Closing it does
 * nothing. */
struct circuit_link {
  struct link link;
  struct circuit *circuit;
  struct lock *lock;
};

void circuit_link_init(struct circuit_link *link, struct circuit *circuit,
                       struct lock *relays_lock);

#endif
