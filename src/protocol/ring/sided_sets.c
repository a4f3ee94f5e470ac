/* A bidirectional algorithm as the sets L and R of what it can send to each side (Bodlaender 1985,
 * Theorem 2.3). A message of n ids involves at most n nodes, so the rings up to that size show all
 * that are no longer. They get the ids 1 to n + 1 in every way. The sets are comparison-based if
 * each pattern of k distinct ids then turns up with every choice of k ids. */
#include "base/util.h"
#include "protocol/ring/arrangement.h"
#include "protocol/ring/history.h"

#include <rondo/message_set.h>

#include <stdlib.h>
#include <string.h>

enum { SMALLEST_RING = 3, TEXT_SIZE = 5 * HISTORY_MOST_IDS + 1 };

/* In its text, the ids are ranked from 1. Two messages with the same side and text are of the same
 * type, and their ids are in the same order. */
struct sided_pattern {
  rondo_side to;
  char text[TEXT_SIZE];
  bool has_choice[1 << (HISTORY_MOST_IDS + 1)]; /* by a bit for each id, less 1 */
};

struct sets {
  struct pool *pool;
  size_t longest;
  VECTOR(struct sided_pattern) patterns; /* in the order of compare_patterns */
};

/* As in "3(l:1 r:2(r:5))". Returns its end. */
static char *write_history(char *end, const struct node_history *k, const uint64_t *ids) {
  if (!k->before) {
    *end = (char)('0' + ids[k->position]);
    return end + 1;
  }
  end = write_history(end, k->before, ids);
  if (k->before->before)
    end[-1] = ' ';
  else
    *end++ = '(';
  end = stpcpy(end, k->envelope->from == RONDO_LEFT ? "l:" : "r:");
  return stpcpy(write_history(end, k->heard, ids), ")");
}

static bool is_id(char letter) { return letter >= '1' && letter <= '9'; }

/* Turns the ids into ranks, and returns the choice that they were. */
static unsigned rank_ids(char *text) {
  unsigned choice = 0;
  for (const char *at = text; *at; at++)
    if (is_id(*at))
      choice |= 1U << (*at - '1');
  for (char *at = text; *at; at++)
    if (is_id(*at))
      *at = (char)('0' + __builtin_popcount(choice & ((2U << (*at - '1')) - 1)));
  return choice;
}

static int compare_patterns(const void *first, const void *second) {
  const struct sided_pattern *a = first, *b = second;
  if (a->to != b->to)
    return COMPARE(a->to, b->to);
  if (strlen(a->text) != strlen(b->text))
    return COMPARE(strlen(a->text), strlen(b->text));
  return strcmp(a->text, b->text);
}

static void add_message(struct sets *s, const struct node_history *k, const uint64_t *ids,
                        rondo_side to) {
  struct sided_pattern pattern = {.to = to};
  write_history(pattern.text, k, ids);
  unsigned choice = rank_ids(pattern.text);
  struct sided_pattern *known = s->patterns.count
                                    ? bsearch(&pattern, s->patterns.items, s->patterns.count,
                                              sizeof pattern, compare_patterns)
                                    : NULL;
  if (known) {
    known->has_choice[choice] = true;
    return;
  }
  pattern.has_choice[choice] = true;
  VECTOR_PUSH(s->pool, &s->patterns, pattern);
  if (s->patterns.items)
    qsort(s->patterns.items, s->patterns.count, sizeof pattern, compare_patterns);
}

static rondo_status add_ring(struct sets *s, const rondo_protocol *protocol, const uint64_t *ids,
                             size_t nodes) {
  SCOPED_POOL(pool);
  const struct node_history *k;
  TRY(history_find(&pool, protocol, ids, nodes, s->longest, &k));
  for (; k; k = k->next)
    for (rondo_side to = RONDO_LEFT; to <= RONDO_RIGHT; to++)
      if (history_is_sent(k, to))
        add_message(s, k, ids, to);
  return pool_status(s->pool);
}

static rondo_status add_rings(struct sets *s, const rondo_protocol *protocol, size_t nodes) {
  uint64_t ids[HISTORY_MOST_IDS + 1];
  first_arrangement(ids, s->longest + 1);
  do
    if (starts_at_least_id(ids, nodes))
      TRY(add_ring(s, protocol, ids, nodes));
  while (next_arrangement(ids, s->longest + 1, nodes));
  return RONDO_OK;
}

static bool has_every_choice(const struct sided_pattern *pattern, size_t id_count) {
  int distinct = 0;
  for (const char *at = pattern->text; *at; at++)
    if (is_id(*at))
      distinct = MAX(distinct, *at - '0');
  for (unsigned choice = 0; choice < 1U << id_count; choice++)
    if (__builtin_popcount(choice) == distinct && !pattern->has_choice[choice])
      return false;
  return true;
}

rondo_status rondo_sided_sets_of(const rondo_protocol *protocol, size_t length,
                                 rondo_sided_message_function *report, void *context) {
  NEED(report);
  rondo_protocol ours;
  TRY(protocol_read(&ours, protocol));
  if (ours.anonymous || ours.randomized || ours.knows_size)
    return FAIL(RONDO_INVALID,
                "this needs a deterministic algorithm for rings of unknown size, which %s is not",
                ours.name);
  if (length < SMALLEST_RING || length > HISTORY_MOST_IDS)
    return FAIL(length < SMALLEST_RING ? RONDO_INVALID : RONDO_TOO_LARGE,
                "the sets of a bidirectional algorithm go up to a length from %d to %d, not %zu",
                SMALLEST_RING, HISTORY_MOST_IDS, length);
  SCOPED_POOL(pool);
  struct sets s = {&pool, .longest = length};
  for (size_t nodes = MAX(SMALLEST_RING, ours.least_nodes); nodes <= length; nodes++)
    TRY(add_rings(&s, &ours, nodes));
  for (size_t i = 0; i < s.patterns.count; i++) {
    const struct sided_pattern *pattern = &s.patterns.items[i];
    report(pattern->to, pattern->text, has_every_choice(pattern, length + 1), context);
  }
  return RONDO_OK;
}
