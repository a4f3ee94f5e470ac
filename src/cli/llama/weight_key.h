/* Names blocks of weights by a hash under a secret key. A kept block is trusted by its name, and a
 * model's maker could build blocks that collide with another model's under a hash such as XXH3.
 *
 * The hash is Poly1305, as a universal hash: two blocks of up to 2 MiB that were chosen without
 * knowledge of the key collide with a chance of at most 2^-86. Hashes under one key reveal that
 * key, so they must stay as private as the key.
 *
 * The first machine keeps the key in ~/.cache/rondo/llama-key, outside the folder of blocks, so
 * that no eviction takes it. A key that is missing, damaged or open to other users is replaced. The
 * blocks that it named are then never read again, and make room in time. */
#ifndef RONDO_CLI_LLAMA_WEIGHT_KEY_H
#define RONDO_CLI_LLAMA_WEIGHT_KEY_H

#include "cli/storage/files.h"
#include "cli/storage/hash.h"

#include <sodium.h>

struct weight_key {
  unsigned char bytes[crypto_onetimeauth_poly1305_KEYBYTES];
};

struct weight_key weight_key_random(void);

/* Reads the kept key, or keeps a new one. After a problem `key` is good for this run only. */
problem weight_key_load(struct weight_key *key);

struct hash weight_hash(const struct weight_key *key, const void *bytes, size_t length);

#endif
