/* All that the nodes of one bidirectional ring can come to know, under any order of delivery. */
#ifndef RONDO_PROTOCOL_RING_KNOWLEDGE_H
#define RONDO_PROTOCOL_RING_KNOWLEDGE_H

#include "protocol/ring/ring_node.h"

enum { KNOWLEDGE_MOST_IDS = 7 };

/* A node's id, and the messages that it has received, in their order. In the full-information form
 * of an algorithm, each of those is the knowledge of its sender. */
struct knowledge {
  size_t position;
  size_t length;                   /* the ids in it, with repeats */
  const struct knowledge *before;  /* the node's, without the last message; NULL at its start */
  const struct knowledge *heard;   /* the last message */
  const struct envelope *envelope; /* what the algorithm put in that */

  unsigned received[2], sent[2];                      /* by side, since the start */
  struct envelope_queue answers;                      /* what the node sent on learning this */
  const struct knowledge *latest[KNOWLEDGE_MOST_IDS]; /* by position: the most that it includes */
  struct knowledge *next;
};

static inline bool knowledge_is_sent(const struct knowledge *k, rondo_side to) {
  return k->sent[to] > (k->before ? k->before->sent[to] : 0);
}

/* Gives a list of all knowledge of at most `longest` ids, in the pool. The protocol is
 * deterministic, and `nodes` and `longest` are at most KNOWLEDGE_MOST_IDS. */
rondo_status knowledge_find(struct pool *pool, const rondo_protocol *protocol, const uint64_t *ids,
                            size_t nodes, size_t longest, const struct knowledge **first);

#endif
