/* Which of the user's Host blocks is for a machine that has turned a login by its address away. */
#ifndef RONDO_CLI_LOGIN_IDENTIFY_H
#define RONDO_CLI_LOGIN_IDENTIFY_H

#include "login_set.h"

/* Returns a destination, or NULL. Those in `named` come first. It asks the user nothing. */
const char *identify_machine(struct login_set *set, const struct login *refused,
                             const struct texts *named);

#endif
