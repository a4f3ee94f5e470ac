/* The order of delivery.
 *
 * Under unit delays it is the order of sending. Every other schedule gives the first message on
 * each link a key, and delivers the one with the least, so links always keep their order. */
#include "base/ascii.h"
#include "base/heap.h"
#include "base/util.h"
#include "study/ring/ring.h"
#include "study/ring/segments.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

struct scheduler;
typedef double key_function(struct scheduler *scheduler, const struct envelope *envelope);

struct scheduler {
  struct ring *ring;
  struct pool *pool;
  key_function *key;
  struct envelope_queue *links;
  heap waiting;           /* the links that have messages */
  double keys_given, now; /* `now` is the last key to be served */
  struct random random;
  uint8_t *block; /* by the position to a cable's right: how late it opens */
};

static double oldest(struct scheduler *scheduler, const struct envelope *envelope) {
  (void)envelope;
  return scheduler->keys_given;
}

static double newest(struct scheduler *scheduler, const struct envelope *envelope) {
  return -oldest(scheduler, envelope);
}

static double random_delay(struct scheduler *scheduler, const struct envelope *envelope) {
  (void)envelope;
  return scheduler->now + random_unit(&scheduler->random);
}

/* Small ids get as far as they can before a larger one spoils their way. */
static double smallest(struct scheduler *scheduler, const struct envelope *envelope) {
  (void)scheduler;
  return envelope->length ? (double)envelope->words[0] : 0;
}

static double by_block(struct scheduler *scheduler, const struct envelope *envelope) {
  size_t right = envelope->from == RONDO_LEFT
                     ? envelope->to
                     : ring_neighbour(scheduler->ring->nodes, envelope->to, RONDO_RIGHT);
  return scheduler->block[right] * 0x1p40 + oldest(scheduler, envelope);
}

/* A segment's two halves are parted by a block of the next level, and from the rest by one of its
 * own. Blocks open from the last level to the first, each level when the ring has gone quiet. */
static void place_blocks(struct scheduler *scheduler, size_t first, int level) {
  size_t nodes = scheduler->ring->nodes, half = segment_length(nodes, level + 1);
  int lateness = segment_levels(nodes) + 1 - level;
  scheduler->block[first] = MAX(scheduler->block[first], lateness);
  if (lateness == 1)
    return;
  scheduler->block[first + 2 * half] = lateness;
  place_blocks(scheduler, first, level + 1);
  place_blocks(scheduler, first + half, level + 1);
}

static void line_up(struct scheduler *scheduler, size_t link) {
  heap_push(scheduler->pool, &scheduler->waiting,
            scheduler->key(scheduler, scheduler->links[link].first), link);
  scheduler->keys_given++;
}

static void take_sent(struct scheduler *scheduler) {
  for (struct envelope *envelope; (envelope = QUEUE_POP(&scheduler->ring->sent));) {
    struct envelope_queue *link = &scheduler->links[link_of(envelope)];
    QUEUE_PUSH(link, envelope);
    if (link->first == envelope)
      line_up(scheduler, link_of(envelope));
  }
}

static rondo_status deliver_by_key(struct ring *ring, key_function *key) {
  SCOPED_POOL(pool);
  struct scheduler s = {ring,
                        &pool,
                        key,
                        POOL_NEW(&pool, struct envelope_queue, 2 * ring->nodes),
                        .random = {seed_for(ring->host.given.seed, SEED_SCHEDULE)},
                        .block = POOL_NEW(&pool, uint8_t, ring->nodes)};
  TRY(pool_status(&pool));
  if (key == by_block)
    place_blocks(&s, 0, 0);
  for (take_sent(&s); s.waiting.count > 0 && !ring_must_stop(ring); take_sent(&s)) {
    struct heap_entry turn = heap_pop(&s.waiting);
    s.now = turn.key;
    struct envelope *envelope = QUEUE_POP(&s.links[turn.item]);
    if (s.links[turn.item].first)
      line_up(&s, turn.item);
    ring_deliver(ring, envelope);
  }
  return pool_status(&pool);
}

static void deliver_as_sent(struct ring *ring) {
  for (struct envelope *envelope; !ring_must_stop(ring) && (envelope = QUEUE_POP(&ring->sent));) {
    __builtin_prefetch(ring->sent.first);
    ring_deliver(ring, envelope);
  }
}

/* Removes the oldest message on a link from those that were sent. */
static struct envelope *take_from_link(struct envelope_queue *sent, size_t link) {
  struct envelope *before = NULL, *envelope = sent->first;
  for (; envelope && link_of(envelope) != link; envelope = envelope->next)
    before = envelope;
  if (envelope) {
    if (before)
      before->next = envelope->next;
    else
      sent->first = envelope->next;
    if (sent->last == envelope)
      sent->last = before;
  }
  return envelope;
}

static rondo_status deliver_in_order(struct ring *ring, const char *order) {
  for (size_t step = 1; *order && !ring_must_stop(ring); step++) {
    char *end;
    uint64_t position = strtoull(order, &end, 10);
    char side = ascii_lower(*end);
    if (!isdigit((unsigned char)*order) || (side != 'l' && side != 'r') ||
        (end[1] && end[1] != ',') || position >= ring->nodes)
      return FAIL(RONDO_INVALID,
                  "delivery %zu of the order must be a position below %zu and l or r, as in 2l",
                  step, ring->nodes);
    struct envelope *envelope =
        take_from_link(&ring->sent, link_into(position, side == 'l' ? RONDO_LEFT : RONDO_RIGHT));
    if (!envelope)
      return FAIL(RONDO_INVALID,
                  "delivery %zu of the order is %" PRIu64 "%c, but that link is empty", step,
                  position, side);
    ring_deliver(ring, envelope);
    order = end + (end[1] ? 2 : 1);
  }
  return RONDO_OK;
}

static rondo_status deliver_all(struct ring *ring) {
  static const struct {
    const char *name;
    key_function *key;
  } schedules[] = {
      {"random", random_delay}, {"newest", newest}, {"smallest", smallest}, {"blocks", by_block}};
  const char *name = ring->setup->election.schedule, *order = ring->setup->election.order;
  if (name && order)
    return FAIL(RONDO_INVALID, "give a schedule or an order, not both");
  if (order)
    TRY(deliver_in_order(ring, order));
  if (!name || same_word(name, "unit")) {
    deliver_as_sent(ring);
    return RONDO_OK;
  }
  for (size_t i = 0; i < COUNT_OF(schedules); i++)
    if (same_word(name, schedules[i].name))
      return deliver_by_key(ring, schedules[i].key);
  return FAIL(RONDO_INVALID, "unknown schedule '%s'; try unit, random, newest, smallest or blocks",
              name);
}

/* On a unidirectional ring a node has one source of messages, so what it sends and what its clock
 * reads do not depend on the schedule. Going round and round, with all of a node's messages at a
 * time, then gives the same outcome as unit delays, and reads memory in order. */
static void sweep(struct ring *ring) {
  for (size_t step = 0; (step < ring->nodes || ring->sent.first) && !ring_must_stop(ring); step++) {
    struct envelope_queue arrived = ring->sent;
    ring->sent = (struct envelope_queue){0};
    if (step < ring->nodes)
      ring_start_node(ring, step);
    for (struct envelope *envelope; (envelope = QUEUE_POP(&arrived));)
      ring_deliver(ring, envelope);
  }
}

rondo_status ring_run(struct ring *ring, rondo_outcome *outcome) {
  bool order_shows = ring->watch || (ring->setup->goals & RONDO_GOAL_ATTRITION);
  if (ring->setup->is_lock_step && !ring->node.protocol->bidirectional && !order_shows) {
    sweep(ring);
  } else {
    TRY(ring_start(ring));
    TRY(deliver_all(ring));
  }
  return ring_judge(ring, outcome);
}
