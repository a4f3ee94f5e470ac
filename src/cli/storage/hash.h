/* Contents are known by the hashes of their blocks. The hash is XXH3 with 128 bits, as in rsync. It
 * runs at the speed of memory, and tells apart any contents that were not built to collide. */
#ifndef RONDO_CLI_STORAGE_HASH_H
#define RONDO_CLI_STORAGE_HASH_H

#include "base/util.h"

/* Zeros stand for a hash that is not known. */
struct hash {
  uint64_t low, high;
};

struct hash hash_bytes(const void *bytes, size_t length);

static inline bool hash_equal(struct hash a, struct hash b) {
  return a.low == b.low && a.high == b.high;
}

static inline bool hash_is_known(struct hash h) { return h.low || h.high; }

enum { BLOCK_BYTES = 64 << 10 };

static inline size_t block_count(uint64_t file_bytes) { return divide_up(file_bytes, BLOCK_BYTES); }

/* Only a file's last block is short. */
static inline size_t block_length(uint64_t file_bytes, size_t block) {
  return MIN(BLOCK_BYTES, file_bytes - block * BLOCK_BYTES);
}

#endif
