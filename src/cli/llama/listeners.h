/* The ports at which this machine's server listens. A stream may come before its port is open, and
 * then waits. */
#ifndef RONDO_CLI_LLAMA_LISTENERS_H
#define RONDO_CLI_LLAMA_LISTENERS_H

#include "llama/notes.h"

#include <stddef.h>

/* It starts zeroed. A server has only its own port, and the one at which the servers meet. */
struct server_listeners {
  struct server_listener {
    bool is_open;
    int fd;
    size_t count;
    int waiting[MOST_SERVERS];
  } ports[2];
};

/* Both take over the descriptor. */
void listeners_open(struct server_listeners *l, int port, int fd);
void listeners_hand_over(struct server_listeners *l, int port, int fd);

/* The server then ends, once it is done with its client. */
void listeners_close(struct server_listeners *l);

#endif
