/* Runs the client as this process's child, on the user's own terminal, once the servers are ready.
 */
#ifndef RONDO_CLI_LLAMA_CLIENT_RUN_H
#define RONDO_CLI_LLAMA_CLIENT_RUN_H

#include "client_command.h"

struct client_plan {
  struct client_command command;
  const char *library, *socket_name;
  int listener;   /* at that name, for the notes of rank 0 and of the client */
  pid_t launcher; /* the child that runs the agents, and ends with them */
  int shows_tallies;
};

/* Returns the command's exit status, once the client and the launcher have both ended. */
int client_run(const struct client_plan *plan);

#endif
