/* Who is behind a port on which nobody answers a ping over IPv6, by the kernel's neighbour table.
 */
#ifndef RONDO_CLI_INVENTORY_NEIGHBOUR_TABLE_H
#define RONDO_CLI_INVENTORY_NEIGHBOUR_TABLE_H

#include "cli/text.h"
#include "os/ports.h"

/* Has the kernel ask for the IPv4 addresses near each port's own. Takes up to a fifth of a second.
 */
void neighbour_table_fill(const struct port_facts *const *ports, size_t count);

/* The link-local addresses that it has met there, or those of the port's IPv4 subnet. */
struct texts neighbour_table_read(const struct port_facts *port, enum ip_family family);

#endif
