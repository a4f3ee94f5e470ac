/* Machines that lack this build of rondo: what to tell the user, and how to copy it to them. */
#ifndef RONDO_CLI_LOGIN_INSTALL_H
#define RONDO_CLI_LOGIN_INSTALL_H

#include "login_set.h"
#include "remote_options.h"

/* The `rondo install` that reaches the same machines, as a line for a shell. */
const char *install_line(const struct remote_options *options);

/* For a login that lacks the build: lines that name the machine, and the command that mends it. */
const char *install_advice(const struct login_set *set, const struct login *l);

/* Copies this installation along such a login's way, and logs in again. Exits if the machine then
 * still lacks the build. */
void install_by_login(struct login_set *set, struct login *l);

#endif
