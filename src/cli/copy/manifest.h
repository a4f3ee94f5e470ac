/* The list of what is copied. Every machine has it before any file's contents arrive. */
#ifndef RONDO_CLI_COPY_MANIFEST_H
#define RONDO_CLI_COPY_MANIFEST_H

#include "cli/queue.h"
#include "cli/storage/files.h"
#include "cli/storage/hash.h"
#include "gitignore.h"

#include <dirent.h>

/* A file, a folder or a link. It has no padding, since it is sent and compared as bytes. */
struct entry {
  struct file_id id;
  struct file_id followed; /* the link in whose place it is copied; or zeros */
  uint64_t bytes;          /* of a file */
  struct timespec modified;
  uint32_t mode;
  uint16_t target_type; /* the S_IFMT bits of what a link leads to; 0 if it leads nowhere */
  uint16_t leads_out;   /* of the copy */

  /* From here on, all follows from the entry's place in the manifest. */
  uint64_t parent;       /* its index; the top is its own parent */
  uint64_t path, target; /* offsets of texts */
  uint64_t first_block;  /* among the blocks of all the files */
};

/* Each folder is followed by what is in it, in order of name. It starts zeroed. */
struct manifest {
  struct byte_queue entries, texts;
};

static inline size_t manifest_count(const struct manifest *m) {
  return queue_length(&m->entries) / sizeof(struct entry);
}

static inline const struct entry *manifest_entry(const struct manifest *m, size_t index) {
  return (const struct entry *)(const void *)m->entries.memory + index;
}

/* "" for the top, and below it such as "/a/b". */
static inline const char *entry_path(const struct manifest *m, const struct entry *e) {
  return queue_front(&m->texts) + e->path;
}

static inline const char *entry_target(const struct manifest *m, const struct entry *e) {
  return queue_front(&m->texts) + e->target;
}

static inline size_t manifest_block_count(const struct manifest *m) {
  const struct entry *last = manifest_count(m) ? manifest_entry(m, manifest_count(m) - 1) : NULL;
  return last ? last->first_block + block_count(last->bytes) : 0;
}

void manifest_add(struct manifest *m, struct entry e, const char *path, const char *target);
void manifest_free(struct manifest *m);

/* The entry with that path, or NULL. */
const struct entry *manifest_find(const struct manifest *m, const char *path);

struct totals {
  uint64_t files, bytes;
};

struct totals manifest_totals(const struct manifest *m);

/* A path at which they differ, or NULL. */
const char *manifest_difference(const struct manifest *a, const struct manifest *b);

struct scan_options {
  const char *path;
  bool follows_links;
  struct gitignore *gitignore; /* to leave out what git ignores; or NULL */
};

/* Lists a source, and decides what becomes of each link in it:
 *
 *   It leads into the source    A relative link, to the same place in the copy.
 *   It leads out, by a relative path, to a file
 *                               That file. A snapshot in Hugging Face's cache is made of these.
 *   It leads out otherwise      The same link, which every machine must be able to follow. It may
 *                               name a system's interpreter, or a data set of any size.
 *   It leads nowhere            The same link.
 *
 * Reads no file's contents. A link at the top is always followed. `m` starts zeroed. */
problem scan_source(const struct scan_options *options, struct manifest *m);

/* As scandir, in order of name, and without ".", ".." or staging folders. */
int scan_folder(const char *path, struct dirent ***children);

problem scan_changed(const char *source, const char *path);

#endif
