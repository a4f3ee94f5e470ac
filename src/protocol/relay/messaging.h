/* Messages between any two ranks, matched by source and tag as in MPI. */
#ifndef RONDO_PROTOCOL_RELAY_MESSAGING_H
#define RONDO_PROTOCOL_RELAY_MESSAGING_H

#include "base/util.h"
#include "protocol/relay/relay.h"

enum {
  MESSAGING_ANY = -1, /* source or tag */

  /* A message this short is sent unasked, while the cost of its sender's untaken ones is under the
   * allowance. */
  MESSAGING_MOST_UNASKED_BYTES = 32 << 10,
  MESSAGING_ALLOWANCE = 512 << 10,

  /* One this short fits in its offer at no cost in memory, which spares its receive a round trip.
   */
  MESSAGING_MOST_ENCLOSED_BYTES = 120,

  /* Sends that wait for their receives, each of which takes a little of the receiver's memory. */
  MESSAGING_MOST_OFFERS = 1 << 16,
};

/* Operations of different purposes never match. */
enum purpose { PURPOSE_PROGRAM, PURPOSE_GROUP, PURPOSE_SPLIT, PURPOSES };

/* A send, a receive or a probe. Its owner fills in the first group of fields and `state`, and keeps
 * it in place until it has ended, or its endpoint has left, or the generation ends. */
struct message_op {
  struct endpoint *endpoint;
  enum purpose purpose;
  int peer, tag; /* a match replaces MESSAGING_ANY */
  char *buffer;
  size_t length;         /* of the buffer; a match makes it the message's */
  bool is_request;       /* so its end is news */
  bool outlasts_leaving; /* a send, kept until it is withdrawn or its endpoint closes */

  enum {
    MESSAGE_OP_UNMATCHED,
    MESSAGE_OP_MOVING,
    MESSAGE_OP_WITHDRAWN, /* its sender has taken the message back, so it never ends */
    MESSAGE_OP_DONE,
    MESSAGE_OP_TOO_LONG, /* the message is left for another receive */
  } state;
  struct multimap_entry item;    /* while it is posted, offered or arriving */
  TAILQ_ENTRY(message_op) entry; /* while its chunks are leaving */
  uint64_t id; /* of the send, among its sender's; or of a posted receive, among its endpoint's */
  size_t moved;
};

static inline bool message_op_has_ended(const struct message_op *op) {
  return op->state >= MESSAGE_OP_DONE;
}

/* Its peer's rank in the communicator as that is now, or -1 if the peer has been lost. */
static inline int message_op_peer_rank(const struct message_op *op) {
  return op->endpoint->contacts[op->peer].rank;
}

/* The earliest operation with this key, or NULL. */
static inline struct message_op *message_op_find(const struct multimap *ops, uint64_t key) {
  struct multimap_entry *item = multimap_first(ops, key);
  return item ? CONTAINER_OF(item, struct message_op, item) : NULL;
}

/* Fails, and does nothing, for lack of memory or past MESSAGING_MOST_OFFERS. */
rondo_status messaging_send(struct relay *relay, struct message_op *op);
void messaging_receive(struct relay *relay, struct message_op *op);

/* Takes back a send that is unmatched or moving. */
void messaging_withdraw(struct relay *relay, struct message_op *op);

/* Matches an operation with the message that it would receive now, if any, and leaves the message.
 */
bool messaging_probe(struct message_op *op);

/* Asks the ranks that could match an operation to say when they leave its endpoint. */
void messaging_watch(struct relay *relay, const struct message_op *op);

/* Whether all of those have, or it was withdrawn, so that no other rank can end it. */
bool messaging_has_no_peer_left(const struct relay *relay, const struct message_op *op);

/* For relay.c. */
rondo_status messaging_init(struct relay *relay);
bool messaging_take_packet(struct relay *relay, struct packet *packet);
bool messaging_deliver(struct relay *relay, const struct packet_head *head, const char *message);
bool messaging_can_advance(const struct relay *relay);
bool messaging_advance(struct relay *relay);
void messaging_leave(struct relay *relay, struct endpoint *endpoint);
void messaging_withdraw_sends(struct relay *relay, const struct endpoint *endpoint,
                              bool is_closing);
void messaging_note_growth(struct relay *relay);
void messaging_forget(struct relay *relay);

#endif
