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

/* This rank's dealings with another, on all endpoints, in one epoch. */
struct correspondent {
  struct mail_path *paths; /* the first also carries all but chunks, which keeps those in order */
  int path_count;
  size_t unrefunded; /* the cost of our messages that it is not known to have taken */
  size_t owed;       /* the cost of its messages that we have taken, and not refunded */
  struct letter_list offered, arriving;
};

struct mail {
  struct pool pool;                      /* of the epoch */
  struct correspondent **correspondents; /* by rank; NULL until one is needed */
  struct letter_list accepted;           /* sends, in the order of their next turns */
  size_t offers;                         /* sends that are offered or accepted */
  uint64_t next_id;
};

/* NULL if memory has run out, or no route is left; either is the end of the epoch. */
struct correspondent *correspondent_make(struct relay *relay, int rank);
static inline struct correspondent *correspondent_of(struct relay *relay, int rank) {
  struct correspondent *known = relay->mail->correspondents[rank];
  return known ? known : correspondent_make(relay, rank);
}

/* Sends a parcel that has no payload. */
void mail_tell(struct relay *relay, int rank, struct parcel_head head);

/* NULL if the list has no such letter. */
struct letter *letter_find(const struct letter_list *list, uint64_t id);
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
void mail_close_sends(struct relay *relay, const struct endpoint *endpoint);

#endif
