/* A short message goes at once, whole, and waits at its receiver until it is taken:
 *
 *   sender -> receiver   MESSAGE
 *   receiver -> sender   REFUND, now and then, of the allowance that such messages use up
 *
 * A long one, or any once the allowance is spent, stays in its sender's buffer until it is wanted:
 *
 *   sender -> receiver   OFFER
 *   receiver -> sender   ACCEPT, when a receive matches it
 *   sender -> receiver   CHUNK, CHUNK, ..., dealt out to all the shortest routes
 *   receiver -> sender   RECEIPT, for each chunk that was relayed, which bounds what relays hold
 *
 * The offer of a very short message encloses it, and ACCEPT then only ends the send.
 *
 * Messages and offers between two ranks take one route and one queue, so they are matched in the
 * order of their sends. Neither ever waits for an earlier one to be taken.
 *
 * A growth may bring shorter routes. A sender that changes to them ends the old route with REROUTE.
 * What comes by the new route before that waits for it, so the order holds.
 *
 * A rank that waits for another sends it a WATCH, once. The answer, when the other leaves its
 * endpoint, is GONE. That comes behind all its messages and offers, so then there is no use in
 * waiting for more. The offers still hold, until their sender withdraws them; it then answers
 * ACCEPT with CANCEL. A group's members all watch each other, and GONE also says how many
 * collectives were started. */
#include "protocol/relay/message_peer.h"

rondo_status messaging_init(struct relay *relay) {
  struct messaging *messaging = POOL_NEW(&relay->pool, struct messaging, 1);
  void *peers = pool_alloc(&relay->pool, relay->map.topology->nodes, sizeof(void *));
  TRY(pool_status(&relay->pool));
  messaging->peers = peers;
  TAILQ_INIT(&messaging->sending);
  relay->messaging = messaging;
  return RONDO_OK;
}

void messaging_forget(struct relay *relay) {
  struct messaging *messaging = relay->messaging;
  struct packet_queue dropped = STAILQ_HEAD_INITIALIZER(dropped);
  for (int rank = 0; rank < relay->map.topology->nodes; rank++) {
    if (messaging->peers[rank])
      STAILQ_CONCAT(&dropped, &messaging->peers[rank]->early);
    messaging->peers[rank] = NULL;
  }
  packet_recycle_all(&relay->store, &dropped);
  pool_free(&messaging->pool);
  multimap_clear(&messaging->offered);
  multimap_clear(&messaging->arriving);
  TAILQ_INIT(&messaging->sending);
  messaging->offers = 0;
}

/* ---- Peers ---- */

static rondo_status find_paths(struct relay *relay, int rank, struct messaging_path **paths,
                               int *count) {
  SCOPED_POOL(scratch);
  struct pool *pool = &relay->messaging->pool;
  route_list routes = {0};
  if (rank != relay->rank)
    TRY(routes_find(&scratch, &relay->map, relay->rank, rank, &routes));
  *count = rank == relay->rank ? 1 : (int)routes.count;
  *paths = POOL_NEW(pool, struct messaging_path, *count);
  TRY(pool_status(pool));
  if (rank == relay->rank)
    **paths = (struct messaging_path){.route.port = relay->degree, .rate = 1};
  for (size_t i = 0; i < routes.count; i++) {
    (*paths)[i].rate = routes.items[i].rate;
    TRY(source_route_make(pool, relay->map.topology, &routes.items[i], false, &(*paths)[i].route));
  }
  return RONDO_OK;
}

struct message_peer *message_peer_update(struct relay *relay, int rank) {
  struct messaging *messaging = relay->messaging;
  struct message_peer *known = messaging->peers[rank];
  struct message_peer *c = known ? known : POOL_NEW(&messaging->pool, struct message_peer, 1);
  struct messaging_path *paths;
  int path_count;
  if (!c || find_paths(relay, rank, &paths, &path_count) != RONDO_OK) {
    relay->store.failed = true;
    return NULL;
  }
  if (path_count == 0)
    return NULL;
  if (known) {
    messaging_send_in_order(relay, c, TRAFFIC_SHORT, &(struct packet_head){.kind = PACKET_REROUTE},
                            (struct iovec){0});
    c->our_routing++;
  } else {
    TAILQ_INIT(&c->accepted);
    STAILQ_INIT(&c->early);
  }
  c->paths = paths;
  c->path_count = path_count;
  c->growths = messaging->growths;
  return messaging->peers[rank] = c;
}

void messaging_tell(struct relay *relay, int rank, struct packet_head head) {
  struct message_peer *to = message_peer_of(relay, rank);
  if (to)
    messaging_send_in_order(relay, to, TRAFFIC_SHORT, &head, (struct iovec){0});
}

/* ---- Operations ---- */

void message_op_end(struct relay *relay, struct message_op *op, int state) {
  op->state = state;
  if (op->is_request)
    endpoint_note_news(relay, op->endpoint);
}

/* ---- Ranks that come and go ---- */

struct rank_range {
  int first, end;
};

static struct rank_range possible_peers(const struct relay *relay, const struct message_op *op) {
  if (op->peer == MESSAGING_ANY)
    return (struct rank_range){0, relay->map.topology->nodes};
  return (struct rank_range){op->peer, op->peer + 1};
}

static bool is_other_member(const struct relay *relay, const struct endpoint *endpoint, int rank) {
  return rank != relay->rank && endpoint->contacts[rank].rank >= 0;
}

void messaging_watch(struct relay *relay, const struct message_op *op) {
  struct endpoint *endpoint = op->endpoint;
  struct rank_range peers = possible_peers(relay, op);
  for (int rank = peers.first; rank < peers.end; rank++) {
    struct contact *contact = &endpoint->contacts[rank];
    if (contact->is_watched || !is_other_member(relay, endpoint, rank))
      continue;
    contact->is_watched = true;
    messaging_tell(relay, rank,
                   (struct packet_head){
                       .kind = PACKET_WATCH, .target = contact->endpoint, .value = endpoint->id});
  }
}

static void watch_for(struct multimap_entry *item, void *relay) {
  messaging_watch(relay, CONTAINER_OF(item, struct message_op, item));
}

/* A receive from any rank now waits for the newcomers too. */
void messaging_note_growth(struct relay *relay) {
  relay->messaging->growths++;
  struct endpoint *job = messaging_endpoint(relay, JOB_ENDPOINT);
  if (job)
    multimap_visit(&job->matching.posted, watch_for, relay);
}

bool messaging_has_no_peer_left(const struct relay *relay, const struct message_op *op) {
  if (op->state == MESSAGE_OP_WITHDRAWN)
    return true;
  if (op->state != MESSAGE_OP_UNMATCHED || relay->outboxes[relay->degree].count > 0)
    return false;
  struct rank_range peers = possible_peers(relay, op);
  for (int rank = peers.first; rank < peers.end; rank++)
    if (is_other_member(relay, op->endpoint, rank) && !op->endpoint->contacts[rank].is_gone)
      return false;
  return true;
}

static void say_gone(struct relay *relay, int rank, uint64_t its_endpoint, uint64_t collectives) {
  messaging_tell(
      relay, rank,
      (struct packet_head){.kind = PACKET_GONE, .target = its_endpoint, .value = collectives});
}

static bool take_watch(struct relay *relay, const struct packet_head *head) {
  struct endpoint *endpoint = messaging_endpoint(relay, head->target);
  if (!endpoint) {
    say_gone(relay, head->source, head->value, UINT64_MAX);
    return true;
  }
  endpoint->contacts[head->source].endpoint = head->value;
  endpoint->contacts[head->source].watches_us = true;
  return true;
}

static bool take_gone(struct relay *relay, const struct packet_head *head) {
  struct endpoint *endpoint = endpoint_find(relay, head->target);
  if (!endpoint)
    return true;
  endpoint->contacts[head->source].is_gone = true;
  endpoint_note_news(relay, endpoint);
  if (head->value < endpoint->leavers_collectives) {
    endpoint->leavers_collectives = head->value;
    endpoint->earliest_leaver = endpoint->contacts[head->source].rank;
  }
  return true;
}

void messaging_leave(struct relay *relay, struct endpoint *endpoint) {
  messaging_withdraw_sends(relay, endpoint, false);
  messaging_close_receives(relay, endpoint);
  for (int rank = 0; rank < relay->map.topology->nodes; rank++)
    if (endpoint->contacts[rank].watches_us)
      say_gone(relay, rank, endpoint->contacts[rank].endpoint, endpoint->collectives);
}

/* ---- Arrivals ---- */

static bool take_reroute(struct relay *relay, const struct packet_head *head) {
  struct message_peer *from = message_peer_of(relay, head->source);
  if (!from)
    return true;
  struct packet_queue early = STAILQ_HEAD_INITIALIZER(early);
  STAILQ_CONCAT(&early, &from->early);
  from->its_routing++;
  bool all_make_sense = true;
  for (struct packet *packet; (packet = packet_pop(&early));)
    all_make_sense &= messaging_take_packet(relay, packet);
  return all_make_sense;
}

static void keep_for_its_turn(struct relay *relay, struct packet *packet) {
  struct message_peer *from = message_peer_of(relay, packet->head.source);
  if (from)
    STAILQ_INSERT_TAIL(&from->early, packet, entry);
  else
    packet_recycle(&relay->store, packet);
}

static bool act_on(struct relay *relay, const struct packet *packet) {
  switch (packet->head.kind) {
  case PACKET_REFUND: return messaging_take_refund(relay, &packet->head);
  case PACKET_ACCEPT: return messaging_take_accept(relay, &packet->head);
  case PACKET_RECEIPT: return messaging_take_receipt(relay, &packet->head);
  case PACKET_CANCEL: return messaging_take_cancel(relay, &packet->head);
  case PACKET_CHUNK: return messaging_take_chunk(relay, packet);
  case PACKET_WATCH: return take_watch(relay, &packet->head);
  case PACKET_GONE: return take_gone(relay, &packet->head);
  case PACKET_REROUTE: return take_reroute(relay, &packet->head);
  default: return false;
  }
}

bool messaging_take_packet(struct relay *relay, struct packet *packet) {
  if (packet->head.kind != PACKET_CHUNK && !messaging_is_in_order(relay, &packet->head)) {
    keep_for_its_turn(relay, packet);
    return true;
  }
  if (packet->head.kind == PACKET_MESSAGE || packet->head.kind == PACKET_OFFER)
    return messaging_take_envelope(relay, packet);
  bool makes_sense = act_on(relay, packet);
  packet_recycle(&relay->store, packet);
  return makes_sense;
}
