/* Short cuts for a blocking call that is all its node has to do. With the lock, they work for as
 * long as that takes no sleep, and so spare a short call the cost of a wait that suits all cases.
 * Whatever they leave undone is node_wait's. */
#ifndef RONDO_NODE_HASTE_H
#define RONDO_NODE_HASTE_H

#include "node/node.h"
#include "protocol/relay/messaging.h"

enum haste { HASTE_DONE, HASTE_NO_USE, HASTE_SPUN_IN_VAIN };

/* For the task that a client has just queued. */
enum haste hasten_task(struct node *node, struct client *client, const struct task *task);

/* For a receive that has just been posted. */
enum haste hasten_receive(struct node *node, const struct message_op *op);

#endif
