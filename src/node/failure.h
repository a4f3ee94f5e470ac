/* Whether a node's generation has failed, and making it fail. These need a client's lock or the
 * relay's, which keeps the node from closing meanwhile.
 *
 * Nothing here lets go of tasks or operations. Each client, and the relay, does that for itself
 * before its lock is next free. */
#ifndef RONDO_NODE_FAILURE_H
#define RONDO_NODE_FAILURE_H

#include "base/error.h"

#include <stdbool.h>

/* A rank that fails tells its neighbours why, and then closes its links. If we find a link closed,
 * the reason may be this far behind. */
#define REASON_DELAY 0.05

struct node;

/* RONDO_OK, or the epoch's first failure, which becomes the last error. Cheap. */
rondo_status node_check(struct node *node);
bool node_is_halted(const struct node *node);
bool node_is_closed(const struct node *node);

/* Tells the job of the failure in the last error, unless it has failed already. Returns as
 * node_check does. */
rondo_status node_fail(struct node *node, rondo_status status);

/* As node_is_halted, and makes a yes last until the next generation. Only the relay and clients
 * that are not halted yet may ask, since a recovery waits for just those. */
bool node_notice_failure(struct node *node);

/* Whether a call has returned the epoch's failure to the program. These need no lock. */
bool node_failure_is_returned(const struct node *node);
void node_set_failure_returned(struct node *node, bool is_returned);

#endif
