/* Moves a staged copy into place in such a way that any process can undo it, after any crash.
 *
 * The journal is a file in a staging folder that lists every step before the first is taken. Beside
 * it, "new-N" is what step N moves into place, and "old-N" is what that replaced. No progress is
 * recorded, since a move has happened just when its "new-N" is gone. The journal's name is its
 * state: "planned", "installing" or "installed". A file that stays where it is has no "new-N": the
 * journal has its old mode and time, and a patch has its old blocks.
 *
 * Invariant: while a journal has one of the last two names, every old file can be had back. */
#ifndef RONDO_CLI_COPY_JOURNAL_H
#define RONDO_CLI_COPY_JOURNAL_H

#include "cli/storage/files.h"

#include <stdio.h>

enum step_kind {
  STEP_NONE,
  STEP_MAKE_PARENT = 'p', /* a missing folder above the copy */
  STEP_MERGE = 'm',       /* a folder that is there, and whose mode changes, if only for a while */
  STEP_ADD = 'a',
  STEP_REPLACE = 'r',
  STEP_INSIDE = 'i', /* what comes with a folder that is added */
  STEP_TOUCH = 't',  /* a file that is there, and whose mode or time changes */
  STEP_PATCH = 'b',  /* likewise, and a few of its blocks */
};

/* A folder's step comes before those of what is in it. */
struct step {
  enum step_kind kind;
  uint64_t move; /* the N of the "new-N" that it is, or is in */
  uint32_t mode, old_mode;
  uint64_t bytes; /* with the time, this tells whether a file has been changed since */
  struct timespec modified, old_modified;
  const char *path; /* from the folder that the staging folder is in: "" or such as "/a/b" */
};

/* Whether a file is still as the step left it. */
bool step_is_as_installed(const struct step *step, const struct stat *now);

/* `staging` is the path of a staging folder. */
bool journal_staged_path(char path[PATH_MAX], const char *staging, uint64_t move,
                         const char *inside);

FILE *journal_create(const char *staging);
void journal_add(FILE *journal, const struct step *step);

/* Closes the journal, and waits until it is on the disk, with all that is staged. */
problem journal_save(FILE *journal, const char *staging);

problem journal_install(const char *staging);

/* Says that the machine has all of the copy, so that a crash is no reason to undo it. */
problem journal_mark_installed(const char *staging);
bool journal_is_half_installed(const char *staging);

/* Whether a half-installed copy has a step at or below this real path. True in doubt. */
bool journal_reaches(const char *staging, const char *top);

/* Whether it has a journal of which no step was ever taken. */
bool journal_is_planned(const char *staging);

/* Puts back what was replaced, and removes what was added, but for files that have been changed
 * since. It may be repeated, and does nothing if no step was taken. */
problem journal_undo(const char *staging);

/* After this nothing can be undone, and the rest of the staging folder may go. */
problem journal_remove(const char *staging);

#endif
