#include "protocol/relay/outbox.h"

#include <assert.h>

/* Short parcels share a system call, but a later one that is urgent waits behind no more than this
 * and one parcel. */
enum { BATCH_BYTES = 32 << 10 };

void outbox_init(struct outbox *outbox) {
  *outbox = (struct outbox){0};
  STAILQ_INIT(&outbox->leaving);
  for (int traffic = 0; traffic < TRAFFIC_KINDS; traffic++)
    STAILQ_INIT(&outbox->waiting[traffic]);
}

void outbox_add(struct outbox *outbox, enum traffic traffic, struct parcel *parcel) {
  STAILQ_INSERT_TAIL(&outbox->waiting[traffic], parcel, entry);
  outbox->count++;
  if (traffic == TRAFFIC_OWN)
    outbox->own_added++;
}

void outbox_add_begun(struct outbox *outbox, struct parcel *parcel, size_t sent) {
  assert(outbox->count == 0 && sent < parcel_wire_bytes(&parcel->head));
  STAILQ_INSERT_TAIL(&outbox->leaving, parcel, entry);
  outbox->first_sent = sent;
  outbox->count++;
}

static struct parcel *take_from(struct outbox *outbox, int traffic) {
  struct parcel *parcel = parcel_pop(&outbox->waiting[traffic]);
  if (!parcel)
    return NULL;
  outbox->count--;
  if (traffic == TRAFFIC_OWN)
    outbox->own_taken++;
  return parcel;
}

struct parcel *outbox_take(struct outbox *outbox) {
  struct parcel *parcel = NULL;
  for (int tried = 0; tried < TRAFFIC_KINDS && !parcel; tried++) {
    outbox->turn = (outbox->turn + 1) % TRAFFIC_KINDS;
    parcel = take_from(outbox, outbox->turn);
  }
  return parcel;
}

/* Settles which parcel leaves after those whose order is settled. */
static struct parcel *settle_next(struct outbox *outbox) {
  struct parcel *parcel = outbox_take(outbox);
  if (parcel) {
    STAILQ_INSERT_TAIL(&outbox->leaving, parcel, entry);
    outbox->count++;
  }
  return parcel;
}

int outbox_gather(struct outbox *outbox, struct iovec parts[OUTBOX_MOST_PARTS], size_t *bytes) {
  struct parcel *parcel = STAILQ_FIRST(&outbox->leaving);
  int count = 0;
  *bytes = 0;
  while (count < OUTBOX_MOST_PARTS && *bytes < BATCH_BYTES) {
    if (!parcel)
      parcel = settle_next(outbox);
    if (!parcel)
      break;
    size_t skip = count == 0 ? outbox->first_sent : 0;
    size_t rest = parcel_wire_bytes(&parcel->head) - skip;
    parts[count++] = (struct iovec){parcel_wire(parcel) + skip, rest};
    *bytes += rest;
    parcel = STAILQ_NEXT(parcel, entry);
  }
  return count;
}

void outbox_note_sent(struct outbox *outbox, struct parcel_store *store, size_t bytes) {
  outbox->first_sent += bytes;
  while (outbox->first_sent > 0) {
    size_t whole = parcel_wire_bytes(&STAILQ_FIRST(&outbox->leaving)->head);
    if (outbox->first_sent < whole)
      break;
    outbox->first_sent -= whole;
    outbox->count--;
    parcel_recycle(store, parcel_pop(&outbox->leaving));
  }
}

void outbox_clear(struct outbox *outbox, struct parcel_store *store) {
  parcel_recycle_all(store, &outbox->leaving);
  for (int traffic = 0; traffic < TRAFFIC_KINDS; traffic++)
    parcel_recycle_all(store, &outbox->waiting[traffic]);
  outbox->count = outbox->first_sent = 0;
  outbox->own_taken = outbox->own_added;
}

void outbox_keep_generation(struct outbox *outbox, struct parcel_store *store,
                            uint16_t generation) {
  for (int traffic = 0; traffic < TRAFFIC_KINDS; traffic++) {
    const struct parcel_queue *queue = &outbox->waiting[traffic];
    while (!STAILQ_EMPTY(queue) && STAILQ_FIRST(queue)->head.generation != generation)
      parcel_recycle(store, take_from(outbox, traffic));
  }
}
