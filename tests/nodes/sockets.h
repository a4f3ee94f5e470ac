/* Descriptors for nodes in one process: bells, and connections that are queues in memory. Reads and
 * writes are short at times, and bytes arrive late and in pieces. Nothing reaches a real socket. */
#ifndef RONDO_TESTS_NODES_SOCKETS_H
#define RONDO_TESTS_NODES_SOCKETS_H

#include "fibers.h"

#include <stddef.h>

struct weather {
  size_t buffer_bytes; /* of a connection, each way */
  double latency;      /* at most */
  double shortness;    /* the chance that a read, a write or an arrival stops early */
  double stalling;     /* the chance that an arrival takes a hundred times as long */

  /* Faults that no node can survive, to show that they are noticed. */
  double corruption; /* the chance that a long write has a wrong bit */
  double deafness;   /* the chance that a bell does not ring */
};

void sockets_begin(struct weather weather);

/* Checks that every descriptor was closed. */
void sockets_end(void);

/* When bytes next arrive anywhere. */
double sockets_next_arrival(void);

/* Nothing passes between two hosts until then, and neither is told. */
void sockets_hold(int host, int other, double until);

/* To the others, it is as if the host's process had been killed. */
void sockets_sever(int host);

#endif
