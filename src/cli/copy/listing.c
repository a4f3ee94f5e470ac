#include "listing.h"

#include "cache.h"
#include "cli/text.h"

#include <stdlib.h>
#include <string.h>

#define KIND "listing"

enum { MEAN_RECORDS = 64, MOST_RECORDS = 2 * MEAN_RECORDS }; /* in a chunk */

/* ---- Records: the start of an entry, its path, and its target ---- */

enum { FIXED_BYTES = offsetof(struct entry, parent) };

static const char *after(const char *text) { return text + strlen(text) + 1; }
static const char *next_record(const char *record) { return after(after(record + FIXED_BYTES)); }

static struct byte_queue write_listing(const struct manifest *m) {
  struct byte_queue listing = {0};
  for (size_t i = 0; i < manifest_count(m); i++) {
    const struct entry *e = manifest_entry(m, i);
    queue_add(&listing, e, FIXED_BYTES);
    queue_add(&listing, entry_path(m, e), strlen(entry_path(m, e)) + 1);
    queue_add(&listing, entry_target(m, e), strlen(entry_target(m, e)) + 1);
  }
  return listing;
}

static void read_record(struct manifest *m, const char *record) {
  struct entry e = {0};
  memcpy(&e, record, FIXED_BYTES);
  manifest_add(m, e, record + FIXED_BYTES, after(record + FIXED_BYTES));
}

/* ---- Chunks ---- */

struct chunk {
  struct hash hash; /* first, so that a hash is a key to search by */
  const char *start, *end;
};

struct chunks {
  struct chunk *items;
  size_t count, capacity;
};

static bool ends_chunk(const char *record) {
  const char *path = record + FIXED_BYTES;
  return hash_bytes(path, strlen(path)).low % MEAN_RECORDS == 0;
}

/* Any of a listing's chunks, joined in order, are cut into the same chunks again. */
static void cut(const struct byte_queue *listing, struct chunks *chunks) {
  const char *at = queue_front(listing), *end = at + queue_length(listing);
  while (at < end) {
    const char *start = at;
    bool is_whole = false;
    for (int records = 1; !is_whole && at < end; records++, at = next_record(at))
      is_whole = records == MOST_RECORDS || ends_chunk(at);
    LASTING_PUSH(chunks, (struct chunk){hash_bytes(start, at - start), start, at});
  }
}

static int by_hash(const void *a, const void *b) { return memcmp(a, b, sizeof(struct hash)); }

static void learn(struct chunks *known, const struct byte_queue *listing) {
  cut(listing, known);
  if (known->count > 0)
    qsort(known->items, known->count, sizeof *known->items, by_hash);
}

static const struct chunk *find(const struct chunks *known, const struct hash *hash) {
  return known->count ? bsearch(hash, known->items, known->count, sizeof *known->items, by_hash)
                      : NULL;
}

/* ---- The two sides ---- */

static problem send_listing(const struct exchange *x, const struct manifest *m) {
  struct byte_queue listing = write_listing(m), hashes = {0}, sent = {0};
  struct chunks chunks = {0};
  cut(&listing, &chunks);
  for (size_t i = 0; i < chunks.count; i++)
    queue_add(&hashes, &chunks.items[i].hash, sizeof(struct hash));
  struct bitmap lacked = bitmap_new(chunks.count);
  problem why = exchange_share(x, &hashes);
  why = why ? why : exchange_unite(x, lacked);
  for (size_t i = 0; i < chunks.count; i++)
    if (bitmap_has(lacked, i))
      queue_add(&sent, chunks.items[i].start, chunks.items[i].end - chunks.items[i].start);
  why = why ? why : exchange_share(x, &sent);
  queue_free(&listing);
  queue_free(&hashes);
  queue_free(&sent);
  return why;
}

static problem assemble(struct manifest *m, const struct chunks *known, const struct hash *hashes,
                        size_t count) {
  for (size_t i = 0; i < count; i++) {
    const struct chunk *chunk = find(known, &hashes[i]);
    if (!chunk)
      return "the list of files was damaged on the way here";
    for (const char *record = chunk->start; record < chunk->end; record = next_record(record))
      read_record(m, record);
  }
  return NULL;
}

static problem receive_listing(const struct exchange *x, struct manifest *m,
                               const char *destination) {
  struct byte_queue last = cache_load(KIND, destination), stated = {0}, sent = {0};
  struct chunks known = {0};
  learn(&known, &last);
  problem why = exchange_share(x, &stated);
  const struct hash *hashes = (const void *)queue_front(&stated);
  struct bitmap lacked = bitmap_new(queue_length(&stated) / sizeof *hashes);
  for (size_t i = 0; i < lacked.count; i++)
    if (!find(&known, &hashes[i]))
      bitmap_add(lacked, i);
  why = why ? why : exchange_unite(x, lacked);
  why = why ? why : exchange_share(x, &sent);
  if (!why) {
    learn(&known, &sent);
    why = assemble(m, &known, hashes, lacked.count);
  }
  queue_free(&last);
  queue_free(&stated);
  queue_free(&sent);
  return why;
}

problem listing_share(const struct exchange *x, struct manifest *m, const char *destination) {
  return exchange_is_root(x) ? send_listing(x, m) : receive_listing(x, m, destination);
}

void listing_save(const struct manifest *m, const char *destination) {
  struct byte_queue listing = write_listing(m);
  cache_save(KIND, destination, &listing);
  queue_free(&listing);
}
