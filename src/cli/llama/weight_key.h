/* The first machine keeps the key that names the blocks in ~/.cache/rondo/llama-key, outside the
 * folder of blocks, so that no eviction takes it. A key that is missing, damaged or open to other
 * users is replaced. The blocks that it named are then never read again, and make room in time. */
#ifndef RONDO_CLI_LLAMA_WEIGHT_KEY_H
#define RONDO_CLI_LLAMA_WEIGHT_KEY_H

#include "cli/storage/files.h"
#include "weight_hash.h"

struct weight_key weight_key_random(void);

/* Reads the kept key, or keeps a new one. After a problem `key` is good for this run only. */
problem weight_key_load(struct weight_key *key);

#endif
