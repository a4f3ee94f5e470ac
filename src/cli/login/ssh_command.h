/* The ssh commands that make a login, or go its way. */
#ifndef RONDO_CLI_LOGIN_SSH_COMMAND_H
#define RONDO_CLI_LOGIN_SSH_COMMAND_H

#include "login.h"
#include "login_script.h"

/* The ssh that runs the login's agent, and that later logins can go through. */
struct texts login_agent_command(const struct login *l);

/* An ssh that goes the same way, for a connection of its own. More options may follow, and then the
 * login's host and a command. */
struct texts login_ssh_command(const struct login *l);

/* Likewise, for another session on the login's own connection, with all of the user's settings. */
struct texts login_session_command(const struct login *l);

/* If RONDO_SSH has an option that this login can neither work with nor overrule, a line that says
 * so; or NULL. */
const char *login_refuse_options(const struct login *l);

/* Becomes a program that is, or runs, an ssh for this login. */
__attribute__((noreturn)) void login_execute(const struct login *l, const struct texts *words);

#endif
