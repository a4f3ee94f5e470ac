/* The sending side of messaging.c's protocol. */
#include "protocol/relay/message_peer.h"

#include <assert.h>
#include <string.h>

enum { CHUNKS_A_TURN = 8, NO_RECEIPT = -1 };

/* With this many sends waiting already, the next offer is in no hurry. */
enum { BACKLOG_OFFERS = 256 };

rondo_status messaging_send(struct relay *relay, struct message_op *op) {
  struct messaging *messaging = relay->messaging;
  struct message_peer *to = message_peer_of(relay, op->peer);
  if (!to)
    return FAIL_NO_MEMORY();
  struct packet_head head = {.kind = PACKET_MESSAGE,
                             .purpose = op->purpose,
                             .label = op->tag,
                             .target = op->endpoint->contacts[op->peer].endpoint,
                             .value = op->length};
  if (op->length <= MESSAGING_MOST_UNASKED_BYTES && to->unrefunded < MESSAGING_ALLOWANCE) {
    messaging_send_in_order(relay, to, TRAFFIC_SHORT, &head,
                            (struct iovec){op->buffer, op->length});
    to->unrefunded += packet_cost(op->length);
    message_op_end(relay, op, MESSAGE_OP_DONE);
    return RONDO_OK;
  }
  if (messaging->offers == MESSAGING_MOST_OFFERS)
    return FAIL(RONDO_TOO_LARGE, "a rank has at most %d sends that wait for their receives",
                MESSAGING_MOST_OFFERS);
  messaging->offers++;
  op->state = MESSAGE_OP_UNMATCHED;
  op->id = messaging->next_id++;
  op->moved = 0;
  multimap_add(&messaging->offered, &op->item, transfer_key(op->peer, op->id));
  head.kind = PACKET_OFFER;
  struct offer_body body = {.id = op->id};
  if (op->length > 0 && is_enclosed(op->length))
    memcpy(body.message, op->buffer, op->length);
  messaging_send_in_order(relay, to,
                          messaging->offers > BACKLOG_OFFERS ? TRAFFIC_BATCHED : TRAFFIC_SHORT,
                          &head, (struct iovec){&body, offer_bytes(op->length)});
  messaging_watch(relay, op);
  return RONDO_OK;
}

static void cancel(struct relay *relay, int rank, uint64_t id) {
  messaging_tell(relay, rank, (struct packet_head){.kind = PACKET_CANCEL, .target = id});
}

static void end_send(struct relay *relay, struct message_op *op) {
  relay->messaging->offers--;
  message_op_end(relay, op, MESSAGE_OP_DONE);
}

static void queue_chunks(struct messaging *messaging, struct message_op *op) {
  struct message_peer *to = messaging->peers[op->peer];
  if (TAILQ_EMPTY(&to->accepted))
    TAILQ_INSERT_TAIL(&messaging->sending, to, entry);
  TAILQ_INSERT_TAIL(&to->accepted, op, entry);
}

/* This also sends its peer to the back. */
static void unqueue_chunks(struct messaging *messaging, struct message_op *op) {
  struct message_peer *to = messaging->peers[op->peer];
  TAILQ_REMOVE(&to->accepted, op, entry);
  TAILQ_REMOVE(&messaging->sending, to, entry);
  if (!TAILQ_EMPTY(&to->accepted))
    TAILQ_INSERT_TAIL(&messaging->sending, to, entry);
}

bool messaging_take_accept(struct relay *relay, const struct packet_head *head) {
  struct message_op *op =
      message_op_find(&relay->messaging->offered, transfer_key(head->source, head->target));
  if (!op) {
    cancel(relay, head->source, head->target);
    return true;
  }
  multimap_remove(&relay->messaging->offered, &op->item);
  op->state = MESSAGE_OP_MOVING;
  if (is_enclosed(op->length))
    end_send(relay, op);
  else
    queue_chunks(relay->messaging, op);
  return true;
}

bool messaging_take_refund(struct relay *relay, const struct packet_head *head) {
  struct message_peer *to = relay->messaging->peers[head->source];
  if (!to || head->value > to->unrefunded)
    return false;
  to->unrefunded -= head->value;
  return true;
}

bool messaging_take_receipt(struct relay *relay, const struct packet_head *head) {
  struct message_peer *to = relay->messaging->peers[head->source];
  if (to && head->target != to->our_routing) /* its path is no longer in use */
    return true;
  if (!to || head->label < 0 || head->label >= to->path_count)
    return false;
  struct messaging_path *path = &to->paths[head->label];
  if (head->value > path->unreceipted)
    return false;
  path->unreceipted -= head->value;
  return true;
}

/* The path that would be done soonest with what it has, so each gets chunks in proportion to its
 * rate. NULL if that one has no room now. */
static struct messaging_path *next_path(const struct relay *relay, const struct message_peer *to) {
  struct messaging_path *best = to->paths;
  for (struct messaging_path *path = to->paths; path < to->paths + to->path_count; path++)
    if (path->busy < best->busy)
      best = path;
  return best->unreceipted < RELAY_WINDOW && source_route_is_clear(relay, &best->route) ? best
                                                                                        : NULL;
}

static struct message_op *first_ready(const struct relay *relay) {
  const struct message_peer *to = TAILQ_FIRST(&relay->messaging->sending);
  while (to && !next_path(relay, to))
    to = TAILQ_NEXT(to, entry);
  return to ? TAILQ_FIRST(&to->accepted) : NULL;
}

static void send_chunk(struct relay *relay, struct message_op *op) {
  const struct message_peer *to = relay->messaging->peers[op->peer];
  struct messaging_path *path = next_path(relay, to);
  size_t most =
      to->path_count > 1 ? PACKET_MOST_RELAYED_BYTES : source_route_most_bytes(&path->route);
  size_t bytes = MIN(op->length - op->moved, most);
  struct packet_head head = {.kind = PACKET_CHUNK,
                             .routing = to->our_routing,
                             .label = NO_RECEIPT,
                             .target = op->id,
                             .value = op->moved};
  if (path->route.relays > 0) {
    head.label = (int)(path - to->paths);
    path->unreceipted += bytes;
  }
  relay_send(relay, &path->route, TRAFFIC_OWN, &head,
             &(struct iovec){op->buffer + op->moved, bytes}, 1);
  path->busy += (double)bytes / path->rate;
  op->moved += bytes;
}

bool messaging_can_advance(const struct relay *relay) { return first_ready(relay); }

bool messaging_advance(struct relay *relay) {
  struct messaging *messaging = relay->messaging;
  int chunks = 0;
  for (struct message_op *op; chunks < CHUNKS_A_TURN && (op = first_ready(relay)); chunks++) {
    send_chunk(relay, op);
    unqueue_chunks(messaging, op);
    if (op->moved < op->length)
      queue_chunks(messaging, op);
    else
      end_send(relay, op);
  }
  return chunks > 0;
}

/* ---- Withdrawing ---- */

void messaging_withdraw(struct relay *relay, struct message_op *op) {
  assert(op->state == MESSAGE_OP_UNMATCHED || op->state == MESSAGE_OP_MOVING);
  if (op->state == MESSAGE_OP_MOVING) {
    unqueue_chunks(relay->messaging, op);
    cancel(relay, op->peer, op->id);
  } else {
    multimap_remove(&relay->messaging->offered, &op->item);
  }
  relay->messaging->offers--;
  message_op_end(relay, op, MESSAGE_OP_WITHDRAWN);
}

struct withdrawal {
  struct relay *relay;
  const struct endpoint *endpoint;
  bool is_closing;
};

static void withdraw_if_due(struct multimap_entry *item, void *withdrawal) {
  const struct withdrawal *w = withdrawal;
  struct message_op *op = CONTAINER_OF(item, struct message_op, item);
  if (op->endpoint == w->endpoint && (w->is_closing || !op->outlasts_leaving))
    messaging_withdraw(w->relay, op);
}

void messaging_withdraw_sends(struct relay *relay, const struct endpoint *endpoint,
                              bool is_closing) {
  struct withdrawal withdrawal = {relay, endpoint, is_closing};
  multimap_visit(&relay->messaging->offered, withdraw_if_due, &withdrawal);
  for (int rank = 0; rank < relay->map.topology->nodes; rank++) {
    struct message_peer *to = relay->messaging->peers[rank];
    for (struct message_op *op = to ? TAILQ_FIRST(&to->accepted) : NULL, *next; op; op = next) {
      next = TAILQ_NEXT(op, entry);
      withdraw_if_due(&op->item, &withdrawal);
    }
  }
}
