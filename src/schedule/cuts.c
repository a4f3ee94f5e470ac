#include "schedule/cuts.h"

#include "base/util.h"

#include <stdlib.h>
#include <string.h>

enum { DIGIT_BITS = 8, DIGITS = 1 << DIGIT_BITS, FEWEST_TO_SORT_BY_DIGITS = 64 };

void cuts_add(struct pool *pool, cuts *c, size_t start, size_t bytes) {
  bool repeats =
      c->count >= 2 && c->items[c->count - 2] == start && c->items[c->count - 1] == start + bytes;
  if (!repeats) {
    VECTOR_PUSH(pool, c, start);
    VECTOR_PUSH(pool, c, start + bytes);
  }
}

static int by_value(const void *a, const void *b) {
  return COMPARE(*(const size_t *)a, *(const size_t *)b);
}

/* A radix sort, by each digit in which the values differ, the lowest first. */
static rondo_status sort_by_digits(size_t *values, size_t count) {
  SCOPED_POOL(pool);
  size_t *from = values, *to = POOL_NEW(&pool, size_t, count), differing = 0;
  TRY(pool_status(&pool));
  for (size_t i = 0; i < count; i++)
    differing |= values[i] ^ values[0];
  for (int shift = 0; shift < 64; shift += DIGIT_BITS) {
    if ((differing >> shift) % DIGITS == 0)
      continue;
    size_t next[DIGITS + 1] = {0};
    for (size_t i = 0; i < count; i++)
      next[(from[i] >> shift) % DIGITS + 1]++;
    for (int digit = 1; digit < DIGITS; digit++)
      next[digit] += next[digit - 1];
    for (size_t i = 0; i < count; i++)
      to[next[(from[i] >> shift) % DIGITS]++] = from[i];
    size_t *sorted = to;
    to = from;
    from = sorted;
  }
  if (from != values)
    memcpy(values, from, count * sizeof *values);
  return RONDO_OK;
}

rondo_status cuts_sort(struct pool *pool, cuts *c) {
  VECTOR_PUSH(pool, c, 0);
  TRY(pool_status(pool));
  if (c->count >= FEWEST_TO_SORT_BY_DIGITS)
    TRY(sort_by_digits(c->items, c->count));
  else
    qsort(c->items, c->count, sizeof *c->items, by_value);
  size_t distinct = 1;
  for (size_t i = 1; i < c->count; i++)
    if (c->items[i] != c->items[distinct - 1])
      c->items[distinct++] = c->items[i];
  c->count = distinct;
  return RONDO_OK;
}

size_t cuts_atom_at(const cuts *c, size_t start) {
  size_t first = 0;
  for (size_t span = c->count; span > 1; span -= span / 2)
    first += c->items[first + span / 2] <= start ? span / 2 : 0;
  return first;
}

struct atom_span cuts_find(const cuts *c, size_t start, size_t bytes) {
  size_t first = cuts_atom_at(c, start), end = first;
  while (c->items[end] < start + bytes)
    end++;
  return (struct atom_span){first, end};
}
