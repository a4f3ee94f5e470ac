/* The writer stops when a window's worth is unpaid, and the reader pays in quarters of a window.
 *
 * Invariant: `unpaid` at one end is what is on the path, plus `unread` and `owed` at the other,
 * plus the credit that is on its way back. `owed` stays under a window, so a writer that has
 * stopped goes on once its bytes are read. */
#include "protocol/relay/circuit.h"

#include "base/util.h"

#include <assert.h>

void circuit_init(struct circuit *circuit, struct relay *relay, struct source_route path,
                  const struct contact *peer, int peers_number) {
  *circuit = (struct circuit){relay, path, peer, .peers_number = peers_number};
  STAILQ_INIT(&circuit->unread);
}

static struct packet_head head_of(const struct circuit *circuit, enum packet_kind kind) {
  return (struct packet_head){
      .kind = kind, .label = circuit->peers_number, .target = circuit->peer->endpoint};
}

bool circuit_can_write(const struct circuit *circuit) {
  return circuit->unpaid < RELAY_WINDOW && source_route_is_clear(circuit->relay, &circuit->path);
}

size_t circuit_write(struct circuit *circuit, const struct iovec *parts, int count) {
  const struct iovec *part = parts, *end = parts + count;
  size_t most = source_route_most_bytes(&circuit->path), written = 0, part_done = 0;
  while (part < end && circuit_can_write(circuit)) {
    struct iovec payload[RELAY_MOST_PARTS];
    int pieces = 0;
    size_t bytes = 0;
    while (part < end && bytes < most && pieces < RELAY_MOST_PARTS) {
      size_t piece = MIN(part->iov_len - part_done, most - bytes);
      payload[pieces++] = (struct iovec){(char *)part->iov_base + part_done, piece};
      bytes += piece;
      part_done += piece;
      if (part_done == part->iov_len) {
        part++;
        part_done = 0;
      }
    }
    if (bytes == 0)
      continue;
    struct packet_head head = head_of(circuit, PACKET_STREAM);
    relay_send(circuit->relay, &circuit->path, TRAFFIC_OWN, &head, payload, pieces);
    circuit->unpaid += packet_cost(bytes);
    written += bytes;
  }
  return written;
}

struct iovec circuit_peek(const struct circuit *circuit) {
  struct packet *first = STAILQ_FIRST(&circuit->unread);
  if (!first)
    return (struct iovec){NULL, 0};
  return (struct iovec){first->body + circuit->first_read, first->head.bytes - circuit->first_read};
}

void circuit_consume(struct circuit *circuit, size_t bytes) {
  assert(bytes > 0 && bytes <= circuit_peek(circuit).iov_len);
  circuit->first_read += bytes;
  if (circuit_peek(circuit).iov_len > 0)
    return;
  circuit->owed += packet_cost(circuit->first_read);
  circuit->first_read = 0;
  packet_recycle(&circuit->relay->store, packet_pop(&circuit->unread));
  if (circuit->owed < RELAY_WINDOW / 4 || circuit->is_closed)
    return;
  struct packet_head credit = head_of(circuit, PACKET_CREDIT);
  credit.value = circuit->owed;
  circuit->owed = 0;
  relay_send(circuit->relay, &circuit->path, TRAFFIC_SHORT, &credit, NULL, 0);
}

/* It queues with the stream, and so arrives after it. */
void circuit_close(struct circuit *circuit) {
  if (circuit->peer->endpoint == JOB_ENDPOINT) /* the group is not made yet */
    return;
  struct packet_head head = head_of(circuit, PACKET_CLOSE);
  relay_send(circuit->relay, &circuit->path, TRAFFIC_OWN, &head, NULL, 0);
}

bool circuit_take_packet(struct relay *relay, struct packet *packet) {
  struct packet_head head = packet->head;
  struct endpoint *endpoint = endpoint_find(relay, head.target);
  bool exists = endpoint && head.label >= 0 && head.label < endpoint->circuit_count;
  struct circuit *circuit = exists ? &endpoint->circuits[head.label] : NULL;
  if (circuit && head.kind == PACKET_STREAM && head.bytes > 0) {
    STAILQ_INSERT_TAIL(&circuit->unread, packet, entry);
    return true;
  }
  packet_recycle(&relay->store, packet);
  if (!circuit)
    return !endpoint;
  if (head.kind == PACKET_CLOSE) {
    circuit->is_closed = true;
    return true;
  }
  if (head.kind != PACKET_CREDIT || head.value > circuit->unpaid)
    return false;
  circuit->unpaid -= head.value;
  return true;
}
