/* Compares the manifest with what one machine has, and decides what to do there with each entry. It
 * finds whatever would stop the copy, as far as looking can, before any file is sent.
 *
 * Invariant: no step writes in a folder of the source or replaces a file of it, whatever name the
 * machine has for them. */
#ifndef RONDO_CLI_COPY_DESTINATION_H
#define RONDO_CLI_COPY_DESTINATION_H

#include "cli/text.h"
#include "journal.h"
#include "manifest.h"
#include "staging.h"

/* The part of a destination that is on one file system. Each needs its own staging folder. */
struct copy_volume {
  const char *folder; /* the highest that is there; "" for the root */
  const char *place;  /* the path from that to the top of the part */
  size_t top;         /* the entry that goes there */
  struct file_info info;
  uint64_t steps, bytes, digest; /* of what is to be done in it */

  struct staging staging;
  FILE *journal;
};

struct copy_placement {
  enum step_kind kind; /* 0 if there is nothing to do */
  size_t volume, move;
  uint32_t old_mode; /* of a folder that is there */
  bool keeps_mode;   /* that folder does */
  bool is_source;    /* that folder is one of the source's */
  bool is_locked;    /* this user may not write in that folder */
};

struct copy_destination {
  const struct manifest *manifest;
  const char *top;                   /* the destination, without links above it; "" for the root */
  struct copy_placement *placements; /* by entry */
  VECTOR(struct copy_volume) volumes;
  struct file_id *source_ids; /* in order of inode */
  size_t source_id_count;
  bool may_be_shared; /* in a way that is_same_file cannot see */
};

/* First clears up after copies to this destination that crashed. Machines may share it, so all do
 * that before any plans its part. */
problem destination_open(struct copy_destination *d, const struct manifest *m, const char *given);
problem destination_plan(struct copy_destination *d, const char *given);

/* Where an entry goes. */
bool destination_locate(const struct copy_destination *d, size_t index, char path[PATH_MAX]);

/* Fails unless the link, followed from `path`, leads to what it does at the source. */
problem destination_check_link(const struct copy_destination *d, size_t index, const char *path);

/* Extras are the entries in a machine's copied folders that the source lacks. A copy never removes
 * them, since they may be the user's only checkpoints. But a stale one can change what a program
 * does, so each is counted. It starts zeroed. */
struct extras {
  uint64_t count;     /* an extra folder is one, whatever it holds */
  struct texts paths; /* of the first hundred */
};

/* Lists each copied folder that was there before. It goes on past one that it cannot list, and
 * returns the first such problem. */
problem extras_find(const struct copy_destination *d, struct extras *found);

#endif
