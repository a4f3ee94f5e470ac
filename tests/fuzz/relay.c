/* One rank's relay, with a group and some operations, between neighbours that send any packets. The
 * input is a row of events of eight bytes, each a packet's fields or a call of the program's. */
#include "fuzz.h"

#include "protocol/relay/circuit.h"
#include "protocol/relay/messaging.h"

enum { RANKS = 4, RANK = 1, ENDPOINTS = 2, MESSAGE_OPS = 8, EVENT_BYTES = 8, LONG = 40 << 10 };
enum event { SEND = PACKET_KINDS, RECEIVE, WRITE, READ, CLOSE, RECOVER, GROW, EVENTS };

struct rank {
  struct relay relay;
  struct endpoint endpoints[ENDPOINTS];
  struct contact contacts[ENDPOINTS][RANKS];
  struct circuit circuit;
  struct message_op ops[MESSAGE_OPS];
  int message_op_count;
};

static size_t write_nothing(void *driver, int port, const struct iovec *parts, int count) {
  CHECK(driver && port >= 0 && parts && count > 0);
  return 0;
}

static size_t length_of(uint8_t byte) { return byte == UINT8_MAX ? LONG : byte; }

static void arrive(struct relay *relay, const uint8_t *field) {
  struct packet_head head = {.kind = field[0] % EVENTS,
                             .relays = field[1] / 128,
                             .source = field[1] % 8,
                             .generation = relay->generation,
                             .routing = field[6] / 128,
                             .bytes = length_of(field[2]),
                             .label = (int8_t)field[3],
                             .target = field[4],
                             .value = length_of(field[5]) << field[6] % 64};
  if (!relay_head_is_sound(relay, &head))
    return;
  struct packet *packet = packet_new(&relay->store, &head);
  CHECK(packet);
  memset(packet->body, 0, packet_wire_bytes(&head) - sizeof head);
  packet->body[0] = (char)field[7];
  relay_receive(relay, packet);
}

static void post(struct rank *r, enum event event, const uint8_t *field) {
  struct endpoint *endpoint = &r->endpoints[field[4] % ENDPOINTS];
  if (r->message_op_count == MESSAGE_OPS || !endpoint->is_open)
    return;
  struct message_op *op = &r->ops[r->message_op_count++];
  *op = (struct message_op){endpoint, PURPOSE_PROGRAM, field[1] % RANKS, field[3] % 2,
                            .length = length_of(field[2])};
  op->buffer = calloc(1, op->length + 1);
  if (event == SEND) {
    CHECK(messaging_send(&r->relay, op) == RONDO_OK);
    return;
  }
  op->peer = field[5] % 2 ? MESSAGING_ANY : op->peer;
  op->tag = field[6] % 2 ? MESSAGING_ANY : op->tag;
  messaging_receive(&r->relay, op);
}

static void happen(struct rank *r, const uint8_t *field) {
  enum event event = field[0] % EVENTS;
  bool has_group = r->endpoints[1].is_open;
  if (event < SEND)
    arrive(&r->relay, field);
  else if (event == SEND || event == RECEIVE)
    post(r, event, field);
  else if (event == WRITE && has_group)
    circuit_write(&r->circuit, &(struct iovec){(void *)field, EVENT_BYTES}, 1);
  else if (event == READ && has_group && circuit_peek(&r->circuit).iov_len > 0)
    circuit_consume(&r->circuit, circuit_peek(&r->circuit).iov_len);
  else if (event == CLOSE)
    endpoint_close(&r->relay, &r->endpoints[1]);
  else if (event == RECOVER)
    relay_end_generation(&r->relay, r->relay.generation + 1);
  else if (event == GROW)
    relay_note_growth(&r->relay);
}

static void send_all(struct relay *relay) {
  relay_advance(relay);
  for (struct outbox *outbox = relay->outboxes; outbox < relay->outboxes + relay->degree; outbox++)
    for (struct packet *packet; (packet = outbox_take(outbox));) {
      CHECK(relay_head_is_sound(relay, &packet->head));
      packet_recycle(&relay->store, packet);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  rondo_topology *ring;
  struct rank r = {0};
  CHECK(rondo_topology_parse("ring:4", &ring) == RONDO_OK);
  struct route_map map = {ring, (double[RANKS]){1, 1, 1, 1}, (bool[RANKS]){0}};
  CHECK(relay_init(&r.relay, map, RANK, write_nothing, &r) == RONDO_OK);
  circuit_init(&r.circuit, &r.relay, (struct source_route){0}, &r.contacts[1][0], 0);
  r.endpoints[0] = (struct endpoint){.contacts = r.contacts[0]};
  r.endpoints[1] = (struct endpoint){r.contacts[1], &r.circuit, .circuit_count = 1};
  for (int i = 0; i < ENDPOINTS; i++)
    endpoint_open(&r.relay, &r.endpoints[i]);
  for (size_t at = 0; at + EVENT_BYTES <= size; at += EVENT_BYTES) {
    happen(&r, data + at);
    send_all(&r.relay);
  }
  for (int i = 0; i < ENDPOINTS; i++)
    endpoint_close(&r.relay, &r.endpoints[i]);
  relay_clear(&r.relay);
  for (int i = 0; i < r.message_op_count; i++)
    free(r.ops[i].buffer);
  rondo_topology_free(ring);
  return 0;
}
