/* The blocks of weights that this machine has been sent, in ~/.cache/rondo/llama. Each is a file
 * that is named by its keyed hash, and checked against that when it is read. So nothing here can
 * fail: a block that is missing, torn or damaged is only sent again.
 *
 * llama.cpp's own cache is not used. It leaves out most of a tensor split's weights, and it trusts
 * a file that a full disk or a crash has cut short. */
#ifndef RONDO_CLI_LLAMA_WEIGHT_CACHE_H
#define RONDO_CLI_LLAMA_WEIGHT_CACHE_H

#include "cli/storage/cache_folder.h"
#include "weight_key.h"

struct weight_cache {
  int folder; /* or -1, to keep nothing */
  uint64_t bytes, most_bytes;
  int sharers;            /* each of which is taken to write as much as this one */
  struct hash recent[64]; /* the last blocks written, which may still be on their way to the disk */
  size_t written;
  struct cache_files older; /* than this run; only those make room for others */
};

/* Twice this machine's memory, which is room for its share of any two models. */
uint64_t weight_cache_default_size(void);

/* It also leaves 16 GiB or a tenth of the disk free. `sharers` agents write to the one folder. */
void weight_cache_open(struct weight_cache *c, uint64_t most_bytes, int sharers);

bool weight_cache_read(struct weight_cache *c, const struct weight_key *key, struct hash hash,
                       void *bytes, size_t length);
void weight_cache_write(struct weight_cache *c, struct hash hash, const void *bytes, size_t length);

#endif
