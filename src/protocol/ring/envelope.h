/* Messages at rest: on a link, or held by a node. */
#ifndef RONDO_PROTOCOL_RING_ENVELOPE_H
#define RONDO_PROTOCOL_RING_ENVELOPE_H

#include "base/pool.h"
#include "base/util.h"

#include <rondo/protocol.h>

struct envelope {
  struct envelope *next;
  uint32_t to;   /* a position */
  uint32_t time; /* the length of the longest chain of messages that ends with this one */
  uint16_t length;
  uint8_t kind, from;
  uint64_t words[];
};

static inline rondo_message envelope_message(const struct envelope *envelope) {
  return (rondo_message){envelope->from, envelope->kind, envelope->length, envelope->words};
}

/* First in, first out. It starts zeroed. */
struct envelope_queue {
  struct envelope *first, *last;
};

/* Recycles envelopes, so that memory follows the messages in flight and not all that were sent.
 * Class c has room for 2^c words. It starts zeroed, and freeing its pool frees every envelope. */
enum { ENVELOPE_CLASSES = 12 };
struct envelope_store {
  struct pool pool;
  struct envelope *spare[ENVELOPE_CLASSES];
  size_t made[ENVELOPE_CLASSES];
};

/* A copy of `message`, or NULL with the store's pool marked as failed. */
struct envelope *envelope_make(struct envelope_store *store, const rondo_message *message);
void envelope_recycle(struct envelope_store *store, struct envelope *envelope);

#endif
