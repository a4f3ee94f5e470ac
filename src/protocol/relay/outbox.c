#include "protocol/relay/outbox.h"

#include <assert.h>

/* Short packets share a system call, but a later one that is urgent waits behind no more than this
 * and one packet. */
enum { BATCH_BYTES = 32 << 10 };

void outbox_init(struct outbox *outbox) {
  *outbox = (struct outbox){0};
  STAILQ_INIT(&outbox->leaving);
  for (int traffic = 0; traffic < TRAFFIC_KINDS; traffic++)
    STAILQ_INIT(&outbox->waiting[traffic]);
}

void outbox_add(struct outbox *outbox, enum traffic traffic, struct packet *packet) {
  STAILQ_INSERT_TAIL(&outbox->waiting[traffic], packet, entry);
  outbox->count++;
  if (traffic == TRAFFIC_OWN)
    outbox->own_added++;
}

void outbox_add_begun(struct outbox *outbox, struct packet *packet, size_t sent) {
  assert(outbox->count == 0 && sent < packet_wire_bytes(&packet->head));
  STAILQ_INSERT_TAIL(&outbox->leaving, packet, entry);
  outbox->first_sent = sent;
  outbox->count++;
}

static struct packet *take_from(struct outbox *outbox, int traffic) {
  struct packet *packet = packet_pop(&outbox->waiting[traffic]);
  if (!packet)
    return NULL;
  outbox->count--;
  if (traffic == TRAFFIC_OWN)
    outbox->own_taken++;
  return packet;
}

struct packet *outbox_take(struct outbox *outbox) {
  struct packet *packet = NULL;
  for (int tried = 0; tried < TRAFFIC_KINDS && !packet; tried++) {
    outbox->turn = (outbox->turn + 1) % TRAFFIC_KINDS;
    packet = take_from(outbox, outbox->turn);
  }
  return packet;
}

/* Settles which packet leaves after those whose order is settled. */
static struct packet *settle_next(struct outbox *outbox) {
  struct packet *packet = outbox_take(outbox);
  if (packet) {
    STAILQ_INSERT_TAIL(&outbox->leaving, packet, entry);
    outbox->count++;
  }
  return packet;
}

int outbox_gather(struct outbox *outbox, struct iovec parts[OUTBOX_MOST_PARTS], size_t *bytes) {
  struct packet *packet = STAILQ_FIRST(&outbox->leaving);
  int count = 0;
  *bytes = 0;
  while (count < OUTBOX_MOST_PARTS && *bytes < BATCH_BYTES) {
    if (!packet)
      packet = settle_next(outbox);
    if (!packet)
      break;
    size_t skip = count == 0 ? outbox->first_sent : 0;
    size_t rest = packet_wire_bytes(&packet->head) - skip;
    parts[count++] = (struct iovec){packet_wire(packet) + skip, rest};
    *bytes += rest;
    packet = STAILQ_NEXT(packet, entry);
  }
  return count;
}

void outbox_note_sent(struct outbox *outbox, struct packet_store *store, size_t bytes) {
  outbox->first_sent += bytes;
  while (outbox->first_sent > 0) {
    size_t whole = packet_wire_bytes(&STAILQ_FIRST(&outbox->leaving)->head);
    if (outbox->first_sent < whole)
      break;
    outbox->first_sent -= whole;
    outbox->count--;
    packet_recycle(store, packet_pop(&outbox->leaving));
  }
}

void outbox_clear(struct outbox *outbox, struct packet_store *store) {
  packet_recycle_all(store, &outbox->leaving);
  for (int traffic = 0; traffic < TRAFFIC_KINDS; traffic++)
    packet_recycle_all(store, &outbox->waiting[traffic]);
  outbox->count = outbox->first_sent = 0;
  outbox->own_taken = outbox->own_added;
}

void outbox_keep_generation(struct outbox *outbox, struct packet_store *store,
                            uint16_t generation) {
  for (int traffic = 0; traffic < TRAFFIC_KINDS; traffic++) {
    const struct packet_queue *queue = &outbox->waiting[traffic];
    while (!STAILQ_EMPTY(queue) && STAILQ_FIRST(queue)->head.generation != generation)
      packet_recycle(store, take_from(outbox, traffic));
  }
}
