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
#include "protocol/relay/correspondent.h"

rondo_status mail_init(struct relay *relay) {
  struct mail *mail = POOL_NEW(&relay->pool, struct mail, 1);
  void *correspondents = pool_alloc(&relay->pool, relay->map.topology->nodes, sizeof(void *));
  TRY(pool_status(&relay->pool));
  mail->correspondents = correspondents;
  TAILQ_INIT(&mail->sending);
  relay->mail = mail;
  return RONDO_OK;
}

void mail_forget(struct relay *relay) {
  struct mail *mail = relay->mail;
  struct parcel_queue dropped = STAILQ_HEAD_INITIALIZER(dropped);
  struct endpoint *endpoint;
  LIST_FOREACH(endpoint, &relay->endpoints, entry) {
    matching_clear(&endpoint->matching, &dropped);
  }
  for (int rank = 0; rank < relay->map.topology->nodes; rank++) {
    if (mail->correspondents[rank])
      STAILQ_CONCAT(&dropped, &mail->correspondents[rank]->early);
    mail->correspondents[rank] = NULL;
  }
  parcel_recycle_all(&relay->store, &dropped);
  pool_free(&mail->pool);
  multimap_clear(&mail->offered);
  multimap_clear(&mail->arriving);
  TAILQ_INIT(&mail->sending);
  mail->offers = 0;
}

/* ---- Correspondents ---- */

static rondo_status find_paths(struct relay *relay, int rank, struct mail_path **paths,
                               int *count) {
  SCOPED_POOL(scratch);
  struct pool *pool = &relay->mail->pool;
  route_list routes = {0};
  if (rank != relay->rank)
    TRY(routes_find(&scratch, &relay->map, relay->rank, rank, &routes));
  *count = rank == relay->rank ? 1 : (int)routes.count;
  *paths = POOL_NEW(pool, struct mail_path, *count);
  TRY(pool_status(pool));
  if (rank == relay->rank)
    **paths = (struct mail_path){.way.port = relay->degree, .rate = 1};
  for (size_t i = 0; i < routes.count; i++) {
    (*paths)[i].rate = routes.items[i].rate;
    TRY(way_make(pool, relay, &routes.items[i], false, &(*paths)[i].way));
  }
  return RONDO_OK;
}

struct correspondent *correspondent_update(struct relay *relay, int rank) {
  struct mail *mail = relay->mail;
  struct correspondent *known = mail->correspondents[rank];
  struct correspondent *c = known ? known : POOL_NEW(&mail->pool, struct correspondent, 1);
  struct mail_path *paths;
  int path_count;
  if (!c || find_paths(relay, rank, &paths, &path_count) != RONDO_OK) {
    relay->store.failed = true;
    return NULL;
  }
  if (path_count == 0)
    return NULL;
  if (known) {
    mail_send_in_order(relay, c, TRAFFIC_SHORT, (struct parcel_head){.kind = PARCEL_REROUTE},
                       (struct iovec){0});
    c->our_routing++;
  } else {
    TAILQ_INIT(&c->accepted);
    STAILQ_INIT(&c->early);
  }
  c->paths = paths;
  c->path_count = path_count;
  c->growths = mail->growths;
  return mail->correspondents[rank] = c;
}

void mail_tell(struct relay *relay, int rank, struct parcel_head head) {
  struct correspondent *to = correspondent_of(relay, rank);
  if (to)
    mail_send_in_order(relay, to, TRAFFIC_SHORT, head, (struct iovec){0});
}

/* ---- Letters ---- */

void letter_end(struct letter *letter, int state) {
  letter->state = state;
  letter->endpoint->has_news = true;
}

/* ---- Ranks that come and go ---- */

struct rank_range {
  int first, end;
};

static struct rank_range possible_peers(const struct relay *relay, const struct letter *letter) {
  if (letter->peer == MAIL_ANY)
    return (struct rank_range){0, relay->map.topology->nodes};
  return (struct rank_range){letter->peer, letter->peer + 1};
}

static bool is_other_member(const struct relay *relay, const struct endpoint *endpoint, int rank) {
  return rank != relay->rank && endpoint->contacts[rank].rank >= 0;
}

void mail_watch(struct relay *relay, const struct letter *letter) {
  struct endpoint *endpoint = letter->endpoint;
  struct rank_range peers = possible_peers(relay, letter);
  for (int rank = peers.first; rank < peers.end; rank++) {
    struct contact *contact = &endpoint->contacts[rank];
    if (contact->is_watched || !is_other_member(relay, endpoint, rank))
      continue;
    contact->is_watched = true;
    mail_tell(relay, rank,
              (struct parcel_head){
                  .kind = PARCEL_WATCH, .target = contact->endpoint, .value = endpoint->id});
  }
}

static void watch_for(struct multimap_entry *item, void *relay) {
  mail_watch(relay, CONTAINER_OF(item, struct letter, item));
}

/* A receive from any rank now waits for the newcomers too. */
void mail_note_growth(struct relay *relay) {
  relay->mail->growths++;
  struct endpoint *job = mail_endpoint(relay, JOB_ENDPOINT);
  if (job)
    multimap_visit(&job->matching.posted, watch_for, relay);
}

bool mail_is_forsaken(const struct relay *relay, const struct letter *letter) {
  if (letter->state == LETTER_WITHDRAWN)
    return true;
  if (letter->state != LETTER_UNMATCHED || relay->outboxes[relay->degree].count > 0)
    return false;
  struct rank_range peers = possible_peers(relay, letter);
  for (int rank = peers.first; rank < peers.end; rank++)
    if (is_other_member(relay, letter->endpoint, rank) && !letter->endpoint->contacts[rank].is_gone)
      return false;
  return true;
}

static void say_gone(struct relay *relay, int rank, uint64_t its_endpoint, uint64_t collectives) {
  mail_tell(
      relay, rank,
      (struct parcel_head){.kind = PARCEL_GONE, .target = its_endpoint, .value = collectives});
}

static bool take_watch(struct relay *relay, const struct parcel_head *head) {
  struct endpoint *endpoint = mail_endpoint(relay, head->target);
  if (!endpoint) {
    say_gone(relay, head->source, head->value, UINT64_MAX);
    return true;
  }
  endpoint->contacts[head->source].endpoint = head->value;
  endpoint->contacts[head->source].watches_us = true;
  return true;
}

static bool take_gone(struct relay *relay, const struct parcel_head *head) {
  struct endpoint *endpoint = endpoint_find(relay, head->target);
  if (!endpoint)
    return true;
  endpoint->contacts[head->source].is_gone = true;
  endpoint->has_news = true;
  if (head->value < endpoint->leavers_collectives) {
    endpoint->leavers_collectives = head->value;
    endpoint->earliest_leaver = endpoint->contacts[head->source].rank;
  }
  return true;
}

void mail_leave(struct relay *relay, struct endpoint *endpoint) {
  mail_withdraw_sends(relay, endpoint, false);
  mail_close_receives(relay, endpoint);
  for (int rank = 0; rank < relay->map.topology->nodes; rank++)
    if (endpoint->contacts[rank].watches_us)
      say_gone(relay, rank, endpoint->contacts[rank].endpoint, endpoint->collectives);
}

/* ---- Arrivals ---- */

static bool take_reroute(struct relay *relay, const struct parcel_head *head) {
  struct correspondent *from = correspondent_of(relay, head->source);
  if (!from)
    return true;
  struct parcel_queue early = STAILQ_HEAD_INITIALIZER(early);
  STAILQ_CONCAT(&early, &from->early);
  from->its_routing++;
  bool all_make_sense = true;
  for (struct parcel *parcel; (parcel = parcel_pop(&early));)
    all_make_sense &= mail_take_parcel(relay, parcel);
  return all_make_sense;
}

static void keep_for_its_turn(struct relay *relay, struct parcel *parcel) {
  struct correspondent *from = correspondent_of(relay, parcel->head.source);
  if (from)
    STAILQ_INSERT_TAIL(&from->early, parcel, entry);
  else
    parcel_recycle(&relay->store, parcel);
}

static bool act_on(struct relay *relay, const struct parcel *parcel) {
  switch (parcel->head.kind) {
  case PARCEL_REFUND: return mail_take_refund(relay, &parcel->head);
  case PARCEL_ACCEPT: return mail_take_accept(relay, &parcel->head);
  case PARCEL_RECEIPT: return mail_take_receipt(relay, &parcel->head);
  case PARCEL_CANCEL: return mail_take_cancel(relay, &parcel->head);
  case PARCEL_CHUNK: return mail_take_chunk(relay, parcel);
  case PARCEL_WATCH: return take_watch(relay, &parcel->head);
  case PARCEL_GONE: return take_gone(relay, &parcel->head);
  case PARCEL_REROUTE: return take_reroute(relay, &parcel->head);
  default: return false;
  }
}

bool mail_take_parcel(struct relay *relay, struct parcel *parcel) {
  if (parcel->head.kind != PARCEL_CHUNK && !mail_is_in_order(relay, &parcel->head)) {
    keep_for_its_turn(relay, parcel);
    return true;
  }
  if (parcel->head.kind == PARCEL_MESSAGE || parcel->head.kind == PARCEL_OFFER)
    return mail_take_envelope(relay, parcel);
  bool makes_sense = act_on(relay, parcel);
  parcel_recycle(&relay->store, parcel);
  return makes_sense;
}
