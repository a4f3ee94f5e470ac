/* What travels on a cable's relay channel.
 *
 * On the wire a packet is its head, its payload, and then the ports by which the ranks on the way
 * send it on, two bytes each and the last rank's first. A relay takes its own port off the end, so
 * it needs no table, and knows nothing of groups, plans or messages. */
#ifndef RONDO_PROTOCOL_RELAY_PACKET_H
#define RONDO_PROTOCOL_RELAY_PACKET_H

#include "base/multimap.h"

#include <stdbool.h>
#include <sys/queue.h>

enum {
  PACKET_MOST_BYTES = 128 << 10,
  PACKET_MOST_RELAYED_BYTES = 32 << 10, /* a relay waits for the whole packet */
  PACKET_OVERHEAD = 256,                /* about what one costs in memory, beside its payload */
};

/* clang-format off */
enum packet_kind {  /* target     label          value                  payload         */
  PACKET_STREAM,    /* endpoint   circuit                               the next bytes  */
  PACKET_CREDIT,    /* endpoint   circuit        cost that was read                     */
  PACKET_CLOSE,     /* endpoint   circuit                                               */
  PACKET_MESSAGE,   /* endpoint   tag            length                 the message     */
  PACKET_OFFER,     /* endpoint   tag            length                 see offer_body  */
  PACKET_REFUND,    /*                           cost that was taken                    */
  PACKET_ACCEPT,    /* send's id                                                        */
  PACKET_CANCEL,    /* send's id                                                        */
  PACKET_CHUNK,     /* send's id  path, or -1    offset                 those bytes     */
  PACKET_RECEIPT,   /* routing    path           bytes that came                        */
  PACKET_WATCH,     /* endpoint                  the sender's endpoint                  */
  PACKET_GONE,      /* endpoint                  collectives started                    */
  PACKET_REROUTE,   /*                                                                  */
  PACKET_KINDS
};
/* clang-format on */

struct packet_head {
  uint8_t kind : 4;
  uint8_t purpose : 4; /* of a message or an offer; see messaging.h */
  uint8_t routing;     /* of messages: how often its sender has changed its paths to the receiver */
  uint16_t relays;     /* still to pass */
  uint16_t source;     /* a rank as at start-up */
  uint16_t generation; /* wraps round */
  uint32_t bytes;      /* of payload */
  int32_t label;
  uint64_t target, value;
};

enum { ENVELOPE_PATTERNS = 4 }; /* see matching.c */

struct packet {
  STAILQ_ENTRY(packet) entry;
  struct multimap_entry items[ENVELOPE_PATTERNS]; /* while it is an untaken envelope */
  size_t size_class;
  struct packet_head head;
  char body[]; /* the payload and the ports */
};

STAILQ_HEAD(packet_queue, packet);

static inline size_t packet_wire_bytes(const struct packet_head *head) {
  return sizeof *head + head->bytes + head->relays * sizeof(uint16_t);
}

static inline char *packet_wire(struct packet *packet) {
  return (char *)packet + offsetof(struct packet, head);
}

/* What a packet counts for against a limit on memory. */
static inline size_t packet_cost(size_t bytes) { return bytes + PACKET_OVERHEAD; }

/* Keeps used packets for the next, so that steady traffic allocates nothing. It starts zeroed. */
enum { PACKET_CLASSES = 19 };
struct packet_store {
  struct packet *spare[PACKET_CLASSES];
  bool failed; /* to allocate */
};

/* A packet with room for this much, head included; or NULL. The second gives it its head. */
struct packet *packet_with_room(struct packet_store *store, size_t wire_bytes);
struct packet *packet_new(struct packet_store *store, const struct packet_head *head);
void packet_recycle(struct packet_store *store, struct packet *packet);
void packet_recycle_all(struct packet_store *store, struct packet_queue *queue);
void packet_store_clear(struct packet_store *store);

/* NULL if the queue is empty. */
struct packet *packet_pop(struct packet_queue *queue);

#endif
