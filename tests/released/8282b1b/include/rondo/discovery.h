/* Finds out how machines are cabled, as RONDO_CLUSTER=auto does. See docs/discovery.md. */
#ifndef RONDO_DISCOVERY_H
#define RONDO_DISCOVERY_H

#include <rondo.h>

/* What is behind a network port. */
typedef enum rondo_port_use {
  RONDO_PORT_CABLED = 0,    /* one other machine of the job */
  RONDO_PORT_SHARED = 1,    /* a network, such as a LAN */
  RONDO_PORT_LOOPED = 2,    /* another port of the same machine */
  RONDO_PORT_SILENT = 3,    /* it has a carrier, but no machine of the job answers */
  RONDO_PORT_UNPLUGGED = 4, /* it has no carrier */
  RONDO_PORT_OFF = 5,
  RONDO_PORT_NO_IPV6 = 6 /* it has no link-local address to use */
} rondo_port_use;

/* The library fills this in, and later releases may add to its end. The texts last until the
 * function below returns. */
typedef struct rondo_port {
  const char *host, *name;
  rondo_port_use use;
  const char *finding; /* goes on from the name: "leads to node1's p0", or "has no carrier" */
  int mtu;
  double bytes_per_second; /* as the port states it; or 0 */
} rondo_port;

typedef void rondo_port_function(const rondo_port *port, void *context);

/* All ranks call this within the connect timeout of each other, and get the same topology, with
 * addresses, rates and host names. The caller frees it. A rank that the options give is kept; with
 * -1 there, `*rank` follows the shape's order. The options' cluster, topology and host file do not
 * count.
 *
 * `report`, unless it is NULL, is called for each port of each machine that was found, also if
 * that is not all of them and the call fails. */
RONDO_API rondo_status rondo_discover(const rondo_options *options, rondo_port_function *report,
                                      void *context, rondo_topology **topology, int *rank);

#endif
