/* Going through the arrangements of a few ids, in dictionary order. */
#ifndef RONDO_PROTOCOL_RING_ARRANGEMENT_H
#define RONDO_PROTOCOL_RING_ARRANGEMENT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

static inline void first_arrangement(uint64_t *ids, size_t count) {
  for (size_t i = 0; i < count; i++)
    ids[i] = i + 1;
}

static inline void swap_ids(uint64_t *a, uint64_t *b) {
  uint64_t kept = *a;
  *a = *b;
  *b = kept;
}

static inline void reverse_ids(uint64_t *ids, size_t count) {
  for (size_t i = 0; i < count / 2; i++)
    swap_ids(&ids[i], &ids[count - 1 - i]);
}

/* Moves on to the next choice for the first `chosen` of `count` ids. False after the last. */
static inline bool next_arrangement(uint64_t *ids, size_t count, size_t chosen) {
  reverse_ids(ids + chosen, count - chosen);
  size_t tail = count ? count - 1 : 0; /* where the falling run at the end begins */
  while (tail > 0 && ids[tail - 1] > ids[tail])
    tail--;
  if (tail == 0)
    return false;
  size_t larger = count - 1;
  while (ids[larger] < ids[tail - 1])
    larger--;
  swap_ids(&ids[tail - 1], &ids[larger]);
  reverse_ids(ids + tail, count - tail);
  return true;
}

/* True for one rotation of each ring. */
static inline bool starts_at_least_id(const uint64_t *ids, size_t nodes) {
  for (size_t i = 1; i < nodes; i++)
    if (ids[i] < ids[0])
      return false;
  return true;
}

/* The next ring that is not a rotation of an earlier one. */
static inline bool next_ring(uint64_t *ids, size_t count) {
  return next_arrangement(ids + 1, count - 1, count - 1);
}

/* The ids 1 to `count`, in the same order as `ids`. */
static inline void order_pattern(const uint64_t *ids, size_t count, uint64_t *pattern) {
  for (size_t i = 0; i < count; i++) {
    pattern[i] = 0;
    for (size_t j = 0; j < count; j++)
      pattern[i] += ids[j] <= ids[i];
  }
}

#endif
