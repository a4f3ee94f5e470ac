/* What a machine can tell of itself and its neighbours, without root and before rondo runs on them:
 *
 *   {"name": "node2", "identity": "...", "can_ask": true,
 *    "ports": [{"name": "p0", "kind": "cable", "addresses": ["fe80::1"],
 *               "neighbours": ["fe80::2"]}]}
 *
 * A port that may or may not lead to another of the user's machines also has a "last_resort", which
 * is the address to try. It "is_unconfirmed" if only a login there can tell what it is. A port that
 * "may_have_cable" has a carrier and no router, and its "dhcp" is as in dhcp_states.h.
 *
 * From the second inventory on, since asking takes time, a cable may have an "ipv4_neighbour".
 *
 * If a port "is_from_table", no ping was answered, and its neighbours are those that the kernel has
 * met there at some time. Neighbours have IPv4 addresses only where none has a link-local one. Two
 * processes have the same identity just if they have the same network devices. */
#ifndef RONDO_CLI_INVENTORY_INVENTORY_H
#define RONDO_CLI_INVENTORY_INVENTORY_H

#include <jansson.h>
#include <stdbool.h>

/* A port's kinds. Each reads as the end of "p0 is ...". */
#define KIND_CABLE "a cable"
#define KIND_SHARED "on a shared network"
#define KIND_SILENT "silent"
#define KIND_NO_CARRIER "without a carrier"
#define KIND_OFF "switched off"
#define KIND_NO_ADDRESS "without an IPv6 link-local address"
#define KIND_INTERNAL "internal"

/* Takes a fraction of a second. */
json_t *inventory_take(void);

/* An object's string, or "". */
const char *inventory_text(const json_t *object, const char *key);

bool inventory_is_set(const json_t *object, const char *key);

/* Whether an array, such as a port's addresses, has this string. */
bool inventory_lists(const json_t *object, const char *key, const char *text);

/* Accepts NULL. */
bool inventory_port_is(const json_t *port, const char *kind);

/* The first port with this address, or NULL. */
const json_t *inventory_port_with(const json_t *inventory, const char *address);

/* Whether all of the port's neighbours are ports of the two machines. */
bool inventory_port_joins(const json_t *port, const json_t *own, const json_t *other);

/* Makes a cable of an unconfirmed port, once it is known to lead to just one machine. */
void inventory_confirm_cable(json_t *port);

#endif
