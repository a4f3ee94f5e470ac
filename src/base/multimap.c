#include "base/multimap.h"

#include <assert.h>
#include <stdlib.h>

static size_t bucket_count(const struct multimap *map) {
  return (size_t)1 << (MULTIMAP_FIRST_BITS + map->doublings);
}

static struct multimap_entry **bucket_at(const struct multimap *map, size_t index) {
  return (map->buckets ? map->buckets : (struct multimap_entry **)map->first_buckets) + index;
}

/* Multiplying by 2^64 over the golden ratio spreads keys that count up in any of their bits. */
static struct multimap_entry **bucket_of(const struct multimap *map, uint64_t key) {
  return bucket_at(map, key * 0x9e3779b97f4a7c15 >> (64 - MULTIMAP_FIRST_BITS - map->doublings));
}

static void append(struct multimap_entry *entry, void *map) {
  struct multimap_entry **bucket = bucket_of(map, entry->key);
  if (!*bucket)
    *bucket = entry->previous = entry;
  entry->next = *bucket;
  entry->previous = entry->next->previous;
  entry->previous->next = entry->next->previous = entry;
}

static void grow(struct multimap *map) {
  struct multimap larger = {map->count, map->doublings + 1,
                            .buckets = calloc(2 * bucket_count(map), sizeof(void *))};
  if (!larger.buckets)
    return;
  multimap_visit(map, append, &larger);
  free(map->buckets);
  *map = larger;
}

void multimap_add(struct multimap *map, struct multimap_entry *entry, uint64_t key) {
  if (map->count > 2 * bucket_count(map))
    grow(map);
  entry->key = key;
  append(entry, map);
  map->count++;
}

void multimap_remove(struct multimap *map, struct multimap_entry *entry) {
  struct multimap_entry **bucket = bucket_of(map, entry->key);
  assert(*bucket && entry->next->previous == entry);
  entry->previous->next = entry->next;
  entry->next->previous = entry->previous;
  if (*bucket == entry)
    *bucket = entry->next == entry ? NULL : entry->next;
  map->count--;
}

struct multimap_entry *multimap_first(const struct multimap *map, uint64_t key) {
  struct multimap_entry *head = *bucket_of(map, key), *entry = head;
  while (entry && entry->key != key)
    entry = entry->next == head ? NULL : entry->next;
  return entry;
}

/* A bucket is visited in its order, on which `grow` relies. */
void multimap_visit(struct multimap *map, multimap_visitor *visit, void *context) {
  for (size_t index = 0; index < bucket_count(map); index++) {
    struct multimap_entry *entry = *bucket_at(map, index), *last = entry ? entry->previous : NULL;
    while (entry) {
      struct multimap_entry *next = entry == last ? NULL : entry->next;
      visit(entry, context);
      entry = next;
    }
  }
}

void multimap_clear(struct multimap *map) {
  free(map->buckets);
  *map = (struct multimap){0};
}
