#include "study/ring/shapes.h"

#include "base/ascii.h"
#include "base/util.h"
#include "protocol/elections/elections.h"
#include "protocol/elections/probes_worst.h"
#include "protocol/ring/arrangement.h"

#include <rondo/election.h>

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

typedef VECTOR(uint64_t) id_vector;

rondo_status ring_check_size(size_t nodes) {
  if (nodes == 0)
    return FAIL(RONDO_INVALID, "a ring needs at least one node");
  if (nodes > RONDO_MOST_RING_NODES)
    return FAIL(RONDO_TOO_LARGE, "the ring is past the limit of %d nodes", RONDO_MOST_RING_NODES);
  return RONDO_OK;
}

static void shuffle(uint64_t *ids, size_t nodes, struct random *random) {
  for (size_t i = nodes - 1; i > 0; i--)
    swap_ids(&ids[i], &ids[random_below(random, i + 1)]);
}

/* Every stretch has many others in the same order, so comparisons break the symmetry slowly. */
static void bit_reversed(uint64_t *ids, size_t nodes) {
  int bits = log2_up(nodes);
  for (uint64_t position = 0, count = 0; count < nodes; position++) {
    uint64_t value = 0;
    for (int bit = 0; bit < bits; bit++)
      value = value << 1 | (position >> bit & 1);
    if (value < nodes)
      ids[count++] = value + 1;
  }
}

/* The worst ring for Peterson's 1.44 algorithm, built from its last round back to its first. Each
 * step adds only the losers without which a value would not survive that round: one before it in
 * an odd round, and one after it in an even round. Any nodes left over lose in the first round. */
static void fibonacci_ring(uint64_t *ids, uint64_t *survivors, size_t nodes) {
  unsigned rounds = fibonacci_index(nodes) - 1;
  size_t count = 1, left_over = nodes - fibonacci(rounds + 1);
  uint64_t next = nodes;
  ids[0] = next--;
  for (unsigned round = rounds - 1; round >= 1; round--) {
    size_t later = count;
    memcpy(survivors, ids, later * sizeof *ids);
    count = 0;
    for (size_t i = 0; i < later; i++) {
      uint64_t value = survivors[i], after = survivors[(i + 1) % later];
      ids[count++] = value;
      if (round % 2 ? value >= after : value <= after) {
        ids[count++] = next--;
        for (; round == 1 && left_over; left_over--)
          ids[count++] = next--;
      }
    }
  }
}

/* Reads "3,1,2" or the like, and moves past it. */
static rondo_status read_numbers(struct pool *pool, const char **text, char separator,
                                 id_vector *numbers) {
  for (char *end; isdigit((unsigned char)**text); *text = end + 1) {
    uint64_t number = strtoull(*text, &end, 10);
    VECTOR_PUSH(pool, numbers, MIN(number, RONDO_MOST_RING_NODES + 1));
    if (ascii_lower(*end) != separator || !isdigit((unsigned char)end[1])) {
      *text = end;
      break;
    }
  }
  return pool_status(pool);
}

static rondo_status allocate(struct pool *pool, size_t count, size_t *nodes, uint64_t **ids) {
  TRY(ring_check_size(count));
  if (*nodes && *nodes != count)
    return FAIL(RONDO_INVALID, "this ring has %zu nodes, not %zu", count, *nodes);
  *nodes = count;
  *ids = POOL_NEW(pool, uint64_t, count);
  return pool_status(pool);
}

/* The rings r(k, l) of Bodlaender's Theorem 4.3, with the pieces falling as in his example. */
static rondo_status pieces(struct pool *pool, const char *text, size_t *nodes, uint64_t **ids) {
  id_vector sizes = {0};
  TRY(read_numbers(pool, &text, 'x', &sizes));
  if (sizes.count != 2 || *text)
    return FAIL(RONDO_INVALID, "write k pieces of l nodes as in pieces:3x5");
  uint64_t k = sizes.items[0], l = sizes.items[1];
  TRY(allocate(pool, k * l, nodes, ids));
  for (uint64_t piece = 0; piece < k; piece++)
    for (uint64_t i = 0; i < l; i++)
      (*ids)[piece * l + i] = (2 * l - i - 2) % l * k + k - piece;
  return RONDO_OK;
}

static rondo_status read_permutation(struct pool *pool, const char **text, id_vector *factor) {
  TRY(read_numbers(pool, text, ',', factor));
  bool *seen = POOL_NEW(pool, bool, factor->count + 1);
  TRY(pool_status(pool));
  bool valid = factor->count > 0 && (**text == '/' || **text == '\0');
  for (size_t i = 0; valid && i < factor->count; i++) {
    uint64_t id = factor->items[i];
    valid = id >= 1 && id <= factor->count && !seen[id];
    seen[valid ? id : 0] = true;
  }
  if (!valid)
    return FAIL(RONDO_INVALID, "each factor must arrange the numbers from 1 up, as in "
                               "composed:3,1,2/2,1");
  return RONDO_OK;
}

/* The composition of his Lemma 5.3: a copy of the ring so far for each entry of the next factor,
 * which orders the copies of one id. */
static rondo_status composed(struct pool *pool, const char *text, size_t *nodes, uint64_t **ids) {
  const uint64_t *piece = (const uint64_t[]){1};
  size_t k = 1;
  do {
    id_vector factor = {0};
    TRY(read_permutation(pool, &text, &factor));
    size_t n = factor.count, unstated = 0;
    TRY(allocate(pool, k * n, *text ? &unstated : nodes, ids));
    for (size_t copy = 0; copy < n; copy++)
      for (size_t i = 0; i < k; i++)
        (*ids)[copy * k + i] = n * (piece[i] - 1) + factor.items[copy];
    piece = *ids;
    k *= n;
  } while (*text++);
  return RONDO_OK;
}

bool ring_shape_is_random(const char *shape) { return !shape || same_word(shape, "random"); }

rondo_status ring_shape_build(struct pool *pool, const char *shape, struct random *random,
                              size_t *nodes, uint64_t **ids) {
  if (shape && same_start(shape, "pieces:", strlen("pieces:")))
    return pieces(pool, strchr(shape, ':') + 1, nodes, ids);
  if (shape && same_start(shape, "composed:", strlen("composed:")))
    return composed(pool, strchr(shape, ':') + 1, nodes, ids);
  TRY(allocate(pool, *nodes, nodes, ids));
  first_arrangement(*ids, *nodes);
  if (!shape || ring_shape_is_random(shape)) {
    shuffle(*ids, *nodes, random);
  } else if (same_word(shape, "descending")) {
    reverse_ids(*ids, *nodes);
  } else if (same_word(shape, "bit-reversed")) {
    bit_reversed(*ids, *nodes);
  } else if (same_word(shape, "fibonacci")) {
    SCOPED_POOL(scratch);
    uint64_t *survivors = POOL_NEW(&scratch, uint64_t, *nodes);
    TRY(pool_status(&scratch));
    fibonacci_ring(*ids, survivors, *nodes);
  } else if (same_word(shape, "alternating")) {
    if (*nodes > PROBES_MOST_EXACT_NODES)
      return FAIL(RONDO_TOO_LARGE, "this ring is limited to %d nodes", PROBES_MOST_EXACT_NODES);
    probes_worst_ring(*ids, *nodes);
  } else if (!same_word(shape, "ascending") && !same_word(shape, "sorted")) {
    return FAIL(RONDO_INVALID,
                "unknown ring '%s'; try random, ascending, descending, bit-reversed, fibonacci, "
                "alternating, pieces:3x5 or composed:3,1,2/2,1",
                shape);
  }
  return RONDO_OK;
}
