/* What a machine adds to its inventory for `rondo setup`, without root:
 *
 *   {"stored": ASSIGNMENT or null, "routes": ["192.168.1.0/24"],
 *    "login": {"client": "192.168.1.9", "server": "192.168.1.2"},
 *    "ports": [{"name": "p0", "is_off": false, "has_carrier": true, "has_router": false,
 *               "has_several_neighbours": false, "mtu": 1500, "largest_mtu": 9978,
 *               "settings": {"name": "p0", "manager": "netplan", ...}}]}
 *
 * `routes` leaves out rondo's own. `ports` has only the wired ones that stand on no other device;
 * their `settings` are as in an assignment. */
#ifndef RONDO_CLI_SETUP_FACTS_H
#define RONDO_CLI_SETUP_FACTS_H

#include <jansson.h>

/* Or a "problem", if the stored assignment cannot be read. */
json_t *facts_gather(void);

/* A newline and a note for each port whose hardware address has changed since its set-up; or "". */
const char *facts_find_new_hardware(void);

/* What this machine lacks for a set-up, and the command that mends it; or NULL. */
const char *facts_find_lack(void);

#endif
