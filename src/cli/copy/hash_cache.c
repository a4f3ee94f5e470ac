#include "hash_cache.h"

#include "cache.h"

#include <stdlib.h>
#include <string.h>

#define KIND "hashes"

static int by_version(const void *a, const void *b) {
  return memcmp(*(const void *const *)a, *(const void *const *)b, sizeof(struct file_version));
}

static size_t hashes_length(const struct file_version *file) {
  return block_count(file->bytes) * sizeof(struct hash);
}

void hash_cache_open(struct hash_cache *c, const char *top) {
  *c = (struct hash_cache){top, .loaded = cache_load(KIND, top)};
  size_t length = queue_length(&c->loaded);
  for (size_t at = 0; at + sizeof(struct file_version) <= length;) {
    const struct file_version *file = (const void *)(queue_front(&c->loaded) + at);
    at += sizeof *file + hashes_length(file);
    if (at <= length)
      LASTING_PUSH(&c->index, file);
  }
  if (c->index.count > 0)
    qsort(c->index.items, c->index.count, sizeof(void *), by_version);
}

const struct hash *hash_cache_find(const struct hash_cache *c, struct file_version file) {
  if (c->index.count == 0)
    return NULL;
  const void *key = &file;
  const void *const *found = bsearch(&key, c->index.items, c->index.count, sizeof key, by_version);
  return found ? (const void *)((const struct file_version *)*found + 1) : NULL;
}

void hash_cache_add(struct hash_cache *c, struct file_version file, const struct hash *hashes) {
  if (!file.id.disk || file.bytes == 0)
    return;
  queue_add(&c->added, &file, sizeof file);
  queue_add(&c->added, hashes, hashes_length(&file));
}

void hash_cache_save(const struct hash_cache *c) { cache_save(KIND, c->top, &c->added); }
