/* Reads the source, and shows that what was read is a state that it really had.
 *
 * The source is listed before its files are read, and again afterwards. Every change sets the ctime
 * of a file or of its folder. So if the lists are equal, nothing changed between them, and all that
 * was read held at once when the reading ended. These changes can leave a ctime as it was:
 *
 *   - One in the same tick of the file system's clock as the last. Reading waits out that tick.
 *   - One through a memory map, or by a write that began before the first list. Either needs the
 *     file open for writing. Only such a file is read twice, and its hashes are compared.
 *
 * A program that maps a file later sets its ctime with the first write, except on tmpfs. So files
 * there are watched until the end, and none may have been opened for writing.
 *
 * A file whose hashes are in the cache counts as read. Every later reading of a block must give the
 * hash that the first gave. */
#ifndef RONDO_CLI_COPY_SOURCE_H
#define RONDO_CLI_COPY_SOURCE_H

#include "cli/text.h"
#include "hash_cache.h"
#include "manifest.h"

struct watched_file {
  size_t index;
  int watch;
};

struct source_reader {
  struct scan_options options;
  const struct manifest *manifest;
  double readable_at;
  struct hash *hashes; /* by block, as far as they are known */
  struct hash_cache cache;

  size_t index; /* of the file in hand */
  int fd;       /* of that, or -1 */

  VECTOR(size_t) cacheable;            /* the files that no change can leave with the same ctime */
  VECTOR(size_t) reread;               /* those that may have had a writer */
  int watcher;                         /* inotify's descriptor, or -1 */
  VECTOR(struct watched_file) watched; /* those on tmpfs that had none */
};

/* Lists the source into `m`, which starts zeroed. Fails if a file may not be read. */
problem source_open(struct source_reader *s, struct scan_options options, struct manifest *m);

/* Reads a block of a file, whose hash is known from then on. A file whose hashes are not known
 * must be read whole, in order. */
problem source_read(struct source_reader *s, size_t index, size_t block, char *bytes);

/* Whether a file's hashes are known, and the reading of it if they are not. */
bool source_knows(const struct source_reader *s, size_t index);
problem source_hash(struct source_reader *s, size_t index);

/* After the last file: fails if the source has changed since it was opened. */
problem source_verify(struct source_reader *s);

/* Once that has passed: saves the hashes for the next copy. */
void source_remember(struct source_reader *s);

#endif
