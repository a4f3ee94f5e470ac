/* The folders in ~/.cache/rondo, each of which holds plain files that may go at any time. */
#ifndef RONDO_CLI_STORAGE_CACHE_FOLDER_H
#define RONDO_CLI_STORAGE_CACHE_FOLDER_H

#include <stddef.h>
#include <stdint.h>

/* NULL if the user has no place for one. */
const char *cache_folder(const char *name);

/* With those above it, for this user alone. */
void cache_folder_make(const char *path);

struct cache_file {
  const char *path;
  uint64_t changed_ns, bytes;
};

struct cache_files {
  struct cache_file *items;
  size_t count, capacity;
};

/* The newest comes first. */
struct cache_files cache_folder_list(const char *folder);

#endif
