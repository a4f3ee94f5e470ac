/* Which machine a user means by a name. */
#ifndef RONDO_CLI_REMOTE_MACHINE_NAMES_H
#define RONDO_CLI_REMOTE_MACHINE_NAMES_H

#include "login_set.h"

/* Whether a login has led to the machine of this destination. That is its host name in any letter
 * case, with or without a domain; one of its addresses; or a Host alias for one of those. A "USER@"
 * does not count. Looks no name up. */
bool machine_is_called(const struct login *l, const char *destination);

/* This machine or the first member that is called so; or NULL. */
struct login *member_called(const struct login_set *set, const char *destination);

#endif
