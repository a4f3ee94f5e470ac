/* The receiving side of messaging.c's protocol. An envelope is a message or an offer. */
#include "protocol/relay/message_peer.h"

#include "base/copy.h"

static void describe(struct message_op *op, const struct packet_head *envelope) {
  op->peer = envelope->source;
  op->tag = envelope->label;
  op->length = envelope->value;
}

static void refund(struct relay *relay, const struct packet_head *envelope) {
  if (envelope->kind != PACKET_MESSAGE)
    return;
  struct message_peer *from = message_peer_of(relay, envelope->source);
  if (!from)
    return;
  from->owed += packet_cost(envelope->bytes);
  if (from->owed < MESSAGING_ALLOWANCE / 8)
    return;
  messaging_tell(relay, envelope->source,
                 (struct packet_head){.kind = PACKET_REFUND, .value = from->owed});
  from->owed = 0;
}

static void hand_out(struct relay *relay, struct message_op *op, const struct packet_head *head,
                     const char *message) {
  copy_bytes(op->buffer, message, op->length);
  message_op_end(relay, op, MESSAGE_OP_DONE);
  refund(relay, head);
}

/* A receive that has its message already need not wait for the answer to leave. So a rank that
 * works through a backlog answers many offers in one write. */
static void answer_offer(struct relay *relay, const struct message_op *op) {
  struct message_peer *from = message_peer_of(relay, op->peer);
  bool can_wait = message_op_has_ended(op) && matching_untaken(&op->endpoint->matching) > 1;
  if (from)
    messaging_send_in_order(relay, from, can_wait ? TRAFFIC_BATCHED : TRAFFIC_SHORT,
                            &(struct packet_head){.kind = PACKET_ACCEPT, .target = op->id},
                            (struct iovec){0});
}

static void accept(struct relay *relay, struct message_op *op, const struct packet *offer) {
  memcpy(&op->id, offer->body, sizeof op->id);
  op->state = MESSAGE_OP_MOVING;
  op->moved = 0;
  if (is_enclosed(op->length))
    hand_out(relay, op, &offer->head, offer->body + offsetof(struct offer_body, message));
  else
    multimap_add(&relay->messaging->arriving, &op->item, transfer_key(op->peer, op->id));
  answer_offer(relay, op);
}

/* Gives a receive the envelope that it matches. Returns whether that has used the envelope up. */
static bool open_envelope(struct relay *relay, struct message_op *op,
                          const struct packet *envelope) {
  bool fits = envelope->head.value <= op->length;
  describe(op, &envelope->head);
  if (!fits)
    message_op_end(relay, op, MESSAGE_OP_TOO_LONG);
  else if (envelope->head.kind == PACKET_OFFER)
    accept(relay, op, envelope);
  else
    hand_out(relay, op, &envelope->head, envelope->body);
  return fits;
}

void messaging_receive(struct relay *relay, struct message_op *op) {
  struct matching *matching = &op->endpoint->matching;
  struct packet *envelope = matching_find_envelope(matching, op);
  op->state = MESSAGE_OP_UNMATCHED;
  if (!envelope) {
    matching_post(matching, op);
    messaging_watch(relay, op);
  } else if (open_envelope(relay, op, envelope)) {
    matching_take(matching, envelope);
    packet_recycle(&relay->store, envelope);
  }
}

bool messaging_probe(struct message_op *op) {
  const struct packet *envelope = matching_find_envelope(&op->endpoint->matching, op);
  if (!envelope)
    return false;
  describe(op, &envelope->head);
  op->state = MESSAGE_OP_DONE;
  return true;
}

/* Returns whether a posted receive has used the envelope up. */
static bool offer_to_posted(struct relay *relay, struct matching *matching,
                            const struct packet *envelope) {
  for (struct message_op *op; (op = matching_find_receive(matching, &envelope->head));) {
    matching_unpost(matching, op);
    if (open_envelope(relay, op, envelope))
      return true;
  }
  return false;
}

static bool is_sound(const struct packet_head *envelope) {
  return envelope->label >= 0 && envelope->purpose < PURPOSES &&
         envelope->bytes ==
             (envelope->kind == PACKET_OFFER ? offer_bytes(envelope->value) : envelope->value);
}

/* Does nothing, and returns false, unless a posted receive takes the message. */
bool messaging_deliver(struct relay *relay, const struct packet_head *head, const char *message) {
  struct endpoint *endpoint = messaging_endpoint(relay, head->target);
  if (!endpoint || !is_sound(head) || !messaging_is_in_order(relay, head))
    return false;
  struct message_op *op = matching_find_receive(&endpoint->matching, head);
  if (!op || head->value > op->length)
    return false;
  matching_unpost(&endpoint->matching, op);
  describe(op, head);
  hand_out(relay, op, head, message);
  return true;
}

bool messaging_take_envelope(struct relay *relay, struct packet *packet) {
  bool makes_sense = is_sound(&packet->head);
  struct endpoint *endpoint = messaging_endpoint(relay, packet->head.target);
  if (makes_sense && !endpoint) {
    refund(relay, &packet->head);
  } else if (makes_sense && !offer_to_posted(relay, &endpoint->matching, packet)) {
    matching_keep(&endpoint->matching, packet);
    return true;
  }
  packet_recycle(&relay->store, packet);
  return makes_sense;
}

/* NULL if the receive's endpoint has left since. */
static struct message_op *find_arriving(const struct relay *relay, const struct packet_head *head) {
  return message_op_find(&relay->messaging->arriving, transfer_key(head->source, head->target));
}

static void end_arriving(struct relay *relay, struct message_op *op, int state) {
  multimap_remove(&relay->messaging->arriving, &op->item);
  message_op_end(relay, op, state);
}

bool messaging_take_chunk(struct relay *relay, const struct packet *packet) {
  const struct packet_head *head = &packet->head;
  if (head->label >= 0)
    messaging_tell(relay, head->source,
                   (struct packet_head){.kind = PACKET_RECEIPT,
                                        .label = head->label,
                                        .target = head->routing,
                                        .value = head->bytes});
  struct message_op *op = find_arriving(relay, head);
  if (!op)
    return true;
  if (head->value > op->length || head->bytes > op->length - head->value)
    return false;
  if (head->bytes > 0)
    copy_bytes(op->buffer + head->value, packet->body, head->bytes);
  op->moved += head->bytes;
  if (op->moved == op->length)
    end_arriving(relay, op, MESSAGE_OP_DONE);
  return true;
}

bool messaging_take_cancel(struct relay *relay, const struct packet_head *head) {
  struct message_op *op = find_arriving(relay, head);
  if (op)
    end_arriving(relay, op, MESSAGE_OP_WITHDRAWN);
  return true;
}

struct removal {
  struct multimap *ops;
  const struct endpoint *endpoint;
};

static void remove_if_of_endpoint(struct multimap_entry *item, void *context) {
  const struct removal *removal = context;
  if (CONTAINER_OF(item, struct message_op, item)->endpoint == removal->endpoint)
    multimap_remove(removal->ops, item);
}

void messaging_close_receives(struct relay *relay, struct endpoint *endpoint) {
  struct packet_queue untaken = STAILQ_HEAD_INITIALIZER(untaken);
  matching_clear(&endpoint->matching, &untaken);
  struct packet *envelope;
  STAILQ_FOREACH(envelope, &untaken, entry) { refund(relay, &envelope->head); }
  packet_recycle_all(&relay->store, &untaken);
  struct multimap *arriving = &relay->messaging->arriving;
  multimap_visit(arriving, remove_if_of_endpoint, &(struct removal){arriving, endpoint});
}
