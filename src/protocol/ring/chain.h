/* What a deterministic unidirectional algorithm sends, worked out one node at a time.
 *
 * A node's output depends only on its id and its input, so no schedule is needed. A message's
 * `time` is the length of its chain: 1 if it was sent at the start, and otherwise one more than
 * the message that triggered it. That is also its length in the full-information form. */
#ifndef RONDO_PROTOCOL_RING_CHAIN_H
#define RONDO_PROTOCOL_RING_CHAIN_H

#include "protocol/ring/ring_node.h"

/* It must not move once it is open. */
struct chain {
  struct ring_node_host host;
  rondo_node node;
  struct envelope_queue *output;
  uint32_t time;
};

/* Fails unless the protocol has a full-information form. */
rondo_status chain_accepts(const rondo_protocol *protocol);

rondo_status chain_open(struct chain *chain, const rondo_protocol *protocol);

/* Frees every queue too. Returns the first failure since chain_open. */
rondo_status chain_close(struct chain *chain);

/* What a node with this id sends, given the messages of `input` that are shorter than `longest`. */
struct envelope_queue chain_step(struct chain *chain, uint64_t id, struct envelope_queue input,
                                 size_t longest);

void chain_recycle(struct chain *chain, struct envelope_queue queue);

/* The length of the longest chain in a queue, or 0. Chains on one link never get shorter. */
static inline size_t chain_longest(struct envelope_queue queue) {
  return queue.first ? queue.last->time : 0;
}

#endif
