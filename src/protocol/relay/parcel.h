/* What travels on a cable's relay channel.
 *
 * On the wire a parcel is its head, its payload, and then the ports by which the ranks on the way
 * send it on, two bytes each and the last rank's first. A relay takes its own port off the end, so
 * it needs no table, and knows nothing of groups, plans or messages. */
#ifndef RONDO_PROTOCOL_RELAY_PARCEL_H
#define RONDO_PROTOCOL_RELAY_PARCEL_H

#include "base/multimap.h"

#include <stdbool.h>
#include <sys/queue.h>

enum {
  PARCEL_MOST_BYTES = 128 << 10,
  PARCEL_MOST_RELAYED_BYTES = 32 << 10, /* a relay waits for the whole parcel */
  PARCEL_OVERHEAD = 256,                /* about what one costs in memory, beside its payload */
};

/* clang-format off */
enum parcel_kind {  /* target     label          value                  payload         */
  PARCEL_STREAM,    /* endpoint   circuit                               the next bytes  */
  PARCEL_CREDIT,    /* endpoint   circuit        cost that was read                     */
  PARCEL_CLOSE,     /* endpoint   circuit                                               */
  PARCEL_MESSAGE,   /* endpoint   tag            length                 the message     */
  PARCEL_OFFER,     /* endpoint   tag            length                 see offer_body  */
  PARCEL_REFUND,    /*                           cost that was taken                    */
  PARCEL_ACCEPT,    /* send's id                                                        */
  PARCEL_CANCEL,    /* send's id                                                        */
  PARCEL_CHUNK,     /* send's id  path, or -1    offset                 those bytes     */
  PARCEL_RECEIPT,   /* routing    path           bytes that came                        */
  PARCEL_WATCH,     /* endpoint                  the sender's endpoint                  */
  PARCEL_GONE,      /* endpoint                  collectives started                    */
  PARCEL_REROUTE,   /*                                                                  */
  PARCEL_KINDS
};
/* clang-format on */

struct parcel_head {
  uint8_t kind : 4;
  uint8_t purpose : 4; /* of a message or an offer; see mail.h */
  uint8_t routing;     /* of mail: how often its sender has changed its paths to the receiver */
  uint16_t relays;     /* still to pass */
  uint16_t source;     /* a rank as at start-up */
  uint16_t generation; /* wraps round */
  uint32_t bytes;      /* of payload */
  int32_t label;
  uint64_t target, value;
};

enum { ENVELOPE_PATTERNS = 4 }; /* see matching.c */

struct parcel {
  STAILQ_ENTRY(parcel) entry;
  struct multimap_entry items[ENVELOPE_PATTERNS]; /* while it is an untaken envelope */
  size_t size_class;
  struct parcel_head head;
  char body[]; /* the payload and the ports */
};

STAILQ_HEAD(parcel_queue, parcel);

static inline size_t parcel_wire_bytes(const struct parcel_head *head) {
  return sizeof *head + head->bytes + head->relays * sizeof(uint16_t);
}

static inline char *parcel_wire(struct parcel *parcel) {
  return (char *)parcel + offsetof(struct parcel, head);
}

/* What a parcel counts for against a limit on memory. */
static inline size_t parcel_cost(size_t bytes) { return bytes + PARCEL_OVERHEAD; }

/* Keeps used parcels for the next, so that steady traffic allocates nothing. It starts zeroed. */
enum { PARCEL_CLASSES = 19 };
struct parcel_store {
  struct parcel *spare[PARCEL_CLASSES];
  bool failed; /* to allocate */
};

/* A parcel with this head and room for its body, or NULL. */
struct parcel *parcel_new(struct parcel_store *store, const struct parcel_head *head);
void parcel_recycle(struct parcel_store *store, struct parcel *parcel);
void parcel_recycle_all(struct parcel_store *store, struct parcel_queue *queue);
void parcel_store_clear(struct parcel_store *store);

/* NULL if the queue is empty. */
struct parcel *parcel_pop(struct parcel_queue *queue);

#endif
