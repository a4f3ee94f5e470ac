/* What runs on a machine between sshd and the agent. */
#ifndef RONDO_CLI_LOGIN_LOGIN_SCRIPT_H
#define RONDO_CLI_LOGIN_LOGIN_SCRIPT_H

#include "login.h"

/* What the script prints: first of all; if there is no agent; and if it came by standard input. */
#define MACHINE_NAME "rondo machine "
#define NO_RONDO "no rondo here"
#define OTHER_SHELL "a start-up file has started another shell"

/* The command for ssh. */
const char *login_script(const struct login *l);

/* For a login that has just started. */
void login_script_send(const struct login *l);

/* For one that has just stated its name: lets it go on to the agent, unless it is held. */
void login_script_continue(const struct login *l);

#endif
