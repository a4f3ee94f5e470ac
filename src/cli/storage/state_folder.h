/* ~/.local/state/rondo, which holds what a machine must not forget, and so is no cache.
 *
 * An agent has its login's variables, and what it starts has the launcher's. All must find the same
 * folder, so it follows the login's HOME, and not XDG_STATE_HOME. */
#ifndef RONDO_CLI_STORAGE_STATE_FOLDER_H
#define RONDO_CLI_STORAGE_STATE_FOLDER_H

#include <stdbool.h>

/* The variable in which an agent gives its HOME to rondo's own commands. */
#define LOGINS_HOME "RONDO_LOGIN_HOME"

const char *state_path(const char *name);

/* For reading and writing. Returns a descriptor, or -1 with errno set. */
int state_open(const char *name, bool creates);

#endif
