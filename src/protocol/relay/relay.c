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
  assert(relay->endpoints.count == 0);
  if (relay->messaging)
    messaging_forget(relay);
  for (int port = 0; relay->outboxes && port <= relay->degree; port++)
    outbox_clear(&relay->outboxes[port], &relay->store);
  packet_recycle_all(&relay->store, &relay->early);
  packet_store_clear(&relay->store);
  multimap_clear(&relay->endpoints);
  pool_free(&relay->pool);
  *relay = (struct relay){0};
}

/* ---- Sending ---- */

rondo_status source_route_make(struct pool *pool, const rondo_topology *t,
                               const struct route *route, bool backwards,
                               struct source_route *path) {
  uint16_t *ports = POOL_NEW(pool, uint16_t, route->hops); /* the last hop's first */
  TRY(pool_status(pool));
  for (int i = 0; i < route->hops; i++) {
    int arc = backwards ? arc_reverse(route->arcs[i]) : route->arcs[route->hops - 1 - i];
    ports[i] = (uint16_t)arc_port(t, arc);
  }
  *path = (struct source_route){
      .port = ports[route->hops - 1], .relays = route->hops - 1, .onward = ports};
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

void relay_send(struct relay *relay, struct source_route *path, enum traffic traffic,
                struct packet_head *head, const struct iovec *payload, int parts) {
  assert(parts <= RELAY_MOST_PARTS);
  struct outbox *outbox = &relay->outboxes[path->port];
  head->relays = (uint16_t)path->relays;
  head->source = (uint16_t)relay->rank;
  head->generation = relay->generation;
  struct iovec wire[RELAY_MOST_PARTS + 2];
  int count = 0;
  wire[count++] = (struct iovec){head, sizeof *head};
  for (int i = 0; i < parts; i++) {
    wire[count++] = payload[i];
    head->bytes += (uint32_t)payload[i].iov_len;
  }
  if (path->relays > 0)
    wire[count++] = (struct iovec){(void *)path->onward, path->relays * sizeof *path->onward};

  /* The room is found first, since a packet that has begun to leave must be finished. */
  struct packet *packet = packet_with_room(&relay->store, packet_wire_bytes(head));
  if (!packet)
    return;
  size_t written = 0;
  if (outbox->count == 0 && path->port < relay->degree && traffic != TRAFFIC_BATCHED)
    written = relay->write(relay->driver, path->port, wire, count);
  if (written == packet_wire_bytes(head)) {
    packet_recycle(&relay->store, packet);
    return;
  }
  packet->head = *head;
  fill(packet, wire, count, written);
  if (written > 0)
    outbox_add_begun(outbox, packet, written);
  else
    outbox_add(outbox, traffic == TRAFFIC_BATCHED ? TRAFFIC_SHORT : traffic, packet);
  if (traffic == TRAFFIC_OWN)
    path->last_added = outbox->own_added;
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
  multimap_add(&relay->endpoints, &endpoint->item, endpoint->id);
}

struct endpoint *endpoint_find(const struct relay *relay, uint64_t id) {
  struct multimap_entry *item = multimap_first(&relay->endpoints, id);
  return item ? CONTAINER_OF(item, struct endpoint, item) : NULL;
}

void endpoint_note_news(struct relay *relay, struct endpoint *endpoint) {
  if (!endpoint->has_news)
    LIST_INSERT_HEAD(&relay->news, endpoint, news_entry);
  endpoint->has_news = true;
}

static void forget_news(struct endpoint *endpoint) {
  if (endpoint->has_news)
    LIST_REMOVE(endpoint, news_entry);
  endpoint->has_news = false;
}

struct endpoint *relay_take_news(struct relay *relay) {
  struct endpoint *endpoint = LIST_FIRST(&relay->news);
  if (endpoint)
    forget_news(endpoint);
  return endpoint;
}

/* What its circuits have not read stays, since their reader may be looking at it. */
static void remove_endpoint(struct relay *relay, struct endpoint *endpoint) {
  for (int i = 0; i < endpoint->circuit_count; i++)
    endpoint->circuits[i].is_closed = true;
  multimap_remove(&relay->endpoints, &endpoint->item);
  endpoint->is_open = false;
}

void endpoint_leave(struct relay *relay, struct endpoint *endpoint) {
  if (endpoint->is_open && !endpoint->has_left)
    messaging_leave(relay, endpoint);
  endpoint->has_left = true;
  endpoint_note_news(relay, endpoint);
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
  for (int i = 0; i < endpoint->circuit_count; i++)
    packet_recycle_all(&relay->store, &endpoint->circuits[i].unread);
  if (relay->messaging) /* unless the relay has been cleared */
    messaging_withdraw_sends(relay, endpoint, true);
  forget_news(endpoint);
}

/* ---- Views ---- */

/* It must not write the rank, which the endpoint's owner reads without a lock. */
static void forget_contact(struct contact *contact) {
  contact->endpoint = JOB_ENDPOINT;
  contact->is_watched = contact->watches_us = contact->is_gone = false;
}

static void end_endpoints_generation(struct multimap_entry *item, void *context) {
  struct relay *relay = context;
  struct endpoint *endpoint = CONTAINER_OF(item, struct endpoint, item);
  struct packet_queue untaken = STAILQ_HEAD_INITIALIZER(untaken);
  matching_clear(&endpoint->matching, &untaken);
  packet_recycle_all(&relay->store, &untaken);
  for (int rank = 0; rank < relay->map.topology->nodes; rank++)
    forget_contact(&endpoint->contacts[rank]);
  endpoint_note_news(relay, endpoint);
  if (endpoint->id != JOB_ENDPOINT)
    remove_endpoint(relay, endpoint);
}

void relay_end_generation(struct relay *relay, uint16_t next) {
  relay->generation = next;
  relay->store.failed = false;
  messaging_forget(relay);
  for (int port = 0; port <= relay->degree; port++)
    outbox_keep_generation(&relay->outboxes[port], &relay->store, next);
  multimap_visit(&relay->endpoints, end_endpoints_generation, relay);
  struct packet_queue early = STAILQ_HEAD_INITIALIZER(early);
  STAILQ_CONCAT(&early, &relay->early);
  for (struct packet *packet; (packet = packet_pop(&early));)
    relay_receive(relay, packet);
}

void relay_note_growth(struct relay *relay) { messaging_note_growth(relay); }
