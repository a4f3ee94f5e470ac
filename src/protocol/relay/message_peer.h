/* What the sending and the receiving parts of messaging share. */
#ifndef RONDO_PROTOCOL_RELAY_MESSAGE_PEER_H
#define RONDO_PROTOCOL_RELAY_MESSAGE_PEER_H

#include "protocol/relay/messaging.h"

struct messaging_path {
  struct source_route route;
  double rate;
  double busy;        /* seconds' worth of chunks that it has been given */
  size_t unreceipted; /* bytes */
};

/* This rank's dealings with another, on all endpoints, in one generation. */
struct message_peer {
  struct messaging_path
      *paths; /* the first also carries all but chunks, which keeps those in order */
  int path_count;
  unsigned growths; /* that its paths allow for */
  uint8_t our_routing, its_routing;
  struct packet_queue early; /* that came by its new paths, before the last by its old ones */
  size_t unrefunded;         /* the cost of our messages that it is not known to have taken */
  size_t owed;               /* the cost of its messages that we have taken, and not refunded */
  TAILQ_HEAD(message_op_list, message_op) accepted; /* sends, in the order of their next turns */
  TAILQ_ENTRY(message_peer) entry;                  /* while there are any */
};

struct messaging {
  struct pool pool;                   /* of the generation */
  struct message_peer **peers;        /* by rank; NULL until one is needed */
  TAILQ_HEAD(, message_peer) sending; /* with accepted sends, in the order of their next turns */
  struct multimap offered, arriving;  /* operations, by transfer_key */
  size_t offers;                      /* sends that are offered or accepted */
  uint64_t next_id;
  unsigned growths;
};

/* An offer's payload. It ends after the message, if that is enclosed, or else after the id. */
struct offer_body {
  uint64_t id;
  char message[MESSAGING_MOST_ENCLOSED_BYTES];
};

static inline bool is_enclosed(size_t length) { return length <= MESSAGING_MOST_ENCLOSED_BYTES; }
static inline size_t offer_bytes(size_t length) {
  return offsetof(struct offer_body, message) + (is_enclosed(length) ? length : 0);
}

static inline uint64_t transfer_key(int peer, uint64_t id) { return id << 16 | peer; }

/* NULL if memory has run out, or no route is left; either is the end of the generation. */
struct message_peer *message_peer_update(struct relay *relay, int rank);
static inline struct message_peer *message_peer_of(struct relay *relay, int rank) {
  struct message_peer *known = relay->messaging->peers[rank];
  return known && known->growths == relay->messaging->growths ? known
                                                              : message_peer_update(relay, rank);
}

/* Sends a packet behind all that this function has sent to the peer. */
static inline void messaging_send_in_order(struct relay *relay, struct message_peer *to,
                                           enum traffic traffic, struct packet_head *head,
                                           struct iovec payload) {
  head->routing = to->our_routing;
  relay_send(relay, &to->paths[0].route, traffic, head, &payload, payload.iov_len > 0);
}

/* Likewise, with no payload. */
void messaging_tell(struct relay *relay, int rank, struct packet_head head);

/* Whether all that its sender sent before this packet has been acted on. */
static inline bool messaging_is_in_order(const struct relay *relay,
                                         const struct packet_head *head) {
  const struct message_peer *from = relay->messaging->peers[head->source];
  return head->routing == (from ? from->its_routing : 0);
}

/* NULL if it has left. */
static inline struct endpoint *messaging_endpoint(const struct relay *relay, uint64_t id) {
  struct endpoint *endpoint = endpoint_find(relay, id);
  return endpoint && !endpoint->has_left ? endpoint : NULL;
}

void message_op_end(struct relay *relay, struct message_op *op, int state);

/* Each acts on a packet of one kind, and returns false if it makes no sense. Only the first takes
 * the packet over. */
bool messaging_take_envelope(struct relay *relay, struct packet *packet);
bool messaging_take_chunk(struct relay *relay, const struct packet *packet);
bool messaging_take_cancel(struct relay *relay, const struct packet_head *head);
bool messaging_take_accept(struct relay *relay, const struct packet_head *head);
bool messaging_take_receipt(struct relay *relay, const struct packet_head *head);
bool messaging_take_refund(struct relay *relay, const struct packet_head *head);

void messaging_close_receives(struct relay *relay, struct endpoint *endpoint);

#endif
