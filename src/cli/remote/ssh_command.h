/* The ssh commands that make a login, or go its way. */
#ifndef RONDO_CLI_REMOTE_SSH_COMMAND_H
#define RONDO_CLI_REMOTE_SSH_COMMAND_H

#include "login.h"

/* What the remote command prints before the agent starts, or if there is none. */
#define MACHINE_NAME "rondo machine "
#define NO_RONDO "no rondo here"

/* The ssh that runs the login's agent, and that later logins can go through. */
struct texts login_agent_command(const struct login *l);

/* An ssh that goes the same way, for a connection of its own. More options may follow, and then the
 * address and a command. */
struct texts login_ssh_command(const struct login *l);

/* Becomes a program that is, or runs, an ssh for this login. */
__attribute__((noreturn)) void login_execute(const struct login *l, const struct texts *words);

#endif
