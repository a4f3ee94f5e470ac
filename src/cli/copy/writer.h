/* Does what a survey of the destination has decided: writes the entries to the staging folders,
 * with their journals, and then installs them. */
#ifndef RONDO_CLI_COPY_WRITER_H
#define RONDO_CLI_COPY_WRITER_H

#include "basis.h"
#include "cli/text.h"

struct writer {
  struct copy_destination destination;
  struct basis basis;
  const char *job;
  bool has_failed; /* to write, so that what it has staged should not stay on the disk */

  size_t index; /* of the entry in hand */
  int fd;       /* of that or of its patch, if this machine writes one; or -1 */
  int old;      /* of the file in its place, once that is wanted; or -1 */
  char staged[PATH_MAX];
};

/* After the survey: names the staging folders, and makes them. */
struct texts writer_name_folders(struct writer *w, const char *job);
problem writer_open(struct writer *w);

/* After the comparison. It also removes the staging folders that prove to have no steps. */
problem writer_check_room(struct writer *w);

/* For each entry and each of its blocks, in order. Those that have no step are passed over. A block
 * that was not sent is reused from the basis. */
problem writer_begin(struct writer *w, size_t index);
problem writer_write(struct writer *w, size_t block, const char *bytes, struct hash hash);
problem writer_reuse(struct writer *w, size_t block);
problem writer_end(struct writer *w);

/* Waits until all is on the disks. */
problem writer_flush(struct writer *w);

problem writer_install(struct writer *w);

/* Once every machine has installed its part. A link may lead to what a filter has left out. */
problem writer_check_links(const struct writer *w, bool is_filtered);

/* At any point, even before the survey. Adds the folders that it leaves for a later copy. */
problem writer_finish(struct writer *w, enum decision decision, struct texts *leftovers);

#endif
