/* A link that the program lends, through a rondo_transport. */
#ifndef RONDO_LINK_LENT_H
#define RONDO_LINK_LENT_H

#include "link/link.h"

#include <rondo/transport.h>

#include <stdbool.h>

/* All zero if the communicator is nobody's guest. */
struct lender {
  rondo_transport transport;
  bool failed; /* what its links tell their peers as they close */
};

/* Lets the lender's own traffic move before a sleep of `seconds`, and returns how long that may be.
 */
double lender_progress(const struct lender *lender, double seconds);

/* The lender must outlast the link. */
rondo_status lent_link_open(const struct lender *lender, int peer, int ordinal, struct link **link);

#endif
