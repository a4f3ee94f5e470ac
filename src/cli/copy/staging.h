/* A hidden folder in which a copy waits until every machine has it, and in which the files that it
 * replaces wait until every machine has replaced them. It is on the file system that they are on.
 *
 * Its name says which place and which job it is for. Its owner holds a lock on a file in it, so
 * a later copy can tell what a crash has left from what is in use. */
#ifndef RONDO_CLI_COPY_STAGING_H
#define RONDO_CLI_COPY_STAGING_H

#include "files.h"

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

/* Makes the folder, or sets errno. If another machine has made it, this succeeds without the lock,
 * and that machine writes for both. */
bool staging_create(struct staging *s);

/* Takes over a folder whose owner has ended. There is no lock if there is no such folder. */
problem staging_adopt(struct staging *s, const char *path);

/* Removes the folder, if it is this process's. If an undo fails, the folder and its files stay. */
enum decision { KEEP_COPY, UNDO_COPY };
problem staging_finish(struct staging *s, enum decision decision);

/* Removes the staging folders that crashes have left in `folder`. A copy to `place` that was half
 * installed is undone first, and one to another place is left for the next copy there. */
problem staging_clean_up(const char *folder, const char *place);

/* Whether another job is copying to that place now. */
bool staging_has_other_copy(const char *folder, const char *place, const char *job);

#endif
