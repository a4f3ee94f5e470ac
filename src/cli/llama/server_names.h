/* The names of the servers. Users know their machines by name, whereas the library's errors speak
 * of ranks. */
#ifndef RONDO_CLI_LLAMA_SERVER_NAMES_H
#define RONDO_CLI_LLAMA_SERVER_NAMES_H

#include "llama/notes.h"

/* The machine's name; with the rank, if another server's machine has that name too. */
const char *server_name(const struct server_report *servers, int count, int rank);

/* Puts that name for each "rank N". */
const char *name_servers_in(const struct server_report *servers, int count, const char *text);

const char *agent_socket_name(const char *command_socket, int rank);

#endif
