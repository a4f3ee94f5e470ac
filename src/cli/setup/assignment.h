/* What `rondo setup` has decided for one machine, which keeps it in a file:
 *
 *   {"version": 1, "subnet": "10.199.0.0/24", "mtu": 9000,
 *    "host": "node2", "name": "node2.rondo", "address": "10.199.0.3",
 *    "machines": [{"name": "node0.rondo", "address": "10.199.0.1",
 *                  "hardware": ["02:00:5e:10:00:01"]}, ...],
 *    "ports": [{"name": "p0", "hardware": "02:00:5e:10:00:03",
 *               "is_twin": false, "gives_way_out": false,
 *               "manager": "netplan", "base": "", "keeps_ipv4": true,
 *               "subnets": ["192.168.100.0/24"]}]}
 *
 * A port of NetworkManager's has more keys, which port_recipes.c reads. The ports are those of the
 * machine's cables. `machines` has all, also any that are down now, each with the Ethernet
 * addresses of its cables' ports. The "hardware" of a port that is not Ethernet is "". */
#ifndef RONDO_CLI_SETUP_ASSIGNMENT_H
#define RONDO_CLI_SETUP_ASSIGNMENT_H

#include "cluster.h"

#define ASSIGNMENT_FILE "/var/lib/rondo/assignment.json"

enum { ASSIGNMENT_VERSION = 1, SHORTEST_MTU = 1280 };

/* Gives each machine's assignment, which has its ports by now, all the rest. What a machine has
 * stored is kept where it can be. `subnet` and `mtu` are the user's, or NULL and 0. */
void assignments_complete(struct cluster *c, const char *subnet, int mtu);

#endif
