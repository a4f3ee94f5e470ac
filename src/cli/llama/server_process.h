/* The ggml-rpc-server of one agent. */
#ifndef RONDO_CLI_LLAMA_SERVER_PROCESS_H
#define RONDO_CLI_LLAMA_SERVER_PROCESS_H

#include "cli/queue.h"

#include <sys/types.h>

#define LLAMA_LIBRARY "librondo-llama.so"

struct server_process {
  int rank;
  const char *const *command; /* the program, and options of the user's */
  int is_verbose;             /* so its output is shown as it comes */

  pid_t pid; /* or 0, once it has ended */
  int wait_status;
  double stopped_at; /* by a signal; or INFINITY */
  int output;        /* or -1 */
  struct byte_queue last_output;
};

/* Of this job, on this machine. */
int servers_here(void);

/* The server dies with this process. */
void server_start(struct server_process *s, const char *agent_socket);

/* Reads its output, and notes its end or a stop. */
void server_follow(struct server_process *s);

/* Shows the end of what it has printed, on standard error. */
void server_show_output(struct server_process *s);

/* For a server that has ended unasked: why, after "the server on NAME ". */
const char *server_explain_end(struct server_process *s, bool has_started);

/* Kills it, and waits until its memory is free. */
void server_kill(struct server_process *s);

#endif
