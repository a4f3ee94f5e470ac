/* The entries of known_hosts that ssh checks host keys against. */
#ifndef RONDO_CLI_LOGIN_KNOWN_HOSTS_H
#define RONDO_CLI_LOGIN_KNOWN_HOSTS_H

#include "cli/text.h"

/* The entry for a host name or an address, at the port that ssh takes for `destination`. */
const char *known_hosts_entry_at(const char *destination, const char *host);

/* The entry that ssh takes for the destination itself. */
const char *known_hosts_entry(const char *destination);

/* Likewise, once a login there has worked, which it may have done by an entry without the port. */
const char *known_hosts_entry_used(const char *destination);

/* An entry's keys, each as "TYPE KEY", in the files that ssh reads for `destination`. */
struct texts known_hosts_keys(const char *destination, const char *entry);

#endif
