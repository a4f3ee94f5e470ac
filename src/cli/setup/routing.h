/* What gives a machine one IPv4 address, and lets the others reach it over the cables. `rondo
 * setup` keeps these texts in files, and the script of --routes runs them once. */
#ifndef RONDO_CLI_SETUP_ROUTING_H
#define RONDO_CLI_SETUP_ROUTING_H

#include "cli/remote/address_variables.h"
#include "subnet.h"

#define ROUTING_FOLDER "/etc/rondo" /* which only `rondo setup` makes */

/* How the files of the babeld that --routes starts begin; and what removes all that it has made. */
#define ROUTING_TRANSIENT "/run/rondo-babeld-$(stat -Lc %i /proc/self/ns/net)"
#define ROUTING_REMOVE_TRANSIENT                                                                   \
  "if pkill -x -F " ROUTING_TRANSIENT ".pid babeld 2>/dev/null; then sleep 1; fi\n"                \
  "for own in $(ip -4 -br address show " ROUTING_DEVICE " 2>/dev/null | grep -o '[0-9.]*/'); do\n" \
  "  ip -4 address flush to ${own}32\n"                                                            \
  "done\n"                                                                                         \
  "ip link del " ROUTING_DEVICE " 2>/dev/null || true"

struct routing {
  struct subnet subnet;
  const char *address;
  struct texts ports;        /* of the cables, with plain names */
  struct texts closed_ports; /* those of them by which no neighbour gets its way out */
  bool publishes_ports;      /* of containers, which takes forwarding too */
  struct texts hardware;     /* the Ethernet addresses that the cables trust; none to trust all */
  struct texts ssh_ports;    /* which stay open to the other addresses */
};

/* Whether a port's name can stand in all these texts as it is. */
bool routing_takes_name(const char *port);

/* Shell commands that make the device, if need be, and give it the address. */
const char *routing_device_commands(const struct routing *r);

/* Adds those that a cable's port needs, each as PATH=VALUE under /proc/sys. */
void routing_add_sysctls(struct texts *settings, const char *port);

/* For nft. It keeps the range and the forwarding to the cables, and strangers off them. It can be
 * loaded again. */
const char *routing_filter(const struct routing *r);

const char *routing_babeld_settings(const struct routing *r);

#endif
