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
 * Messages and offers between two ranks take one route and one queue, so they are matched in the
 * order of their sends. Neither ever waits for an earlier one to be taken.
 *
 * A rank that waits for another sends it a WATCH, once. The answer, when the other closes its
 * endpoint, is GONE. That comes behind all its messages, so then there is no use in waiting. */
#include "protocol/relay/correspondent.h"

#include <string.h>

rondo_status mail_init(struct relay *relay) {
  struct mail *mail = POOL_NEW(&relay->pool, struct mail, 1);
  void *correspondents = pool_alloc(&relay->pool, relay->map.topology->nodes, sizeof(void *));
  TRY(pool_status(&relay->pool));
  mail->correspondents = correspondents;
  TAILQ_INIT(&mail->accepted);
  relay->mail = mail;
  return RONDO_OK;
}

void mail_forget(struct relay *relay) {
  struct mail *mail = relay->mail;
  pool_free(&mail->pool);
  memset(mail->correspondents, 0, relay->map.topology->nodes * sizeof(void *));
  TAILQ_INIT(&mail->accepted);
  mail->offers = 0;
}

static rondo_status find_paths(struct relay *relay, int rank, struct correspondent *c) {
  SCOPED_POOL(scratch);
  struct pool *pool = &relay->mail->pool;
  route_list routes = {0};
  if (rank != relay->rank)
    TRY(routes_find(&scratch, &relay->map, relay->rank, rank, &routes));
  c->path_count = rank == relay->rank ? 1 : (int)routes.count;
  c->paths = POOL_NEW(pool, struct mail_path, c->path_count);
  TRY(pool_status(pool));
  if (rank == relay->rank)
    c->paths[0] = (struct mail_path){.way.port = relay->degree, .rate = 1};
  for (size_t i = 0; i < routes.count; i++) {
    c->paths[i].rate = routes.items[i].rate;
    TRY(way_make(pool, relay, &routes.items[i], false, &c->paths[i].way));
  }
  return RONDO_OK;
}

struct correspondent *correspondent_make(struct relay *relay, int rank) {
  struct mail *mail = relay->mail;
  struct correspondent *c = POOL_NEW(&mail->pool, struct correspondent, 1);
  if (!c || find_paths(relay, rank, c) != RONDO_OK) {
    relay->store.failed = true;
    return NULL;
  }
  if (c->path_count == 0)
    return NULL;
  TAILQ_INIT(&c->offered);
  TAILQ_INIT(&c->arriving);
  mail->correspondents[rank] = c;
  return c;
}

void mail_tell(struct relay *relay, int rank, struct parcel_head head) {
  struct correspondent *c = correspondent_of(relay, rank);
  if (c)
    relay_send(relay, &c->paths[0].way, TRAFFIC_SHORT, head, NULL, 0);
}

struct letter *letter_find(const struct letter_list *list, uint64_t id) {
  struct letter *letter = TAILQ_FIRST(list);
  while (letter && letter->id != id)
    letter = TAILQ_NEXT(letter, entry);
  return letter;
}

void letter_end(struct letter *letter, int state) {
  letter->state = state;
  letter->endpoint->has_news = true;
}

/* ---- Ranks that go ---- */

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

bool mail_is_forsaken(const struct relay *relay, const struct letter *letter) {
  if (letter->state != LETTER_UNMATCHED || relay->outboxes[relay->degree].count > 0)
    return false;
  struct rank_range peers = possible_peers(relay, letter);
  for (int rank = peers.first; rank < peers.end; rank++)
    if (is_other_member(relay, letter->endpoint, rank) && !letter->endpoint->contacts[rank].is_gone)
      return false;
  return true;
}

static void say_gone(struct relay *relay, int rank, uint64_t its_endpoint) {
  mail_tell(relay, rank, (struct parcel_head){.kind = PARCEL_GONE, .target = its_endpoint});
}

static bool take_watch(struct relay *relay, const struct parcel_head *head) {
  struct endpoint *endpoint = endpoint_find(relay, head->target);
  if (!endpoint) {
    say_gone(relay, head->source, head->value);
    return true;
  }
  endpoint->contacts[head->source].endpoint = head->value;
  endpoint->contacts[head->source].watches_us = true;
  return true;
}

static bool take_gone(struct relay *relay, const struct parcel_head *head) {
  struct endpoint *endpoint = endpoint_find(relay, head->target);
  if (endpoint) {
    endpoint->contacts[head->source].is_gone = true;
    endpoint->has_news = true;
  }
  return true;
}

void mail_close_endpoint(struct relay *relay, struct endpoint *endpoint) {
  mail_close_sends(relay, endpoint);
  mail_close_receives(relay, endpoint);
  for (int rank = 0; rank < relay->map.topology->nodes; rank++)
    if (endpoint->contacts[rank].watches_us)
      say_gone(relay, rank, endpoint->contacts[rank].endpoint);
}

/* ---- Arrivals ---- */

static bool act_on(struct relay *relay, const struct parcel *parcel) {
  switch (parcel->head.kind) {
  case PARCEL_REFUND: return mail_take_refund(relay, &parcel->head);
  case PARCEL_ACCEPT: return mail_take_accept(relay, &parcel->head);
  case PARCEL_RECEIPT: return mail_take_receipt(relay, &parcel->head);
  case PARCEL_CANCEL: return mail_take_cancel(relay, &parcel->head);
  case PARCEL_CHUNK: return mail_take_chunk(relay, parcel);
  case PARCEL_WATCH: return take_watch(relay, &parcel->head);
  case PARCEL_GONE: return take_gone(relay, &parcel->head);
  default: return false;
  }
}

bool mail_take_parcel(struct relay *relay, struct parcel *parcel) {
  if (parcel->head.kind == PARCEL_MESSAGE || parcel->head.kind == PARCEL_OFFER)
    return mail_take_envelope(relay, parcel);
  bool makes_sense = act_on(relay, parcel);
  parcel_recycle(&relay->store, parcel);
  return makes_sense;
}
