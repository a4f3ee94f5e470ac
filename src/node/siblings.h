/* The nodes of one process. */
#ifndef RONDO_NODE_SIBLINGS_H
#define RONDO_NODE_SIBLINGS_H

#include "os/lock.h"

struct node;

void siblings_add(struct node *node);
void siblings_remove(struct node *node);

/* Moves the tasks that this thread has started on the other nodes, and meanwhile lets go of `held`,
 * unless that is NULL. Returns whether any are left, so that the thread should not sleep for long.
 */
bool siblings_advance(const struct node *node, struct lock *held);

#endif
