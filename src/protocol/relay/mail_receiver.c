/* The receiving side of mail.c's protocol. An envelope is a message or an offer. */
#include "protocol/relay/correspondent.h"

#include "base/copy.h"

static void describe(struct letter *letter, const struct parcel_head *envelope) {
  letter->peer = envelope->source;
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

static void hand_out(struct relay *relay, struct letter *letter, const struct parcel_head *head,
                     const char *message) {
  copy_bytes(letter->buffer, message, letter->length);
  letter_end(letter, LETTER_DONE);
  refund(relay, head);
}

/* A receive that has its message already need not wait for the answer to leave. So a rank that
 * works through a backlog answers many offers in one write. */
static void answer_offer(struct relay *relay, const struct letter *letter) {
  struct correspondent *from = correspondent_of(relay, letter->peer);
  bool can_wait = letter_has_ended(letter) && matching_untaken(&letter->endpoint->matching) > 1;
  if (from)
    mail_send_in_order(relay, from, can_wait ? TRAFFIC_BATCHED : TRAFFIC_SHORT,
                       (struct parcel_head){.kind = PARCEL_ACCEPT, .target = letter->id},
                       (struct iovec){0});
}

static void accept(struct relay *relay, struct letter *letter, const struct parcel *offer) {
  memcpy(&letter->id, offer->body, sizeof letter->id);
  letter->state = LETTER_MOVING;
  letter->moved = 0;
  if (is_enclosed(letter->length))
    hand_out(relay, letter, &offer->head, offer->body + offsetof(struct offer_body, message));
  else
    multimap_add(&relay->mail->arriving, &letter->item, transfer_key(letter->peer, letter->id));
  answer_offer(relay, letter);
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
  struct matching *matching = &letter->endpoint->matching;
  struct parcel *envelope = matching_find_envelope(matching, letter);
  letter->state = LETTER_UNMATCHED;
  if (!envelope) {
    matching_post(matching, letter);
    mail_watch(relay, letter);
  } else if (open_envelope(relay, letter, envelope)) {
    matching_take(matching, envelope);
    parcel_recycle(&relay->store, envelope);
  }
}

bool mail_probe(struct letter *letter) {
  const struct parcel *envelope = matching_find_envelope(&letter->endpoint->matching, letter);
  if (!envelope)
    return false;
  describe(letter, &envelope->head);
  letter->state = LETTER_DONE;
  return true;
}

/* Returns whether a posted receive has used the envelope up. */
static bool offer_to_posted(struct relay *relay, struct matching *matching,
                            const struct parcel *envelope) {
  for (struct letter *letter; (letter = matching_find_receive(matching, &envelope->head));) {
    matching_unpost(matching, letter);
    if (open_envelope(relay, letter, envelope))
      return true;
  }
  return false;
}

static bool is_sound(const struct parcel_head *envelope) {
  return envelope->label >= 0 && envelope->purpose < PURPOSES &&
         envelope->bytes ==
             (envelope->kind == PARCEL_OFFER ? offer_bytes(envelope->value) : envelope->value);
}

/* Does nothing, and returns false, unless a posted receive takes the message. */
bool mail_deliver(struct relay *relay, const struct parcel_head *head, const char *message) {
  struct endpoint *endpoint = mail_endpoint(relay, head->target);
  if (!endpoint || !is_sound(head) || !mail_is_in_order(relay, head))
    return false;
  struct letter *letter = matching_find_receive(&endpoint->matching, head);
  if (!letter || head->value > letter->length)
    return false;
  matching_unpost(&endpoint->matching, letter);
  describe(letter, head);
  hand_out(relay, letter, head, message);
  return true;
}

bool mail_take_envelope(struct relay *relay, struct parcel *parcel) {
  bool makes_sense = is_sound(&parcel->head);
  struct endpoint *endpoint = mail_endpoint(relay, parcel->head.target);
  if (makes_sense && !endpoint) {
    refund(relay, &parcel->head);
  } else if (makes_sense && !offer_to_posted(relay, &endpoint->matching, parcel)) {
    matching_keep(&endpoint->matching, parcel);
    return true;
  }
  parcel_recycle(&relay->store, parcel);
  return makes_sense;
}

/* NULL if the receive's endpoint has left since. */
static struct letter *find_arriving(const struct relay *relay, const struct parcel_head *head) {
  return letter_find(&relay->mail->arriving, transfer_key(head->source, head->target));
}

static void end_arriving(struct relay *relay, struct letter *letter, int state) {
  multimap_remove(&relay->mail->arriving, &letter->item);
  letter_end(letter, state);
}

bool mail_take_chunk(struct relay *relay, const struct parcel *parcel) {
  const struct parcel_head *head = &parcel->head;
  if (head->label >= 0)
    mail_tell(relay, head->source,
              (struct parcel_head){.kind = PARCEL_RECEIPT,
                                   .label = head->label,
                                   .target = head->routing,
                                   .value = head->bytes});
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

struct removal {
  struct multimap *letters;
  const struct endpoint *endpoint;
};

static void remove_if_of_endpoint(struct multimap_entry *item, void *context) {
  const struct removal *removal = context;
  if (CONTAINER_OF(item, struct letter, item)->endpoint == removal->endpoint)
    multimap_remove(removal->letters, item);
}

void mail_close_receives(struct relay *relay, struct endpoint *endpoint) {
  struct parcel_queue untaken = STAILQ_HEAD_INITIALIZER(untaken);
  matching_clear(&endpoint->matching, &untaken);
  struct parcel *envelope;
  STAILQ_FOREACH(envelope, &untaken, entry) { refund(relay, &envelope->head); }
  parcel_recycle_all(&relay->store, &untaken);
  struct multimap *arriving = &relay->mail->arriving;
  multimap_visit(arriving, remove_if_of_endpoint, &(struct removal){arriving, endpoint});
}
