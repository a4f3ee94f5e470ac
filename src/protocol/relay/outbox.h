/* The parcels that wait to leave by one port.
 *
 * Three kinds of traffic take turns, a parcel each, so that none can starve another. Each kind
 * keeps its own order. */
#ifndef RONDO_PROTOCOL_RELAY_OUTBOX_H
#define RONDO_PROTOCOL_RELAY_OUTBOX_H

#include "protocol/relay/parcel.h"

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
  struct parcel_queue waiting[TRAFFIC_KINDS];
  struct parcel_queue leaving; /* whose order on the wire is settled */
  size_t first_sent;           /* bytes of the first of those */
  size_t count;                /* in all the queues */
  int turn;
  uint64_t own_added, own_taken; /* from the start */
};

void outbox_init(struct outbox *outbox);
void outbox_add(struct outbox *outbox, enum traffic traffic, struct parcel *parcel);

/* Adds a parcel to an empty outbox, when its first bytes have left already. */
void outbox_add_begun(struct outbox *outbox, struct parcel *parcel, size_t sent);

/* Takes out the parcel whose turn it is, or gives NULL. */
struct parcel *outbox_take(struct outbox *outbox);

/* Lists the next bytes for the wire, and returns the number of parts. The second function is told
 * how many of the bytes left. */
int outbox_gather(struct outbox *outbox, struct iovec parts[OUTBOX_MOST_PARTS], size_t *bytes);
void outbox_note_sent(struct outbox *outbox, struct parcel_store *store, size_t bytes);

/* Drops all parcels. */
void outbox_clear(struct outbox *outbox, struct parcel_store *store);

/* Drops the waiting parcels of other generations. */
void outbox_keep_generation(struct outbox *outbox, struct parcel_store *store, uint16_t generation);

#endif
