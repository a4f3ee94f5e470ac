/* Reads the source, and shows that what was read is a state that it really had.
 *
 * The source is listed before its files are read, and again afterwards. Every change sets the ctime
 * of a file or of its folder. So if the lists are equal, nothing changed between them, and all that
 * was read held at once when the reading ended. These changes can leave a ctime as it was:
 *
 *   - One in the same tick of the file system's clock as the last. Reading waits out that tick.
 *   - One through a memory map, or by a write that began before the first list. Either needs the
 *     file open for writing. Only such a file is read twice, and its checksums are compared.
 *
 * A program that maps a file later sets its ctime with the first write, except on tmpfs. So files
 * there are watched until the end, and none may have been opened for writing.
 */
#ifndef RONDO_CLI_COPY_SOURCE_H
#define RONDO_CLI_COPY_SOURCE_H

#include "cli/text.h"
#include "manifest.h"

struct watched_file {
  size_t index;
  int watch;
};

struct checked_file {
  size_t index;
  uint64_t checksum;
};

struct source_reader {
  const char *path;
  bool follows_links;
  const struct manifest *manifest;
  double readable_at;

  size_t index; /* of the file in hand */
  int fd;
  bool has_writer;
  uint64_t checksum;                  /* of what has been read of it, if it has a writer */
  VECTOR(struct checked_file) reread; /* the files that had one */

  int watcher;                         /* inotify's descriptor, or -1 */
  VECTOR(struct watched_file) watched; /* the files on tmpfs that had none */
};

/* Lists the source into `m`, which starts zeroed. */
problem source_open(struct source_reader *s, const char *path, bool follows_links,
                    struct manifest *m);

/* For each file that is wanted. */
problem source_begin(struct source_reader *s, size_t index);
problem source_read(struct source_reader *s, char *bytes, size_t length);
void source_end(struct source_reader *s);

/* After the last file: fails if the source has changed since it was opened. */
problem source_verify(struct source_reader *s);

#endif
