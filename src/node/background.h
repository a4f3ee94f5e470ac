/* A node's own threads. */
#ifndef RONDO_NODE_BACKGROUND_H
#define RONDO_NODE_BACKGROUND_H

#include "base/error.h"

struct node;

rondo_status background_start(struct node *node);

/* Once the node is closed, and its sleepers are woken. */
void background_join(struct node *node);

#endif
