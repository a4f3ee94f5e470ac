/* Finds out how machines are cabled, as RONDO_CLUSTER=auto does. See
 * docs/how-it-works/discovery.md. */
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

/* Describes one port. The library fills this in, and later releases may add fields at the end. The
 * strings are valid until the callback returns. */
typedef struct rondo_port {
  const char *host, *name;
  rondo_port_use use;
  const char *finding; /* a phrase to print after the name, such as "has no carrier" */
  int mtu;
  double bytes_per_second; /* as the port states it; or 0 */
} rondo_port;

typedef void rondo_port_function(const rondo_port *port, void *context);

/* Discovers the cabling. All ranks call this within the connect timeout of each other. All get the
 * same topology, with addresses, host names and the rates that the ports state. Free it with
 * rondo_topology_free.
 *
 * If the options give a rank, `*rank` is that rank. If they give -1, discovery numbers the ranks in
 * the order of the shape that it finds. The options' cluster, topology and host file are ignored.
 *
 * Unless `report` is NULL, it is called for each port of each machine that was found, even if the
 * call fails because some machines are missing. */
RONDO_API rondo_status rondo_discover(const rondo_options *options, rondo_port_function *report,
                                      void *context, rondo_topology **topology, int *rank);

#endif
