/* Protocols that are made from other protocols. */
#ifndef RONDO_PROTOCOL_RING_WRAPPER_H
#define RONDO_PROTOCOL_RING_WRAPPER_H

#include "protocol/ring/ring_node.h"

/* A wrapper's context. Its state is one word of its own, and then the inner protocol's. */
struct wrapper {
  rondo_protocol protocol;
  const rondo_protocol *inner;
};

struct wrapper_state {
  uint64_t own;
  uint64_t inner[];
};

/* Starts as a copy of `inner` that solves `goal`. Returns NULL if memory runs out. */
static inline struct wrapper *wrapper_make(struct pool *pool, const rondo_protocol *inner,
                                           rondo_goal goal) {
  struct wrapper *wrapper = POOL_NEW(pool, struct wrapper, 1);
  if (wrapper) {
    *wrapper = (struct wrapper){*inner, inner};
    wrapper->protocol.context = wrapper;
    wrapper->protocol.solves = goal;
    wrapper->protocol.state_size += sizeof(struct wrapper_state);
  }
  return wrapper;
}

static inline const rondo_protocol *wrapper_inner(const rondo_node *node) {
  return ((const struct wrapper *)node->protocol->context)->inner;
}

/* Bodlaender's Theorem 4.1: replaces a protocol for one of A to E with one for `goal`. Its own
 * kinds of message follow those of the original. */
rondo_status wrap_announcement(struct pool *pool, rondo_goal goal, const rondo_protocol **protocol);

/* His Theorems 4.5 and 4.6: replaces a unidirectional protocol with one for B or D in time n. */
rondo_status wrap_time_n(struct pool *pool, rondo_goal goal, const rondo_protocol **protocol);

#endif
