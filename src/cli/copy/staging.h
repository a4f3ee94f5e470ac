/* Where a copy is written until it is known to be whole: a hidden folder on the destination's own
 * file system. Only staging_commit touches the destination, and it only renames. So at any moment
 * each file there is the old one or the new one, whole. */
#ifndef RONDO_CLI_COPY_STAGING_H
#define RONDO_CLI_COPY_STAGING_H

#include "entry.h"

#include <stdbool.h>
#include <stddef.h>

struct staging {
  const char *destination;
  const char *parent; /* of the hidden folder */
  char *folder;       /* or NULL */
  int lock;           /* on that folder, which shows that its copy is still running */

  const struct entry *entry; /* in hand */
  int fd;
  uint64_t done;
  char link[PATH_MAX];
};

/* Follows links. */
bool is_folder(const char *path);

/* Makes the folders above the destination, and removes what copies that were killed left there. */
void staging_prepare(struct staging *s, const char *destination);

/* Makes the hidden folder, if the disk has room. */
problem staging_open(struct staging *s, uint64_t bytes);

/* For each entry, which must last until its end. */
problem staging_begin(struct staging *s, const struct entry *entry);
problem staging_write(struct staging *s, const char *bytes, size_t length);
problem staging_end(struct staging *s);

/* Waits until all is on the disk. */
problem staging_flush(struct staging *s);

/* Moves the copy into place. What a folder has besides stays. */
problem staging_commit(struct staging *s);

/* Removes the hidden folder, if there is one. */
void staging_discard(struct staging *s);

#endif
