/* Packets carry their own routes, and flow control is between their two ends alone: a sender never
 * has more under way than its receiver has agreed to hold. So a rank always reads all that comes,
 * and only queues what it cannot send on at once.
 *
 * Invariant: nothing that waits keeps a channel from being read. So no circuit or message can block
 * another, no cycle of relays can stall, and a relay holds at most the windows that pass through
 * it.
 *
 * A generation lasts from one recovery to the next, through any growths, and no packet is dropped
 * while it lasts. A rank ends its generation when it learns of a failure. Ranks enter a view at
 * different times, so a packet waits if it is of the next generation, or if it is for a port that
 * this rank has not yet taken back. */
#include "protocol/relay/relay.h"

#include "base/copy.h"
#include "protocol/relay/circuit.h"
#include "protocol/relay/messaging.h"

#include <assert.h>

enum { OWN_PACKETS_A_TURN = 16 };

rondo_status relay_init(struct relay *relay, struct route_map map, int rank, relay_writer *write,
                        void *driver) {
  *relay = (struct relay){.map = map,
                          .rank = rank,
                          .degree = topology_degree(map.topology, rank),
                          .write = write,
                          .driver = driver};
  STAILQ_INIT(&relay->early);
  relay->outboxes = POOL_NEW(&relay->pool, struct outbox, relay->degree + 1);
  TRY(pool_status(&relay->pool));
  for (int port = 0; port <= relay->degree; port++)
    outbox_init(&relay->outboxes[port]);
  return messaging_init(relay);
}

void relay_clear(struct relay *relay) {
  assert(LIST_EMPTY(&relay->endpoints));
  if (relay->messaging)
    messaging_forget(relay);
  for (int port = 0; relay->outboxes && port <= relay->degree; port++)
    outbox_clear(&relay->outboxes[port], &relay->store);
  packet_recycle_all(&relay->store, &relay->early);
  packet_store_clear(&relay->store);
  pool_free(&relay->pool);
  *relay = (struct relay){0};
}

/* ---- Sending ---- */

rondo_status way_make(struct pool *pool, const struct relay *relay, const struct route *route,
                      bool backwards, struct way *way) {
  const rondo_topology *t = relay->map.topology;
  uint16_t *ports = POOL_NEW(pool, uint16_t, route->hops); /* the last hop's first */
  TRY(pool_status(pool));
  for (int i = 0; i < route->hops; i++) {
    int arc = backwards ? arc_reverse(route->arcs[i]) : route->arcs[route->hops - 1 - i];
    ports[i] = (uint16_t)arc_port(t, arc);
  }
  *way = (struct way){.port = ports[route->hops - 1], .relays = route->hops - 1, .onward = ports};
  return RONDO_OK;
}

/* Copies all but the first `skip` bytes of the parts to their places in a packet. */
static void fill(struct packet *packet, const struct iovec *parts, int count, size_t skip) {
  size_t at = 0;
  for (const struct iovec *part = parts; part < parts + count; part++) {
    size_t start = MIN(MAX(skip, at) - at, part->iov_len);
    copy_bytes(packet_wire(packet) + at + start, (char *)part->iov_base + start,
               part->iov_len - start);
    at += part->iov_len;
  }
}

void relay_send(struct relay *relay, struct way *way, enum traffic traffic, struct packet_head head,
                const struct iovec *payload, int parts) {
  assert(parts <= RELAY_MOST_PARTS);
  struct outbox *outbox = &relay->outboxes[way->port];
  head.relays = (uint16_t)way->relays;
  head.source = (uint16_t)relay->rank;
  head.generation = relay->generation;
  struct iovec wire[RELAY_MOST_PARTS + 2];
  int count = 0;
  wire[count++] = (struct iovec){&head, sizeof head};
  for (int i = 0; i < parts; i++) {
    wire[count++] = payload[i];
    head.bytes += (uint32_t)payload[i].iov_len;
  }
  if (way->relays > 0)
    wire[count++] = (struct iovec){(void *)way->onward, way->relays * sizeof *way->onward};

  /* The room is found first, since a packet that has begun to leave must be finished. */
  struct packet *packet = packet_new(&relay->store, &head);
  if (!packet)
    return;
  size_t written = 0;
  if (outbox->count == 0 && way->port < relay->degree && traffic != TRAFFIC_BATCHED)
    written = relay->write(relay->driver, way->port, wire, count);
  if (written == packet_wire_bytes(&head)) {
    packet_recycle(&relay->store, packet);
    return;
  }
  fill(packet, wire, count, written);
  if (written > 0)
    outbox_add_begun(outbox, packet, written);
  else
    outbox_add(outbox, traffic == TRAFFIC_BATCHED ? TRAFFIC_SHORT : traffic, packet);
  if (traffic == TRAFFIC_OWN)
    way->last_added = outbox->own_added;
}

bool relay_advance(struct relay *relay) {
  bool moved = messaging_advance(relay);
  struct outbox *to_itself = &relay->outboxes[relay->degree];
  for (int i = 0; i < OWN_PACKETS_A_TURN && to_itself->count > 0; i++) {
    relay_receive(relay, outbox_take(to_itself));
    moved = true;
  }
  return moved;
}

bool relay_has_output(const struct relay *relay) {
  for (int port = 0; port <= relay->degree; port++)
    if (relay->outboxes[port].count > 0)
      return true;
  return messaging_can_advance(relay);
}

bool relay_lacks_memory(const struct relay *relay) { return relay->store.failed; }

/* ---- Receiving ---- */

bool relay_head_is_sound(const struct relay *relay, const struct packet_head *head) {
  int ranks = relay->map.topology->nodes;
  return head->kind < PACKET_KINDS && head->bytes <= PACKET_MOST_BYTES && head->source < ranks &&
         head->relays < ranks;
}

static bool is_short(const struct packet_head *head) {
  return head->kind != PACKET_STREAM && head->kind != PACKET_CLOSE && head->kind != PACKET_CHUNK;
}

static bool forward(struct relay *relay, struct packet *packet) {
  uint16_t port;
  relay->forwarded++;
  packet->head.relays--;
  memcpy(&port, packet_wire(packet) + packet_wire_bytes(&packet->head), sizeof port);
  if (port >= relay->degree)
    packet_recycle(&relay->store, packet);
  else
    outbox_add(&relay->outboxes[port], is_short(&packet->head) ? TRAFFIC_SHORT : TRAFFIC_RELAYED,
               packet);
  return port < relay->degree;
}

bool relay_receive(struct relay *relay, struct packet *packet) {
  if (packet->head.generation != relay->generation) {
    if (packet->head.generation == (uint16_t)(relay->generation + 1))
      STAILQ_INSERT_TAIL(&relay->early, packet, entry);
    else
      packet_recycle(&relay->store, packet);
    return true;
  }
  if (packet->head.relays > 0)
    return forward(relay, packet);
  switch (packet->head.kind) {
  case PACKET_STREAM:
  case PACKET_CREDIT:
  case PACKET_CLOSE: return circuit_take_packet(relay, packet);
  default: return messaging_take_packet(relay, packet);
  }
}

size_t relay_receive_in_place(struct relay *relay, const char *wire, size_t bytes) {
  struct packet_head head;
  if (bytes < sizeof head)
    return 0;
  memcpy(&head, wire, sizeof head);
  bool is_for_us =
      head.kind == PACKET_MESSAGE && head.relays == 0 && head.generation == relay->generation;
  if (!is_for_us || packet_wire_bytes(&head) > bytes || !relay_head_is_sound(relay, &head))
    return 0;
  return messaging_deliver(relay, &head, wire + sizeof head) ? packet_wire_bytes(&head) : 0;
}

/* ---- Endpoints ---- */

void endpoint_open(struct relay *relay, struct endpoint *endpoint) {
  endpoint->id = relay->next_endpoint++;
  endpoint->is_open = true;
  endpoint->leavers_collectives = UINT64_MAX;
  LIST_INSERT_HEAD(&relay->endpoints, endpoint, entry);
}

struct endpoint *endpoint_find(const struct relay *relay, uint64_t id) {
  struct endpoint *endpoint = LIST_FIRST(&relay->endpoints);
  while (endpoint && endpoint->id != id)
    endpoint = LIST_NEXT(endpoint, entry);
  return endpoint;
}

static void remove_endpoint(struct relay *relay, struct endpoint *endpoint) {
  for (int i = 0; i < endpoint->circuit_count; i++)
    packet_recycle_all(&relay->store, &endpoint->circuits[i].unread);
  LIST_REMOVE(endpoint, entry);
  endpoint->is_open = false;
}

void endpoint_leave(struct relay *relay, struct endpoint *endpoint) {
  if (endpoint->is_open && !endpoint->has_left)
    messaging_leave(relay, endpoint);
  endpoint->has_left = endpoint->has_news = true;
}

void endpoint_close_circuits(struct relay *relay, struct endpoint *endpoint) {
  endpoint_leave(relay, endpoint);
  if (!endpoint->is_open)
    return;
  for (int i = 0; i < endpoint->circuit_count; i++)
    circuit_close(&endpoint->circuits[i]);
  remove_endpoint(relay, endpoint);
}

void endpoint_close(struct relay *relay, struct endpoint *endpoint) {
  endpoint_close_circuits(relay, endpoint);
  if (relay->messaging) /* unless the relay has been cleared */
    messaging_withdraw_sends(relay, endpoint, true);
}

/* ---- Views ---- */

/* It must not write the rank, which the endpoint's owner reads without a lock. */
static void forget_contact(struct contact *contact) {
  contact->endpoint = JOB_ENDPOINT;
  contact->is_watched = contact->watches_us = contact->is_gone = false;
}

void relay_end_generation(struct relay *relay, uint16_t next) {
  relay->generation = next;
  relay->store.failed = false;
  messaging_forget(relay);
  for (int port = 0; port <= relay->degree; port++)
    outbox_keep_generation(&relay->outboxes[port], &relay->store, next);
  for (struct endpoint *endpoint = LIST_FIRST(&relay->endpoints), *later; endpoint;
       endpoint = later) {
    later = LIST_NEXT(endpoint, entry);
    for (int rank = 0; rank < relay->map.topology->nodes; rank++)
      forget_contact(&endpoint->contacts[rank]);
    if (endpoint->id != JOB_ENDPOINT)
      remove_endpoint(relay, endpoint);
  }
  struct packet_queue early = STAILQ_HEAD_INITIALIZER(early);
  STAILQ_CONCAT(&early, &relay->early);
  for (struct packet *packet; (packet = packet_pop(&early));)
    relay_receive(relay, packet);
}

void relay_note_growth(struct relay *relay) { messaging_note_growth(relay); }
