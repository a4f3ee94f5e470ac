#include "protocol/relay/packet.h"

#include "base/util.h"

#include <assert.h>
#include <stdlib.h>

/* Class c has room for 2^c bytes and this many more, so that a few ports fit behind a payload whose
 * length is a power of two. */
enum { SLACK = 64 };

_Static_assert(offsetof(struct packet, body) ==
                   offsetof(struct packet, head) + sizeof(struct packet_head),
               "the body follows the head as on the wire");
_Static_assert(offsetof(struct packet, body) % 16 == 0, "numbers are reduced where they lie");

struct packet *packet_with_room(struct packet_store *store, size_t wire_bytes) {
  size_t body = wire_bytes - sizeof(struct packet_head);
  size_t size_class = log2_up(MAX(body, 2 * SLACK) - SLACK);
  assert(size_class < PACKET_CLASSES);
  struct packet *packet = store->spare[size_class];
  if (packet)
    store->spare[size_class] = STAILQ_NEXT(packet, entry);
  else
    packet = malloc(sizeof *packet + ((size_t)1 << size_class) + SLACK);
  if (!packet) {
    store->failed = true;
    return NULL;
  }
  packet->size_class = size_class;
  return packet;
}

struct packet *packet_new(struct packet_store *store, const struct packet_head *head) {
  struct packet *packet = packet_with_room(store, packet_wire_bytes(head));
  if (packet)
    packet->head = *head;
  return packet;
}

void packet_recycle(struct packet_store *store, struct packet *packet) {
  STAILQ_NEXT(packet, entry) = store->spare[packet->size_class];
  store->spare[packet->size_class] = packet;
}

void packet_recycle_all(struct packet_store *store, struct packet_queue *queue) {
  while (!STAILQ_EMPTY(queue))
    packet_recycle(store, packet_pop(queue));
}

void packet_store_clear(struct packet_store *store) {
  for (int size_class = 0; size_class < PACKET_CLASSES; size_class++)
    while (store->spare[size_class]) {
      struct packet *packet = store->spare[size_class];
      store->spare[size_class] = STAILQ_NEXT(packet, entry);
      free(packet);
    }
}

struct packet *packet_pop(struct packet_queue *queue) {
  struct packet *packet = STAILQ_FIRST(queue);
  if (packet)
    STAILQ_REMOVE_HEAD(queue, entry);
  return packet;
}
