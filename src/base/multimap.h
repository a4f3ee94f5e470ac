/* A hash table of entries that lie inside their owners. Entries with one key keep the order in
 * which they were added, so each key has a queue. Every operation takes constant time on average.
 *
 * It starts zeroed. Adding cannot fail: without memory to grow, the table only gets slower. */
#ifndef RONDO_BASE_MULTIMAP_H
#define RONDO_BASE_MULTIMAP_H

#include <stddef.h>
#include <stdint.h>

/* A bucket is a ring of these. */
struct multimap_entry {
  struct multimap_entry *next, *previous;
  uint64_t key;
};

enum { MULTIMAP_FIRST_BITS = 3 };

struct multimap {
  size_t count;
  int doublings;
  struct multimap_entry **buckets; /* once it has doubled */
  struct multimap_entry *first_buckets[1 << MULTIMAP_FIRST_BITS];
};

void multimap_add(struct multimap *map, struct multimap_entry *entry, uint64_t key);
void multimap_remove(struct multimap *map, struct multimap_entry *entry);

/* The earliest entry with this key, or NULL. */
struct multimap_entry *multimap_first(const struct multimap *map, uint64_t key);

/* Visits every entry, in no special order. The visitor may remove the entry that it is given. */
typedef void multimap_visitor(struct multimap_entry *entry, void *context);
void multimap_visit(struct multimap *map, multimap_visitor *visit, void *context);

/* Forgets the entries without touching them, and frees the table. It can then be used again. */
void multimap_clear(struct multimap *map);

#endif
