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
  uint64_t digest;       /* of what would be done in it, if every file differed */
  uint64_t steps, bytes; /* of what is to be done in it */

  struct staging staging;
  FILE *journal;
};

struct copy_placement {
  enum step_kind kind;
  size_t volume, move;
  struct file_info old;   /* what is there; or zeros */
  uint64_t resumed_bytes; /* of the file, that an interrupted copy has left */
  uint64_t new_inode;     /* of the file that holds the copy, once that is written */
  bool is_unchanged;      /* a file or a link that was compared, and needs no step */
  bool is_spared;         /* what is there is a job's, and stays whatever it holds */
  bool keeps_mode;        /* a folder that is there does */
  bool is_source;         /* that folder is one of the source's */
  bool is_locked;         /* this user may not write in that folder */
};

struct copy_destination {
  const struct manifest *manifest;
  const char *top;                   /* the destination, without links above it; "" for the root */
  struct copy_placement *placements; /* by entry */
  VECTOR(struct copy_volume) volumes;
  struct file_id *source_ids; /* in order of inode */
  size_t source_id_count;
  struct texts leftovers; /* the staging folders of interrupted copies to this place */
  bool may_be_shared;     /* in a way that is_same_file cannot see */
};

/* Of a machine that gets nothing, unless the next two follow. */
void destination_init(struct copy_destination *d, const struct manifest *m);

/* First clears up after copies to this destination that crashed. Machines may share it, so all do
 * that before any plans its part. */
problem destination_open(struct copy_destination *d, const char *given);
problem destination_plan(struct copy_destination *d, const char *given);

/* Where an entry goes. */
bool destination_locate(const struct copy_destination *d, size_t index, char path[PATH_MAX]);

/* NULL unless this machine has a step for the entry, and no other takes that step for it. */
struct copy_volume *destination_volume(const struct copy_destination *d, size_t index);

/* Whether it has such a step for any entry. */
bool destination_has_work(const struct copy_destination *d);

/* For an entry that has one: as staged_entry_path and staged_part_path. */
bool destination_locate_staged(const struct copy_destination *d, size_t index, char path[PATH_MAX]);
bool destination_locate_part(const struct copy_destination *d, size_t index, char path[PATH_MAX]);

/* Fails unless the link, followed from `path`, leads to what it does at the source. */
problem destination_check_link(const struct copy_destination *d, size_t index, const char *path);

#endif
