/* What the sending and the receiving parts of mail share. */
#ifndef RONDO_PROTOCOL_RELAY_CORRESPONDENT_H
#define RONDO_PROTOCOL_RELAY_CORRESPONDENT_H

#include "protocol/relay/mail.h"

struct mail_path {
  struct way way;
  double rate;
  double busy;        /* seconds' worth of chunks that it has been given */
  size_t unreceipted; /* bytes */
};

/* This rank's dealings with another, on all endpoints, in one generation. */
struct correspondent {
  struct mail_path *paths; /* the first also carries all but chunks, which keeps those in order */
  int path_count;
  unsigned growths; /* that its paths allow for */
  uint8_t our_routing, its_routing;
  struct parcel_queue early; /* that came by its new paths, before the last by its old ones */
  size_t unrefunded;         /* the cost of our messages that it is not known to have taken */
  size_t owed;               /* the cost of its messages that we have taken, and not refunded */
  TAILQ_HEAD(letter_list, letter) accepted; /* sends, in the order of their next turns */
  TAILQ_ENTRY(correspondent) entry;         /* while there are any */
};

struct mail {
  struct pool pool;                      /* of the generation */
  struct correspondent **correspondents; /* by rank; NULL until one is needed */
  TAILQ_HEAD(, correspondent) sending;   /* with accepted sends, in the order of their next turns */
  struct multimap offered, arriving;     /* letters, by transfer_key */
  size_t offers;                         /* sends that are offered or accepted */
  uint64_t next_id;
  unsigned growths;
};

/* An offer's payload. It ends after the message, if that is enclosed, or else after the id. */
struct offer_body {
  uint64_t id;
  char message[MAIL_MOST_ENCLOSED_BYTES];
};

static inline bool is_enclosed(size_t length) { return length <= MAIL_MOST_ENCLOSED_BYTES; }
static inline size_t offer_bytes(size_t length) {
  return offsetof(struct offer_body, message) + (is_enclosed(length) ? length : 0);
}

static inline uint64_t transfer_key(int peer, uint64_t id) { return id << 16 | peer; }

/* NULL if memory has run out, or no route is left; either is the end of the generation. */
struct correspondent *correspondent_update(struct relay *relay, int rank);
static inline struct correspondent *correspondent_of(struct relay *relay, int rank) {
  struct correspondent *known = relay->mail->correspondents[rank];
  return known && known->growths == relay->mail->growths ? known
                                                         : correspondent_update(relay, rank);
}

/* Sends a parcel behind all that this function has sent to the correspondent. */
static inline void mail_send_in_order(struct relay *relay, struct correspondent *to,
                                      enum traffic traffic, struct parcel_head head,
                                      struct iovec payload) {
  head.routing = to->our_routing;
  relay_send(relay, &to->paths[0].way, traffic, head, &payload, payload.iov_len > 0);
}

/* Likewise, with no payload. */
void mail_tell(struct relay *relay, int rank, struct parcel_head head);

/* Whether all that its sender sent before this parcel has been acted on. */
static inline bool mail_is_in_order(const struct relay *relay, const struct parcel_head *head) {
  const struct correspondent *from = relay->mail->correspondents[head->source];
  return head->routing == (from ? from->its_routing : 0);
}

/* NULL if it has left. */
static inline struct endpoint *mail_endpoint(const struct relay *relay, uint64_t id) {
  struct endpoint *endpoint = endpoint_find(relay, id);
  return endpoint && !endpoint->has_left ? endpoint : NULL;
}

void letter_end(struct letter *letter, int state);

/* Each acts on a parcel of one kind, and returns false if it makes no sense. Only the first takes
 * the parcel over. */
bool mail_take_envelope(struct relay *relay, struct parcel *parcel);
bool mail_take_chunk(struct relay *relay, const struct parcel *parcel);
bool mail_take_cancel(struct relay *relay, const struct parcel_head *head);
bool mail_take_accept(struct relay *relay, const struct parcel_head *head);
bool mail_take_receipt(struct relay *relay, const struct parcel_head *head);
bool mail_take_refund(struct relay *relay, const struct parcel_head *head);

void mail_close_receives(struct relay *relay, struct endpoint *endpoint);

#endif
