/* Messages between any two ranks, matched by source and tag as in MPI. */
#ifndef RONDO_PROTOCOL_RELAY_MAIL_H
#define RONDO_PROTOCOL_RELAY_MAIL_H

#include "base/util.h"
#include "protocol/relay/relay.h"

enum {
  MAIL_ANY = -1, /* source or tag */

  /* A message this short is sent unasked, while the cost of its sender's untaken ones is under the
   * allowance. */
  MAIL_MOST_UNASKED_BYTES = 32 << 10,
  MAIL_ALLOWANCE = 512 << 10,

  /* One this short fits in its offer at no cost in memory, which spares its receive a round trip.
   */
  MAIL_MOST_ENCLOSED_BYTES = 120,

  /* Sends that wait for their receives, each of which takes a little of the receiver's memory. */
  MAIL_MOST_OFFERS = 1 << 16,
};

/* Letters of different purposes never match. */
enum purpose { PURPOSE_PROGRAM, PURPOSE_GROUP, PURPOSE_SPLIT, PURPOSES };

/* A send, a receive or a probe. Its owner fills in the first group of fields, and keeps it in place
 * until it has ended, or its endpoint has left, or the generation ends. */
struct letter {
  struct endpoint *endpoint;
  enum purpose purpose;
  int peer, tag; /* a match replaces MAIL_ANY */
  char *buffer;
  size_t length;         /* of the buffer; a match makes it the message's */
  bool outlasts_leaving; /* a send, kept until it is withdrawn or its endpoint closes */

  enum {
    LETTER_UNMATCHED,
    LETTER_MOVING,
    LETTER_WITHDRAWN, /* its sender has taken the message back, so it never ends */
    LETTER_DONE,
    LETTER_TOO_LONG, /* the message is left for another receive */
  } state;
  struct multimap_entry item; /* while it is posted, offered or arriving */
  TAILQ_ENTRY(letter) entry;  /* while its chunks are leaving */
  uint64_t id; /* of the send, among its sender's; or of a posted receive, among its endpoint's */
  size_t moved;
};

static inline bool letter_has_ended(const struct letter *letter) {
  return letter->state >= LETTER_DONE;
}

/* Its peer's rank in the communicator as that is now, or -1 if the peer has been lost. */
static inline int letter_peer_rank(const struct letter *letter) {
  return letter->endpoint->contacts[letter->peer].rank;
}

/* The earliest letter with this key, or NULL. */
static inline struct letter *letter_find(const struct multimap *letters, uint64_t key) {
  struct multimap_entry *item = multimap_first(letters, key);
  return item ? CONTAINER_OF(item, struct letter, item) : NULL;
}

/* Fails, and does nothing, for lack of memory or past MAIL_MOST_OFFERS. */
rondo_status mail_send(struct relay *relay, struct letter *letter);
void mail_receive(struct relay *relay, struct letter *letter);

/* Takes back a send that is unmatched or moving. */
void mail_withdraw(struct relay *relay, struct letter *letter);

/* Matches a letter with the message that it would receive now, if any, and leaves the message. */
bool mail_probe(struct letter *letter);

/* Asks the ranks that could match a letter to say when they leave its endpoint. */
void mail_watch(struct relay *relay, const struct letter *letter);

/* Whether all of those have, or it was withdrawn, so that no other rank can end it. */
bool mail_is_forsaken(const struct relay *relay, const struct letter *letter);

/* For relay.c. */
rondo_status mail_init(struct relay *relay);
bool mail_take_parcel(struct relay *relay, struct parcel *parcel);
bool mail_deliver(struct relay *relay, const struct parcel_head *head, const char *message);
bool mail_can_advance(const struct relay *relay);
bool mail_advance(struct relay *relay);
void mail_leave(struct relay *relay, struct endpoint *endpoint);
void mail_withdraw_sends(struct relay *relay, const struct endpoint *endpoint, bool is_closing);
void mail_note_growth(struct relay *relay);
void mail_forget(struct relay *relay);

#endif
