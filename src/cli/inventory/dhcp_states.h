/* What NetworkManager is doing with the ports. Its default profile asks for DHCP on each. When
 * nobody has answered in 45 s, it takes away the port's addresses, the link-local one too. It tries
 * four times, and then rests for five minutes. */
#ifndef RONDO_CLI_INVENTORY_DHCP_STATES_H
#define RONDO_CLI_INVENTORY_DHCP_STATES_H

#include "cli/text.h"

#define DHCP_WAITING "waiting"
#define DHCP_STOPPED "stopped"

/* Lines for dhcp_state_of. There are none if NetworkManager does not run. */
struct texts dhcp_states_ask(void);

/* One of the two states above; or NULL, as for a port that is configured or not managed. */
const char *dhcp_state_of(const struct texts *states, const char *port);

#endif
