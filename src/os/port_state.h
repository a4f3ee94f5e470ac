/* What a port is like, and the one rule that tells a cable from a shared network. It calls nothing,
 * so the discovery protocol includes it too. */
#ifndef RONDO_OS_PORT_STATE_H
#define RONDO_OS_PORT_STATE_H

#include <stdbool.h>

/* How far a port is on the way to a usable IPv6 link-local address. */
enum port_state {
  PORT_OFF,
  PORT_NO_CARRIER,
  PORT_NO_IPV6,
  PORT_NO_ADDRESS,
  PORT_DUPLICATE,
  PORT_TENTATIVE,
  PORT_READY,
};

/* Of ports that all hear each other. A machine is routed if its port there has a router. When only
 * one of two is, its router is the other, which shares its way out over a cable. */
static inline bool segment_is_shared(int machines, int routed_machines, bool has_radio) {
  return machines > 2 || routed_machines > 1 || has_radio;
}

#endif
