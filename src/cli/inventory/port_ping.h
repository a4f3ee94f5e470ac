/* Who is behind a port. Every IPv6 machine answers a ping to the group of all nodes, ff02::1, from
 * its link-local address. No router passes it on. */
#ifndef RONDO_CLI_INVENTORY_PORT_PING_H
#define RONDO_CLI_INVENTORY_PORT_PING_H

#include "cli/text.h"
#include "os/ports.h"

struct port_ping {
  const struct port_facts *port;
  struct texts answers; /* each address once; this machine's own too */
};

/* Asks on all the ports at once. Returns false if this user has no way to ping. */
bool ping_all(struct port_ping *pings, size_t count);

#endif
