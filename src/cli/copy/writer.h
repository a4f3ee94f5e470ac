/* Does what a survey of the destination has decided: writes the entries to the staging folders,
 * with their journals, and then installs them. */
#ifndef RONDO_CLI_COPY_WRITER_H
#define RONDO_CLI_COPY_WRITER_H

#include "cli/text.h"
#include "destination.h"

struct writer {
  struct copy_destination destination;
  const char *job;

  size_t index; /* of the entry in hand */
  int fd;       /* of that, if it is a file that this machine writes; or -1 */
  uint64_t done;
  char staged[PATH_MAX];
};

/* After the survey: names the staging folders, makes them, and checks the room on the disks.
 */
struct texts writer_name_folders(struct writer *w, const char *job);
problem writer_open(struct writer *w);

/* For each entry, in order. Those that have no step are passed over. */
problem writer_begin(struct writer *w, size_t index);
problem writer_write(struct writer *w, const char *bytes, size_t length);
problem writer_end(struct writer *w);

/* Waits until all is on the disks. */
problem writer_flush(struct writer *w);

problem writer_install(struct writer *w);

/* Once every machine has installed its part. */
problem writer_check_links(const struct writer *w);

/* At any point, even before the survey. */
problem writer_finish(struct writer *w, enum decision decision);

#endif
