/* The packets that wait to leave by one port.
 *
 * Three kinds of traffic take turns, a packet each, so that none can starve another. Each kind
 * keeps its own order. */
#ifndef RONDO_PROTOCOL_RELAY_OUTBOX_H
#define RONDO_PROTOCOL_RELAY_OUTBOX_H

#include "protocol/relay/packet.h"

#include <sys/uio.h>

enum traffic {
  TRAFFIC_SHORT,
  TRAFFIC_OWN,
  TRAFFIC_RELAYED,
  TRAFFIC_KINDS,
  TRAFFIC_BATCHED, /* short, but it waits in the outbox to share a write with those that follow */
};

enum { OUTBOX_MOST_PARTS = 64 };

/* It must not move. */
struct outbox {
  struct packet_queue waiting[TRAFFIC_KINDS];
  struct packet_queue leaving; /* whose order on the wire is settled */
  size_t first_sent;           /* bytes of the first of those */
  size_t count;                /* in all the queues */
  int turn;
  uint64_t own_added, own_taken; /* from the start */
};

void outbox_init(struct outbox *outbox);
void outbox_add(struct outbox *outbox, enum traffic traffic, struct packet *packet);

/* Adds a packet to an empty outbox, when its first bytes have left already. */
void outbox_add_begun(struct outbox *outbox, struct packet *packet, size_t sent);

/* Takes out the packet whose turn it is, or gives NULL. */
struct packet *outbox_take(struct outbox *outbox);

/* Lists the next bytes for the wire, and returns the number of parts. The second function is told
 * how many of the bytes left. */
int outbox_gather(struct outbox *outbox, struct iovec parts[OUTBOX_MOST_PARTS], size_t *bytes);
void outbox_note_sent(struct outbox *outbox, struct packet_store *store, size_t bytes);

/* Drops all packets. */
void outbox_clear(struct outbox *outbox, struct packet_store *store);

/* Drops the waiting packets of other generations. */
void outbox_keep_generation(struct outbox *outbox, struct packet_store *store, uint16_t generation);

#endif
