/* The names that the user's ssh configuration has settings for. ssh cannot list them, so this reads
 * the Host and Match lines of the files that ssh reads. What a name's settings are is ssh's to say.
 */
#ifndef RONDO_CLI_LOGIN_HOST_BLOCKS_H
#define RONDO_CLI_LOGIN_HOST_BLOCKS_H

#include "cli/text.h"

/* In the files' order. For a pattern such as node*, it has some name that matches. */
struct texts host_blocks_names(void);

/* The name under which there are settings for a machine with this host name; or NULL. */
const char *host_blocks_find(const char *machine);

#endif
