/* A link whose bytes another system carries, through a rondo_transport. */
#ifndef RONDO_LINK_EXTERNAL_H
#define RONDO_LINK_EXTERNAL_H

#include "link/link.h"
#include "os/lock.h"

#include <rondo/transport.h>

#include <stdbool.h>

/* All zero if the communicator is nobody's guest. */
struct external_transport {
  rondo_transport transport;
  struct lock progress_lock; /* the program's function need not suit several threads at once */
  bool failed;               /* what its links tell their peers as they close */
};

/* Lets the other system's own traffic move before a sleep of `seconds`, and returns how long that
 * may be.
 */
double external_transport_progress(struct external_transport *external, double seconds);

/* The transport must outlast the link. */
rondo_status external_link_open(const struct external_transport *external, int peer, int ordinal,
                                struct link **link);

#endif
