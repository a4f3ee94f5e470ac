/* A receive names a pattern: a source or any, and a tag or any. So an envelope fits four patterns.
 * Each pattern has a queue of receives and a queue of envelopes. An envelope stands in all four of
 * its queues, and a receive in one, so a match costs the same however many are waiting.
 *
 * Invariant: no posted receive matches an untaken envelope. */
#include "protocol/relay/matching.h"

#include "base/util.h"
#include "protocol/relay/messaging.h"

#include <assert.h>

/* A pattern's wildcards. */
enum { ANY_SOURCE = 1, ANY_TAG = 2 };

static uint64_t key_of(unsigned purpose, int source, int tag) {
  return (uint64_t)purpose << 48 | (uint64_t)(uint16_t)source << 32 | (uint32_t)tag;
}

static uint64_t key_of_receive(const struct message_op *receive) {
  return key_of(receive->purpose, receive->peer, receive->tag);
}

static uint64_t key_of_envelope(const struct packet_head *envelope, int wildcards) {
  return key_of(envelope->purpose, wildcards & ANY_SOURCE ? MESSAGING_ANY : envelope->source,
                wildcards & ANY_TAG ? MESSAGING_ANY : envelope->label);
}

static int wildcards_of(const struct message_op *receive) {
  return (receive->peer == MESSAGING_ANY ? ANY_SOURCE : 0) |
         (receive->tag == MESSAGING_ANY ? ANY_TAG : 0);
}

void matching_post(struct matching *matching, struct message_op *receive) {
  assert(!matching_find_envelope(matching, receive));
  receive->id = matching->posts++;
  matching->wildcards += wildcards_of(receive) != 0;
  multimap_add(&matching->posted, &receive->item, key_of_receive(receive));
}

void matching_unpost(struct matching *matching, struct message_op *receive) {
  matching->wildcards -= wildcards_of(receive) != 0;
  multimap_remove(&matching->posted, &receive->item);
}

struct message_op *matching_find_receive(const struct matching *matching,
                                         const struct packet_head *envelope) {
  struct message_op *earliest = NULL;
  int patterns = matching->wildcards > 0 ? ENVELOPE_PATTERNS : 1;
  for (int wildcards = 0; wildcards < patterns; wildcards++) {
    struct message_op *first =
        message_op_find(&matching->posted, key_of_envelope(envelope, wildcards));
    if (first && (!earliest || first->id < earliest->id))
      earliest = first;
  }
  return earliest;
}

void matching_keep(struct matching *matching, struct packet *envelope) {
  assert(!matching_find_receive(matching, &envelope->head) && envelope->head.label >= 0);
  for (int wildcards = 0; wildcards < ENVELOPE_PATTERNS; wildcards++)
    multimap_add(&matching->untaken, &envelope->items[wildcards],
                 key_of_envelope(&envelope->head, wildcards));
}

void matching_take(struct matching *matching, struct packet *envelope) {
  for (int wildcards = 0; wildcards < ENVELOPE_PATTERNS; wildcards++)
    multimap_remove(&matching->untaken, &envelope->items[wildcards]);
}

struct packet *matching_find_envelope(const struct matching *matching,
                                      const struct message_op *receive) {
  struct multimap_entry *item = multimap_first(&matching->untaken, key_of_receive(receive));
  return item ? CONTAINER_OF(item - wildcards_of(receive), struct packet, items) : NULL;
}

void matching_clear(struct matching *matching, struct packet_queue *untaken) {
  for (struct message_op any = {.peer = MESSAGING_ANY, .tag = MESSAGING_ANY};
       any.purpose < PURPOSES; any.purpose++)
    for (struct packet *envelope; (envelope = matching_find_envelope(matching, &any));) {
      matching_take(matching, envelope);
      STAILQ_INSERT_TAIL(untaken, envelope, entry);
    }
  assert(matching->untaken.count == 0);
  multimap_clear(&matching->posted);
  multimap_clear(&matching->untaken);
  matching->wildcards = 0;
}
