/* The hashes of one tree's files, kept between copies so that an unchanged file is not read again.
 *
 * A file is looked up by its disk, inode, size, mtime and ctime. No program can set a ctime back,
 * and the disk's name changes with each start of the machine, so a crash cannot mislead either.
 *
 * Invariant: a file is added only if any later change must give it another ctime. So its ctime's
 * tick was over before its contents were known, nobody had it open for writing then, and it is on
 * a file system that stamps the first write through a new memory map. */
#ifndef RONDO_CLI_COPY_HASH_CACHE_H
#define RONDO_CLI_COPY_HASH_CACHE_H

#include "cli/queue.h"
#include "cli/storage/files.h"
#include "cli/storage/hash.h"
#include "cli/text.h"

struct file_version {
  struct file_id id;
  uint64_t bytes;
  struct timespec modified;
};

static inline struct file_version file_version_of(const struct file_info *info) {
  return (struct file_version){info->id, info->bytes, info->modified};
}

struct hash_cache {
  const char *top;
  struct byte_queue loaded, added; /* each version is followed by its hashes */
  VECTOR(const void *) index;      /* of the loaded versions, in order */
};

/* `top` is the tree's real path. */
void hash_cache_open(struct hash_cache *c, const char *top);

/* The hashes of all the file's blocks, or NULL. */
const struct hash *hash_cache_find(const struct hash_cache *c, struct file_version file);

/* Only the files that are added are saved, so that those which are gone drop out. */
void hash_cache_add(struct hash_cache *c, struct file_version file, const struct hash *hashes);
void hash_cache_save(const struct hash_cache *c);

#endif
