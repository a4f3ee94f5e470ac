/* Which receive takes which envelope, at one endpoint. An envelope is a message or an offer. */
#ifndef RONDO_PROTOCOL_RELAY_MATCHING_H
#define RONDO_PROTOCOL_RELAY_MATCHING_H

#include "protocol/relay/packet.h"

struct message_op;

/* It starts zeroed. */
struct matching {
  struct multimap posted;  /* receives that nothing has matched */
  struct multimap untaken; /* envelopes, likewise */
  size_t wildcards;        /* posted receives that have any */
  uint64_t posts;          /* so far */
};

void matching_post(struct matching *matching, struct message_op *receive);
void matching_unpost(struct matching *matching, struct message_op *receive);

/* The earliest posted receive that matches an envelope, or NULL. */
struct message_op *matching_find_receive(const struct matching *matching,
                                         const struct packet_head *envelope);

void matching_keep(struct matching *matching, struct packet *envelope);
void matching_take(struct matching *matching, struct packet *envelope);

static inline size_t matching_untaken(const struct matching *matching) {
  return matching->untaken.count / ENVELOPE_PATTERNS;
}

/* The earliest untaken envelope that a receive matches, or NULL. */
struct packet *matching_find_envelope(const struct matching *matching,
                                      const struct message_op *receive);

/* Forgets the receives, and adds the envelopes to `untaken`. */
void matching_clear(struct matching *matching, struct packet_queue *untaken);

#endif
