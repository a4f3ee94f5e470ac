/* Which machine a user means by a name. */
#ifndef RONDO_CLI_LOGIN_MACHINE_NAMES_H
#define RONDO_CLI_LOGIN_MACHINE_NAMES_H

#include "login_set.h"

/* Whether it is a host name in any letter case, with or without a domain. */
bool name_means(const char *name, const char *machine);

/* Whether a login has led to the machine of this destination. That is its name, one of its
 * addresses, or a Host alias for one of those. A "USER@" does not count. Looks no name up. */
bool machine_is_called(const struct login *l, const char *destination);

/* Whether the name service gives one of this machine's addresses for the destination. */
bool resolves_to_here(const struct login *here, const char *destination);

/* This machine or the first member that is called so; or NULL. */
struct login *member_called(const struct login_set *set, const char *destination);

#endif
