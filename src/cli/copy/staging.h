/* A hidden folder in which a copy waits until every machine has it, and in which the files that it
 * replaces wait until every machine has replaced them. It is on the file system that they are on.
 *
 * Its name says which place and which job it is for. Its owner holds a lock on a file in it, so
 * a later copy can tell what a crash has left from what is in use. A folder in which a good deal
 * has arrived outlives an interruption, as a leftover from which the next copy resumes. */
#ifndef RONDO_CLI_COPY_STAGING_H
#define RONDO_CLI_COPY_STAGING_H

#include "cli/text.h"
#include "manifest.h"

/* Nothing that has such a name is copied. */
#define STAGING_PREFIX ".rondo-partial-"

struct staging {
  const char *path;
  int lock; /* -1 unless it is this process's */
};

/* In `folder`, for a copy to `place`, which is a path from there: "" or such as "/a/b". Machines
 * that share the folder and have the same `contents` for it get the same name. */
struct staging staging_name(const char *folder, const char *place, const char *job,
                            uint64_t contents);

/* What is staged is numbered by its path, so that a later copy finds it in a leftover. */
uint64_t staged_number(const struct manifest *m, size_t index);

/* Where an entry is staged, if it goes into place with the entry `move`. */
bool staged_entry_path(char path[PATH_MAX], const char *staging, const struct manifest *m,
                       size_t index, size_t move);

/* Where the part of a file that an interrupted copy has left waits for its turn. */
bool staged_part_path(char path[PATH_MAX], const char *staging, const struct manifest *m,
                      size_t index);

/* Makes the folder, or sets errno. If another machine has made it, this succeeds without the lock,
 * and that machine writes for both. */
bool staging_create(struct staging *s);

/* Takes over a folder whose owner has ended. There is no lock if there is no such folder. */
problem staging_adopt(struct staging *s, const char *path);

/* Removes the folder, if it is this process's. If an undo fails, the folder and its files stay. */
enum decision { KEEP_COPY, UNDO_COPY };
problem staging_finish(struct staging *s, enum decision decision);

/* Lets go of this process's folder and returns true, if a later copy would gain by it. */
bool staging_leave(struct staging *s);

/* Undoes each copy that a crash has left half installed at or below `top`, a real path, in any of
 * the folders that `m` lists. That must come before anything there is read or written, or a torn
 * file could be copied, and a later undo could take back newer files. */
problem staging_undo_crashed(const char *top, const struct manifest *m, bool *has_undone);

/* Deals with the other staging folders that copies have left in `folder`. One for `place` is added
 * to `leftovers` if it is of use. One for another place is left for the next copy there, but no
 * leftover is kept beyond a week. */
void staging_clean_up(const char *folder, const char *place, struct texts *leftovers);

/* Unless another process has taken it. */
void staging_remove_leftover(const char *path);

/* Whether another job is copying to that place now. */
bool staging_has_other_copy(const char *folder, const char *place, const char *job);

#endif
