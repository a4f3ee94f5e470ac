#include "hash.h"

/* From the header, so that no machine needs another library at run time. */
#define XXH_INLINE_ALL
#include <xxhash.h>

struct hash hash_bytes(const void *bytes, size_t length) {
  XXH128_hash_t h = XXH3_128bits(bytes, length);
  return (struct hash){h.low64, h.high64};
}
