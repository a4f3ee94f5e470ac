/* The sending side of mail.c's protocol. */
#include "protocol/relay/correspondent.h"

#include <assert.h>
#include <string.h>

enum { CHUNKS_A_TURN = 8, NO_RECEIPT = -1 };

/* With this many sends waiting already, the next offer is in no hurry. */
enum { BACKLOG_OFFERS = 256 };

rondo_status mail_send(struct relay *relay, struct letter *letter) {
  struct mail *mail = relay->mail;
  struct correspondent *to = correspondent_of(relay, letter->peer);
  if (!to)
    return FAIL_NO_MEMORY();
  struct parcel_head head = {.kind = PARCEL_MESSAGE,
                             .purpose = letter->purpose,
                             .label = letter->tag,
                             .target = letter->endpoint->contacts[letter->peer].endpoint,
                             .value = letter->length};
  if (letter->length <= MAIL_MOST_UNASKED_BYTES && to->unrefunded < MAIL_ALLOWANCE) {
    mail_send_in_order(relay, to, TRAFFIC_SHORT, head,
                       (struct iovec){letter->buffer, letter->length});
    to->unrefunded += parcel_cost(letter->length);
    letter_end(letter, LETTER_DONE);
    return RONDO_OK;
  }
  if (mail->offers == MAIL_MOST_OFFERS)
    return FAIL(RONDO_TOO_LARGE, "a rank has at most %d sends that wait for their receives",
                MAIL_MOST_OFFERS);
  mail->offers++;
  letter->state = LETTER_UNMATCHED;
  letter->id = mail->next_id++;
  letter->moved = 0;
  multimap_add(&mail->offered, &letter->item, transfer_key(letter->peer, letter->id));
  head.kind = PARCEL_OFFER;
  struct offer_body body = {.id = letter->id};
  if (letter->length > 0 && is_enclosed(letter->length))
    memcpy(body.message, letter->buffer, letter->length);
  mail_send_in_order(relay, to, mail->offers > BACKLOG_OFFERS ? TRAFFIC_BATCHED : TRAFFIC_SHORT,
                     head, (struct iovec){&body, offer_bytes(letter->length)});
  mail_watch(relay, letter);
  return RONDO_OK;
}

static void cancel(struct relay *relay, int rank, uint64_t id) {
  mail_tell(relay, rank, (struct parcel_head){.kind = PARCEL_CANCEL, .target = id});
}

static void end_send(struct mail *mail, struct letter *letter) {
  mail->offers--;
  letter_end(letter, LETTER_DONE);
}

static void queue_chunks(struct mail *mail, struct letter *letter) {
  struct correspondent *to = mail->correspondents[letter->peer];
  if (TAILQ_EMPTY(&to->accepted))
    TAILQ_INSERT_TAIL(&mail->sending, to, entry);
  TAILQ_INSERT_TAIL(&to->accepted, letter, entry);
}

/* This also sends its correspondent to the back. */
static void unqueue_chunks(struct mail *mail, struct letter *letter) {
  struct correspondent *to = mail->correspondents[letter->peer];
  TAILQ_REMOVE(&to->accepted, letter, entry);
  TAILQ_REMOVE(&mail->sending, to, entry);
  if (!TAILQ_EMPTY(&to->accepted))
    TAILQ_INSERT_TAIL(&mail->sending, to, entry);
}

bool mail_take_accept(struct relay *relay, const struct parcel_head *head) {
  struct letter *letter =
      letter_find(&relay->mail->offered, transfer_key(head->source, head->target));
  if (!letter) {
    cancel(relay, head->source, head->target);
    return true;
  }
  multimap_remove(&relay->mail->offered, &letter->item);
  letter->state = LETTER_MOVING;
  if (is_enclosed(letter->length))
    end_send(relay->mail, letter);
  else
    queue_chunks(relay->mail, letter);
  return true;
}

bool mail_take_refund(struct relay *relay, const struct parcel_head *head) {
  struct correspondent *to = relay->mail->correspondents[head->source];
  if (!to || head->value > to->unrefunded)
    return false;
  to->unrefunded -= head->value;
  return true;
}

bool mail_take_receipt(struct relay *relay, const struct parcel_head *head) {
  struct correspondent *to = relay->mail->correspondents[head->source];
  if (to && head->target != to->our_routing) /* its path is no longer in use */
    return true;
  if (!to || head->label < 0 || head->label >= to->path_count)
    return false;
  struct mail_path *path = &to->paths[head->label];
  if (head->value > path->unreceipted)
    return false;
  path->unreceipted -= head->value;
  return true;
}

/* The path that would be done soonest with what it has, so each gets chunks in proportion to its
 * rate. NULL if that one has no room now. */
static struct mail_path *next_path(const struct relay *relay, const struct correspondent *to) {
  struct mail_path *best = to->paths;
  for (struct mail_path *path = to->paths; path < to->paths + to->path_count; path++)
    if (path->busy < best->busy)
      best = path;
  return best->unreceipted < RELAY_WINDOW && way_is_clear(relay, &best->way) ? best : NULL;
}

static struct letter *first_ready(const struct relay *relay) {
  const struct correspondent *to = TAILQ_FIRST(&relay->mail->sending);
  while (to && !next_path(relay, to))
    to = TAILQ_NEXT(to, entry);
  return to ? TAILQ_FIRST(&to->accepted) : NULL;
}

static void send_chunk(struct relay *relay, struct letter *letter) {
  const struct correspondent *to = relay->mail->correspondents[letter->peer];
  struct mail_path *path = next_path(relay, to);
  size_t most = to->path_count > 1 ? PARCEL_MOST_RELAYED_BYTES : way_most_bytes(&path->way);
  size_t bytes = MIN(letter->length - letter->moved, most);
  struct parcel_head head = {.kind = PARCEL_CHUNK,
                             .routing = to->our_routing,
                             .label = NO_RECEIPT,
                             .target = letter->id,
                             .value = letter->moved};
  if (path->way.relays > 0) {
    head.label = (int)(path - to->paths);
    path->unreceipted += bytes;
  }
  relay_send(relay, &path->way, TRAFFIC_OWN, head,
             &(struct iovec){letter->buffer + letter->moved, bytes}, 1);
  path->busy += (double)bytes / path->rate;
  letter->moved += bytes;
}

bool mail_can_advance(const struct relay *relay) { return first_ready(relay); }

bool mail_advance(struct relay *relay) {
  struct mail *mail = relay->mail;
  int chunks = 0;
  for (struct letter *letter; chunks < CHUNKS_A_TURN && (letter = first_ready(relay)); chunks++) {
    send_chunk(relay, letter);
    unqueue_chunks(mail, letter);
    if (letter->moved < letter->length)
      queue_chunks(mail, letter);
    else
      end_send(mail, letter);
  }
  return chunks > 0;
}

/* ---- Withdrawing ---- */

void mail_withdraw(struct relay *relay, struct letter *letter) {
  assert(letter->state == LETTER_UNMATCHED || letter->state == LETTER_MOVING);
  if (letter->state == LETTER_MOVING) {
    unqueue_chunks(relay->mail, letter);
    cancel(relay, letter->peer, letter->id);
  } else {
    multimap_remove(&relay->mail->offered, &letter->item);
  }
  relay->mail->offers--;
  letter_end(letter, LETTER_WITHDRAWN);
}

struct withdrawal {
  struct relay *relay;
  const struct endpoint *endpoint;
  bool is_closing;
};

static void withdraw_if_due(struct multimap_entry *item, void *withdrawal) {
  const struct withdrawal *w = withdrawal;
  struct letter *letter = CONTAINER_OF(item, struct letter, item);
  if (letter->endpoint == w->endpoint && (w->is_closing || !letter->outlasts_leaving))
    mail_withdraw(w->relay, letter);
}

void mail_withdraw_sends(struct relay *relay, const struct endpoint *endpoint, bool is_closing) {
  struct withdrawal withdrawal = {relay, endpoint, is_closing};
  multimap_visit(&relay->mail->offered, withdraw_if_due, &withdrawal);
  for (int rank = 0; rank < relay->map.topology->nodes; rank++) {
    struct correspondent *to = relay->mail->correspondents[rank];
    for (struct letter *letter = to ? TAILQ_FIRST(&to->accepted) : NULL, *next; letter;
         letter = next) {
      next = TAILQ_NEXT(letter, entry);
      withdraw_if_due(&letter->item, &withdrawal);
    }
  }
}
