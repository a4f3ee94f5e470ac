/* A depth-first search of a ring's states, which remembers the worst future of each.
 *
 * Deliveries to different nodes commute, so most orders need not be tried. Take an arc of nodes
 * whose left end has a message waiting from outside, and whose right end has too. Whatever the
 * other nodes do first, they can only add messages behind those two. So any run can be reordered
 * to begin with a delivery inside the arc, and still end in the same state with the same count:
 * these deliveries are a persistent set (Godefroid 1996). On a unidirectional ring, one node is
 * such an arc. Claims are never taken back, so the final states show every fault.
 *
 * States are told apart by 128-bit fingerprints. A cycle ends at the limit on messages. */
#include "study/ring/orders.h"

#include "base/util.h"
#include "study/ring/ring.h"

#include <string.h>

enum { MOST_STATES = 1 << 23, MOST_LINKS = 2 * ORDERS_MOST_NODES };

/* A set of links, a bit each. */
typedef uint64_t link_set;

struct known_state {
  uint64_t print[2]; /* both 0 in an empty slot */
  uint32_t future;   /* the most messages that can follow */
  uint8_t link;      /* the delivery that leads to them */
};

/* A state on the way down to the current one. */
struct search_level {
  struct known_state best;
  size_t snapshot; /* where it starts in `words` */
  link_set untried;
  uint8_t tried; /* the link that is being followed */
  struct ring_counts counts;
};

struct explorer {
  struct pool pool, table_pool;
  struct ring ring;
  bool reduce;
  struct envelope_queue links[MOST_LINKS];
  VECTOR(uint64_t) words; /* the snapshots of the levels */
  VECTOR(struct search_level) levels;
  struct known_state *table;
  size_t slots, states;
};

static void explorer_close(struct explorer *e) {
  ring_close(&e->ring);
  pool_free(&e->table_pool);
  pool_free(&e->pool);
}

static void save_words(struct explorer *e, const void *bytes, size_t size) {
  for (size_t at = 0; at < size; at += sizeof(uint64_t)) {
    uint64_t word;
    memcpy(&word, (const char *)bytes + at, sizeof word);
    VECTOR_PUSH(&e->pool, &e->words, word);
  }
}

/* Each message is a header that is never 0, and its words. A 0 ends the list. */
static void save_messages(struct explorer *e, const struct envelope *envelope) {
  for (; envelope; envelope = envelope->next) {
    VECTOR_PUSH(&e->pool, &e->words,
                (uint64_t)envelope->length << 16 | envelope->kind << 8 | envelope->from << 1 | 1);
    save_words(e, envelope->words, envelope->length * sizeof(uint64_t));
  }
  VECTOR_PUSH(&e->pool, &e->words, 0);
}

/* Clocks are left out: they do not affect what happens. */
static void save(struct explorer *e) {
  save_words(e, &e->ring.checker, sizeof e->ring.checker);
  for (size_t position = 0; position < e->ring.nodes; position++) {
    struct ring_node_memory *memory = ring_memory(&e->ring, position);
    struct envelope *held = memory->held;
    memory->held = NULL;
    memory->clock = 0;
    save_words(e, memory, e->ring.stride);
    memory->held = held;
    save_messages(e, held);
    save_messages(e, e->links[link_into(position, RONDO_LEFT)].first);
    save_messages(e, e->links[link_into(position, RONDO_RIGHT)].first);
  }
}

static struct envelope_queue restore_messages(struct explorer *e, const uint64_t **words,
                                              size_t position, struct envelope *old) {
  struct envelope_store *store = &e->ring.host.store;
  for (struct envelope *next; old; old = next) {
    next = old->next;
    envelope_recycle(store, old);
  }
  struct envelope_queue queue = {0};
  for (uint64_t header; (header = *(*words)++); *words += header >> 16) {
    rondo_message message = {header >> 1 & 1, header >> 8 & 0xff, header >> 16, *words};
    struct envelope *envelope = envelope_make(store, &message);
    if (envelope) {
      envelope->to = position;
      envelope->time = 0;
      QUEUE_PUSH(&queue, envelope);
    }
  }
  return queue;
}

static void restore(struct explorer *e, const struct search_level *level) {
  const uint64_t *words = e->words.items + level->snapshot;
  e->ring.counts = level->counts;
  memcpy(&e->ring.checker, words, sizeof e->ring.checker);
  words += sizeof e->ring.checker / sizeof(uint64_t);
  for (size_t position = 0; position < e->ring.nodes; position++) {
    struct ring_node_memory *memory = ring_memory(&e->ring, position);
    struct envelope *held = memory->held;
    memcpy(memory, words, e->ring.stride);
    words += e->ring.stride / sizeof(uint64_t);
    memory->held = restore_messages(e, &words, position, held).first;
    for (size_t link = link_into(position, 0); link < link_into(position + 1, 0); link++)
      e->links[link] = restore_messages(e, &words, position, e->links[link].first);
  }
}

static struct known_state *slot_for(const struct explorer *e, const uint64_t print[2]) {
  for (size_t at = print[0];; at++) {
    struct known_state *slot = &e->table[at & (e->slots - 1)];
    if (!slot->print[1] || (slot->print[0] == print[0] && slot->print[1] == print[1]))
      return slot;
  }
}

static rondo_status grow_table(struct explorer *e) {
  if (e->states >= MOST_STATES)
    return FAIL(RONDO_TOO_LARGE, "the search is past the limit of %d states on one ring",
                MOST_STATES);
  struct pool old_pool = pool_take(&e->table_pool);
  const struct known_state *old = e->table;
  size_t old_slots = e->slots;
  e->slots = MAX(2 * old_slots, 256);
  e->table = POOL_NEW(&e->table_pool, struct known_state, e->slots);
  for (size_t i = 0; e->table && i < old_slots; i++)
    if (old[i].print[1])
      *slot_for(e, old[i].print) = old[i];
  pool_free(&old_pool);
  return pool_status(&e->table_pool);
}

static link_set busy_links(const struct explorer *e) {
  link_set busy = 0;
  for (size_t link = 0; link < 2 * e->ring.nodes; link++)
    busy |= (link_set)(e->links[link].first != NULL) << link;
  return busy;
}

/* The smallest persistent set. Attrition is stopped from outside, which the argument does not
 * allow for. */
static link_set links_to_try(const struct explorer *e) {
  const struct ring *ring = &e->ring;
  link_set busy = busy_links(e), best = busy;
  if (!e->reduce || (ring->setup->goals & RONDO_GOAL_ATTRITION))
    return busy;
  if (!ring->node.protocol->bidirectional)
    return busy & -busy;
  for (size_t left = 0; left < ring->nodes; left++) {
    link_set arc = 0;
    for (size_t i = 0; i < ring->nodes && (busy >> link_into(left, RONDO_LEFT) & 1); i++) {
      size_t right = (left + i) % ring->nodes;
      arc |= busy & (link_set)3 << link_into(right, RONDO_LEFT);
      if (busy >> link_into(right, RONDO_RIGHT) & 1) {
        best = __builtin_popcountll(arc) < __builtin_popcountll(best) ? arc : best;
        break;
      }
    }
  }
  return best;
}

static void take_sent(struct explorer *e) {
  for (struct envelope *envelope; (envelope = QUEUE_POP(&e->ring.sent));)
    QUEUE_PUSH(&e->links[link_of(envelope)], envelope);
}

static void follow(struct explorer *e, size_t link) {
  struct envelope *envelope = QUEUE_POP(&e->links[link]);
  if (envelope) /* it is missing only if memory ran out */
    ring_deliver(&e->ring, envelope);
  take_sent(e);
}

/* A level for the current state, whose snapshot is added to `words`. */
static struct search_level make_level(struct explorer *e) {
  struct search_level level = {.snapshot = e->words.count, .counts = e->ring.counts};
  save(e);
  uint64_t *print = level.best.print;
  for (size_t i = level.snapshot; i < e->words.count; i++) {
    print[0] = random_next(&(struct random){print[0] ^ e->words.items[i]});
    print[1] = random_next(&(struct random){print[1] + ~e->words.items[i]});
  }
  print[1] |= 1;
  return level;
}

/* Tells the deepest level that the link it tried leads to a run of `total` messages. */
static void credit(struct explorer *e, uint64_t total, struct orders_result *result) {
  result->messages = MAX(result->messages, total);
  if (e->levels.count == 0)
    return;
  struct search_level *level = &e->levels.items[e->levels.count - 1];
  if (total - level->counts.messages >= level->best.future) {
    level->best.future = total - level->counts.messages;
    level->best.link = level->tried;
  }
}

static bool is_final(const struct explorer *e) {
  return ring_must_stop(&e->ring) || !busy_links(e);
}

/* Judges the current state, or recalls it, or makes it the deepest level. */
static rondo_status visit(struct explorer *e, struct orders_result *result) {
  if (is_final(e)) {
    rondo_outcome outcome;
    TRY(ring_judge(&e->ring, &outcome));
    result->faulty = outcome.verdict != RONDO_SOLVED;
    credit(e, outcome.messages, result);
    return RONDO_OK;
  }
  struct search_level level = make_level(e);
  const struct known_state *known = slot_for(e, level.best.print);
  if (known->print[1]) {
    e->words.count = level.snapshot;
    credit(e, level.counts.messages + known->future, result);
  } else {
    level.untried = links_to_try(e);
    VECTOR_PUSH(&e->pool, &e->levels, level);
  }
  return pool_status(&e->pool);
}

static rondo_status retire_level(struct explorer *e, struct orders_result *result) {
  struct search_level level = e->levels.items[--e->levels.count];
  if (2 * ++e->states > e->slots)
    TRY(grow_table(e));
  *slot_for(e, level.best.print) = level.best;
  e->words.count = level.snapshot;
  credit(e, level.counts.messages + level.best.future, result);
  return RONDO_OK;
}

static rondo_status search(struct explorer *e, struct orders_result *result) {
  TRY(visit(e, result));
  while (e->levels.count && !result->faulty) {
    struct search_level *level = &e->levels.items[e->levels.count - 1];
    if (!level->untried) {
      TRY(retire_level(e, result));
      continue;
    }
    level->tried = __builtin_ctzll(level->untried);
    level->untried &= level->untried - 1;
    restore(e, level);
    follow(e, level->tried);
    TRY(visit(e, result));
  }
  return RONDO_OK;
}

/* Rebuilds the levels along the dearest way from the first state. */
static rondo_status retrace(struct explorer *e, const struct search_level *first) {
  for (restore(e, first); !is_final(e);) {
    struct search_level level = make_level(e);
    TRY(pool_status(&e->pool));
    const struct known_state *known = slot_for(e, level.best.print);
    if (!known->print[1])
      return FAIL(RONDO_INVALID, "%s depends on something besides its state and its messages",
                  e->ring.node.protocol->name);
    e->words.count = level.snapshot;
    level.tried = known->link;
    VECTOR_PUSH(&e->pool, &e->levels, level);
    follow(e, level.tried);
  }
  TRY(ring_node_status(&e->ring.node));
  return pool_status(&e->pool);
}

rondo_status orders_explore(struct pool *pool, const struct setup *setup, bool reduce,
                            struct orders_result *result) {
  __attribute__((cleanup(explorer_close))) struct explorer e = {.reduce = reduce};
  *result = (struct orders_result){0};
  TRY(ring_open(&e.ring, setup));
  TRY(grow_table(&e));
  TRY(ring_start(&e.ring));
  take_sent(&e);
  struct search_level first = make_level(&e);
  TRY(search(&e, result));
  if (!result->faulty)
    TRY(retrace(&e, &first));
  result->states = e.states + (result->faulty ? e.levels.count : 0);

  char *end = result->order = POOL_NEW(pool, char, e.levels.count *strlen("31r,") + 1);
  TRY(pool_status(pool));
  for (size_t i = 0; i < e.levels.count; i++) {
    unsigned link = e.levels.items[i].tried;
    end += sprintf(end, "%s%u%c", i ? "," : "", link / 2, link % 2 == RONDO_LEFT ? 'l' : 'r');
  }
  return RONDO_OK;
}
