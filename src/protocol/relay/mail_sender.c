/* The sending side of mail.c's protocol. */
#include "protocol/relay/correspondent.h"

#include "base/util.h"

enum { CHUNKS_A_TURN = 8, NO_RECEIPT = -1 };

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
    struct iovec payload = {letter->buffer, letter->length};
    relay_send(relay, &to->paths[0].way, TRAFFIC_SHORT, head, &payload, letter->length > 0);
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
  TAILQ_INSERT_TAIL(&to->offered, letter, entry);
  head.kind = PARCEL_OFFER;
  relay_send(relay, &to->paths[0].way, TRAFFIC_SHORT, head,
             &(struct iovec){&letter->id, sizeof letter->id}, 1);
  mail_watch(relay, letter);
  return RONDO_OK;
}

static void cancel(struct relay *relay, int rank, uint64_t id) {
  mail_tell(relay, rank, (struct parcel_head){.kind = PARCEL_CANCEL, .target = id});
}

bool mail_take_accept(struct relay *relay, const struct parcel_head *head) {
  struct correspondent *to = relay->mail->correspondents[head->source];
  struct letter *letter = to ? letter_find(&to->offered, head->target) : NULL;
  if (!letter) {
    cancel(relay, head->source, head->target);
    return true;
  }
  TAILQ_REMOVE(&to->offered, letter, entry);
  TAILQ_INSERT_TAIL(&relay->mail->accepted, letter, entry);
  letter->state = LETTER_MOVING;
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
static struct mail_path *next_path(const struct relay *relay, const struct letter *letter) {
  const struct correspondent *to = relay->mail->correspondents[letter->peer];
  struct mail_path *best = to->paths;
  for (struct mail_path *path = to->paths; path < to->paths + to->path_count; path++)
    if (path->busy < best->busy)
      best = path;
  return best->unreceipted < RELAY_WINDOW && way_is_clear(relay, &best->way) ? best : NULL;
}

static struct letter *first_ready(const struct relay *relay) {
  struct letter *letter = TAILQ_FIRST(&relay->mail->accepted);
  while (letter && !next_path(relay, letter))
    letter = TAILQ_NEXT(letter, entry);
  return letter;
}

static void send_chunk(struct relay *relay, struct letter *letter) {
  const struct correspondent *to = relay->mail->correspondents[letter->peer];
  struct mail_path *path = next_path(relay, letter);
  size_t most = to->path_count > 1 ? PARCEL_MOST_RELAYED_BYTES : way_most_bytes(&path->way);
  size_t bytes = MIN(letter->length - letter->moved, most);
  struct parcel_head head = {
      .kind = PARCEL_CHUNK, .label = NO_RECEIPT, .target = letter->id, .value = letter->moved};
  if (path->way.relays > 0) {
    head.label = (int)(path - to->paths);
    path->unreceipted += bytes;
  }
  struct iovec payload = {bytes > 0 ? letter->buffer + letter->moved : NULL, bytes};
  relay_send(relay, &path->way, TRAFFIC_OWN, head, &payload, bytes > 0);
  path->busy += (double)bytes / path->rate;
  letter->moved += bytes;
}

bool mail_can_advance(const struct relay *relay) { return first_ready(relay); }

bool mail_advance(struct relay *relay) {
  struct mail *mail = relay->mail;
  int chunks = 0;
  for (struct letter *letter; chunks < CHUNKS_A_TURN && (letter = first_ready(relay)); chunks++) {
    send_chunk(relay, letter);
    TAILQ_REMOVE(&mail->accepted, letter, entry);
    if (letter->moved < letter->length) {
      TAILQ_INSERT_TAIL(&mail->accepted, letter, entry);
    } else {
      mail->offers--;
      letter_end(letter, LETTER_DONE);
    }
  }
  return chunks > 0;
}

static void withdraw(struct relay *relay, struct letter_list *list,
                     const struct endpoint *endpoint) {
  for (struct letter *letter = TAILQ_FIRST(list), *next; letter; letter = next) {
    next = TAILQ_NEXT(letter, entry);
    if (letter->endpoint != endpoint)
      continue;
    TAILQ_REMOVE(list, letter, entry);
    relay->mail->offers--;
    if (letter->state == LETTER_MOVING)
      cancel(relay, letter->peer, letter->id);
  }
}

void mail_close_sends(struct relay *relay, const struct endpoint *endpoint) {
  struct mail *mail = relay->mail;
  withdraw(relay, &mail->accepted, endpoint);
  for (int rank = 0; rank < relay->map.topology->nodes; rank++)
    if (mail->correspondents[rank])
      withdraw(relay, &mail->correspondents[rank]->offered, endpoint);
}
