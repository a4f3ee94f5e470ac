#include "weight_hash.h"

#include <assert.h>
#include <string.h>

static_assert(sizeof(struct hash) == crypto_onetimeauth_poly1305_BYTES, "a hash is one tag");

struct nh_sums {
  unsigned __int128 first, second;
};

void weight_hasher_init(struct weight_hasher *h, const struct weight_key *key) {
  randombytes_buf_deterministic(h, sizeof *h, key->bytes);
}

static struct nh_sums shorten(const struct weight_hasher *h, const unsigned char *chunk) {
  struct nh_sums sums = {0, 0};
  for (size_t i = 0; i < NH_WORDS; i += 2) {
    uint64_t a, b;
    memcpy(&a, chunk + i * sizeof a, sizeof a);
    memcpy(&b, chunk + (i + 1) * sizeof b, sizeof b);
    sums.first += (unsigned __int128)(a + h->nh[0][i]) * (b + h->nh[0][i + 1]);
    sums.second += (unsigned __int128)(a + h->nh[1][i]) * (b + h->nh[1][i + 1]);
  }
  return sums;
}

struct hash weight_hash(const struct weight_hasher *h, const void *bytes, size_t length) {
  crypto_onetimeauth_poly1305_state state;
  crypto_onetimeauth_poly1305_init(&state, h->poly1305);
  const unsigned char *next = bytes;
  for (size_t chunk = 0; chunk < length / NH_CHUNK_BYTES; chunk++, next += NH_CHUNK_BYTES) {
    struct nh_sums sums = shorten(h, next);
    crypto_onetimeauth_poly1305_update(&state, (const unsigned char *)&sums, sizeof sums);
  }
  crypto_onetimeauth_poly1305_update(&state, next, length % NH_CHUNK_BYTES);
  uint64_t total = length; /* which tells sums from remaining bytes */
  crypto_onetimeauth_poly1305_update(&state, (const unsigned char *)&total, sizeof total);
  struct hash hash;
  crypto_onetimeauth_poly1305_final(&state, (unsigned char *)&hash);
  return hash;
}
