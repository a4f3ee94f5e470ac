/* The receiving side of mail.c's protocol. An envelope is a message or an offer.
 *
 * Invariant: no posted receive matches an untaken envelope. */
#include "protocol/relay/correspondent.h"

#include "base/copy.h"

static bool matches(const struct letter *letter, const struct parcel_head *envelope) {
  return letter->purpose == envelope->purpose &&
         (letter->peer == MAIL_ANY || letter->peer == envelope->source) &&
         (letter->tag == MAIL_ANY || letter->tag == envelope->label);
}

static struct parcel *first_match(const struct letter *letter) {
  struct parcel *envelope = STAILQ_FIRST(&letter->endpoint->untaken);
  while (envelope && !matches(letter, &envelope->head))
    envelope = STAILQ_NEXT(envelope, entry);
  return envelope;
}

static void describe(struct letter *letter, const struct parcel_head *envelope) {
  letter->peer = envelope->source;
  letter->source = letter->endpoint->contacts[envelope->source].rank;
  letter->tag = envelope->label;
  letter->length = envelope->value;
}

static void refund(struct relay *relay, const struct parcel_head *envelope) {
  if (envelope->kind != PARCEL_MESSAGE)
    return;
  struct correspondent *from = correspondent_of(relay, envelope->source);
  if (!from)
    return;
  from->owed += parcel_cost(envelope->bytes);
  if (from->owed < MAIL_ALLOWANCE / 8)
    return;
  mail_tell(relay, envelope->source,
            (struct parcel_head){.kind = PARCEL_REFUND, .value = from->owed});
  from->owed = 0;
}

static void accept(struct relay *relay, struct letter *letter, const struct parcel *offer) {
  memcpy(&letter->id, offer->body, sizeof letter->id);
  letter->state = LETTER_MOVING;
  letter->moved = 0;
  struct correspondent *from = correspondent_of(relay, letter->peer);
  if (!from)
    return;
  TAILQ_INSERT_TAIL(&from->arriving, letter, entry);
  mail_tell(relay, letter->peer, (struct parcel_head){.kind = PARCEL_ACCEPT, .target = letter->id});
}

static void hand_out(struct relay *relay, struct letter *letter, const struct parcel_head *head,
                     const char *message) {
  copy_bytes(letter->buffer, message, letter->length);
  letter_end(letter, LETTER_DONE);
  refund(relay, head);
}

/* Gives a receive the envelope that it matches. Returns whether that has used the envelope up. */
static bool open_envelope(struct relay *relay, struct letter *letter,
                          const struct parcel *envelope) {
  bool fits = envelope->head.value <= letter->length;
  describe(letter, &envelope->head);
  if (!fits)
    letter_end(letter, LETTER_TOO_LONG);
  else if (envelope->head.kind == PARCEL_OFFER)
    accept(relay, letter, envelope);
  else
    hand_out(relay, letter, &envelope->head, envelope->body);
  return fits;
}

void mail_receive(struct relay *relay, struct letter *letter) {
  struct endpoint *endpoint = letter->endpoint;
  struct parcel *envelope = first_match(letter);
  letter->state = LETTER_UNMATCHED;
  if (!envelope) {
    TAILQ_INSERT_TAIL(&endpoint->posted, letter, entry);
    mail_watch(relay, letter);
  } else if (open_envelope(relay, letter, envelope)) {
    STAILQ_REMOVE(&endpoint->untaken, envelope, parcel, entry);
    parcel_recycle(&relay->store, envelope);
  }
}

bool mail_probe(struct letter *letter) {
  const struct parcel *envelope = first_match(letter);
  if (!envelope)
    return false;
  describe(letter, &envelope->head);
  letter->state = LETTER_DONE;
  return true;
}

/* Returns whether a posted receive has used the envelope up. */
static bool offer_to_posted(struct relay *relay, struct endpoint *endpoint,
                            const struct parcel *envelope) {
  for (struct letter *letter = TAILQ_FIRST(&endpoint->posted), *next; letter; letter = next) {
    next = TAILQ_NEXT(letter, entry);
    if (!matches(letter, &envelope->head))
      continue;
    TAILQ_REMOVE(&endpoint->posted, letter, entry);
    if (open_envelope(relay, letter, envelope))
      return true;
  }
  return false;
}

/* Does nothing, and returns false, unless the first receive of all takes the message. */
bool mail_deliver(struct relay *relay, const struct parcel_head *head, const char *message) {
  struct endpoint *endpoint = endpoint_find(relay, head->target);
  struct letter *letter = endpoint ? TAILQ_FIRST(&endpoint->posted) : NULL;
  if (!letter || !matches(letter, head) || head->bytes != head->value ||
      head->value > letter->length)
    return false;
  TAILQ_REMOVE(&endpoint->posted, letter, entry);
  describe(letter, head);
  hand_out(relay, letter, head, message);
  return true;
}

bool mail_take_envelope(struct relay *relay, struct parcel *parcel) {
  const struct parcel_head *head = &parcel->head;
  bool is_sound = head->bytes == (head->kind == PARCEL_OFFER ? sizeof(uint64_t) : head->value);
  struct endpoint *endpoint = endpoint_find(relay, head->target);
  if (is_sound && !endpoint) {
    refund(relay, head);
  } else if (is_sound && !offer_to_posted(relay, endpoint, parcel)) {
    STAILQ_INSERT_TAIL(&endpoint->untaken, parcel, entry);
    return true;
  }
  parcel_recycle(&relay->store, parcel);
  return is_sound;
}

/* NULL if the receive's endpoint has been closed since. */
static struct letter *find_arriving(const struct relay *relay, const struct parcel_head *head) {
  const struct correspondent *from = relay->mail->correspondents[head->source];
  return from ? letter_find(&from->arriving, head->target) : NULL;
}

static void end_arriving(struct relay *relay, struct letter *letter, int state) {
  TAILQ_REMOVE(&relay->mail->correspondents[letter->peer]->arriving, letter, entry);
  letter_end(letter, state);
}

bool mail_take_chunk(struct relay *relay, const struct parcel *parcel) {
  const struct parcel_head *head = &parcel->head;
  if (head->label >= 0)
    mail_tell(
        relay, head->source,
        (struct parcel_head){.kind = PARCEL_RECEIPT, .label = head->label, .value = head->bytes});
  struct letter *letter = find_arriving(relay, head);
  if (!letter)
    return true;
  if (head->value > letter->length || head->bytes > letter->length - head->value)
    return false;
  if (head->bytes > 0)
    copy_bytes(letter->buffer + head->value, parcel->body, head->bytes);
  letter->moved += head->bytes;
  if (letter->moved == letter->length)
    end_arriving(relay, letter, LETTER_DONE);
  return true;
}

bool mail_take_cancel(struct relay *relay, const struct parcel_head *head) {
  struct letter *letter = find_arriving(relay, head);
  if (letter)
    end_arriving(relay, letter, LETTER_WITHDRAWN);
  return true;
}

static void abandon_arriving(struct letter_list *list, const struct endpoint *endpoint) {
  for (struct letter *letter = TAILQ_FIRST(list), *next; letter; letter = next) {
    next = TAILQ_NEXT(letter, entry);
    if (letter->endpoint == endpoint)
      TAILQ_REMOVE(list, letter, entry);
  }
}

void mail_close_receives(struct relay *relay, struct endpoint *endpoint) {
  struct parcel *envelope;
  STAILQ_FOREACH(envelope, &endpoint->untaken, entry) { refund(relay, &envelope->head); }
  for (int rank = 0; rank < relay->map.topology->nodes; rank++)
    if (relay->mail->correspondents[rank])
      abandon_arriving(&relay->mail->correspondents[rank]->arriving, endpoint);
}
