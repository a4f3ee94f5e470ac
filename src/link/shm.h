/* The link between two processes of one machine, through memory that they share. */
#ifndef RONDO_LINK_SHM_H
#define RONDO_LINK_SHM_H

#include "link/link.h"

#include <stdbool.h>

/* The memory for a link of a rank that has this many. Returns a descriptor, or -1 and errno. */
int shm_create(int links);

/* Opens one end; exactly one of the two is the `first`. The socket is a local one to the other end,
 * which the link takes over if this succeeds. Returns NULL and errno on failure. */
struct link *shm_link_open(int memory, int socket, bool first);

#endif
