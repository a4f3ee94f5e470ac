/* What copiers tell each other about a copy, apart from the files' contents. Each exchange is
 * checked, so that ranks never go on with different ideas of what comes next. */
#ifndef RONDO_CLI_COPY_EXCHANGE_H
#define RONDO_CLI_COPY_EXCHANGE_H

#include "cli/queue.h"
#include "cli/storage/files.h"
#include "cli/storage/hash.h"

#include <rondo.h>

struct exchange {
  rondo_comm *comm;
  int root; /* the rank that has the source */
};

static inline bool exchange_is_root(const struct exchange *x) {
  return rondo_rank(x->comm) == x->root;
}

/* The problem of a call of the library that failed. The library has the cause. */
extern const char call_failed[];
static inline problem call_problem(rondo_status status) {
  return status == RONDO_OK ? NULL : call_failed;
}

/* Fails on a rank whose hash is not the root's. */
problem exchange_check(const struct exchange *x, struct hash own);

/* Gives every rank the root's bytes. The others' queues start empty. */
problem exchange_share(const struct exchange *x, struct byte_queue *q);

/* A set of the numbers below `count`. */
struct bitmap {
  uint8_t *bytes;
  size_t count;
};

struct bitmap bitmap_new(size_t count);
static inline void bitmap_add(struct bitmap b, size_t n) { b.bytes[n / 8] |= 1U << (n % 8); }
static inline void bitmap_remove(struct bitmap b, size_t n) { b.bytes[n / 8] &= ~(1U << (n % 8)); }
static inline bool bitmap_has(struct bitmap b, size_t n) { return b.bytes[n / 8] >> (n % 8) & 1; }

/* Makes each rank's set the union of them all. */
problem exchange_unite(const struct exchange *x, struct bitmap set);

#endif
