/* Names blocks of weights by a hash under a secret key. A kept block is trusted by its name, and a
 * model's maker could build blocks that collide with another model's under a hash such as XXH3.
 *
 * This is UMAC's construction (Black, Halevi, Krawczyk, Krovetz and Rogaway, CRYPTO 1999). NH
 * shortens each whole chunk, and Poly1305 hashes those sums, the remaining bytes and the length.
 * Poly1305 alone would be as sound, but several times slower. NH on words of 64 bits collides with
 * a chance of at most 2^-64, and runs under two independent keys. So any two blocks of up to 2 MiB
 * that were chosen without knowledge of the key collide with a chance below 2^-90.
 *
 * Hashes reveal something of the key, so they must stay as private as the key. */
#ifndef RONDO_CLI_LLAMA_WEIGHT_HASH_H
#define RONDO_CLI_LLAMA_WEIGHT_HASH_H

#include "cli/storage/hash.h"

#include <sodium.h>

enum { NH_CHUNK_BYTES = 4096, NH_WORDS = NH_CHUNK_BYTES / sizeof(uint64_t) };

struct weight_key {
  unsigned char bytes[randombytes_SEEDBYTES];
};

/* A key, expanded. */
struct weight_hasher {
  uint64_t nh[2][NH_WORDS];
  unsigned char poly1305[crypto_onetimeauth_poly1305_KEYBYTES];
};

void weight_hasher_init(struct weight_hasher *h, const struct weight_key *key);

struct hash weight_hash(const struct weight_hasher *h, const void *bytes, size_t length);

#endif
