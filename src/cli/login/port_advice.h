/* What the members' inventories say is wrong with their ports, and how to mend it. */
#ifndef RONDO_CLI_LOGIN_PORT_ADVICE_H
#define RONDO_CLI_LOGIN_PORT_ADVICE_H

#include "login_set.h"

/* Lines on the ports that may have a cable, and lead to nobody who was reached; or "". */
const char *advise_on_dead_ends(const struct login_set *set, int machines);

/* A line on the cables' ports that NetworkManager will take the addresses from; or "". */
const char *advise_on_dhcp(const struct login_set *set);

#endif
