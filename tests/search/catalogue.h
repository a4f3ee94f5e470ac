/* Gives each distinct fingerprint a small number. */
#ifndef RONDO_TESTS_SEARCH_CATALOGUE_H
#define RONDO_TESTS_SEARCH_CATALOGUE_H

#include <err.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>

struct catalogue {
  uint64_t *keys; /* 0 where free */
  uint32_t *numbers;
  size_t count, capacity;
};

static inline void *enlarged(void *items, size_t count, size_t item_size) {
  void *larger = realloc(items, count * item_size);
  if (!larger)
    errx(2, "out of memory");
  return larger;
}

static inline size_t catalogue_slot(const struct catalogue *c, uint64_t key) {
  size_t slot = key % c->capacity;
  while (c->keys[slot] && c->keys[slot] != key)
    slot = (slot + 1) % c->capacity;
  return slot;
}

static inline void catalogue_grow(struct catalogue *c) {
  struct catalogue old = *c;
  c->capacity = old.capacity ? 2 * old.capacity : 1024;
  c->keys = calloc(c->capacity, sizeof *c->keys);
  c->numbers = calloc(c->capacity, sizeof *c->numbers);
  if (!c->keys || !c->numbers)
    errx(2, "out of memory");
  for (size_t i = 0; i < old.capacity; i++)
    if (old.keys[i]) {
      size_t slot = catalogue_slot(c, old.keys[i]);
      c->keys[slot] = old.keys[i];
      c->numbers[slot] = old.numbers[i];
    }
  free(old.keys);
  free(old.numbers);
}

/* Numbers count from 1. Returns whether the key is new. */
static inline bool catalogue_add(struct catalogue *c, uint64_t key, uint32_t *number) {
  if (3 * c->count >= 2 * c->capacity)
    catalogue_grow(c);
  key |= key == 0;
  size_t slot = catalogue_slot(c, key);
  bool is_new = !c->keys[slot];
  if (is_new) {
    c->keys[slot] = key;
    c->numbers[slot] = (uint32_t)++c->count;
  }
  *number = c->numbers[slot];
  return is_new;
}

/* Makes room at `number` in an array that grows with a catalogue. */
#define MAKE_ROOM(array, number)                                        \
  do {                                                                  \
    if (((number) & ((number)-1)) == 0)                                 \
      (array) = enlarged(array, 2 * (size_t)(number), sizeof *(array)); \
  } while (0)

#endif
