/* All that the nodes of one bidirectional ring can come to know, under any order of delivery. */
#ifndef RONDO_PROTOCOL_RING_HISTORY_H
#define RONDO_PROTOCOL_RING_HISTORY_H

#include "protocol/ring/ring_node.h"

enum { HISTORY_MOST_IDS = 7 };

/* A node's id, and the messages that it has received, in their order. In the full-information form
 * of an algorithm, each of those is the history of its sender. */
struct node_history {
  size_t position;
  size_t length;                     /* the ids in it, with repeats */
  const struct node_history *before; /* the node's, without the last message; NULL at its start */
  const struct node_history *heard;  /* the last message */
  const struct envelope *envelope;   /* what the algorithm put in that */

  unsigned received[2], sent[2];                       /* by side, since the start */
  struct envelope_queue answers;                       /* what the node sent on learning this */
  const struct node_history *latest[HISTORY_MOST_IDS]; /* by position: the most that it includes */
  struct node_history *next;
};

static inline bool history_is_sent(const struct node_history *k, rondo_side to) {
  return k->sent[to] > (k->before ? k->before->sent[to] : 0);
}

/* Gives a list of all histories of at most `longest` ids, in the pool. The protocol is
 * deterministic, and `nodes` and `longest` are at most HISTORY_MOST_IDS. */
rondo_status history_find(struct pool *pool, const rondo_protocol *protocol, const uint64_t *ids,
                          size_t nodes, size_t longest, const struct node_history **first);

#endif
