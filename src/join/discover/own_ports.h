/* This machine's ports during discovery: what they are like, and a socket on each. */
#ifndef RONDO_JOIN_DISCOVER_OWN_PORTS_H
#define RONDO_JOIN_DISCOVER_OWN_PORTS_H

#include "protocol/discovery/record.h"

struct own_ports {
  int udp_port;
  bool reaches_own_machine; /* with what it sends */
  int count;
  unsigned indexes[RECORD_MOST_PORTS]; /* the kernel's */
  int sockets[RECORD_MOST_PORTS];      /* or -1 */
};

/* Looks at the ports again, and describes them in the record. Each keeps its place there. */
rondo_status own_ports_refresh(struct own_ports *ports, struct record *record);

void own_ports_close(struct own_ports *ports);

#endif
