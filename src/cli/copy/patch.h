/* Changes a few blocks of a large file where it lies, since a new file would have to be written
 * whole. A patch holds each such block as it is and as it will be, so it can be taken back.
 *
 * It is applied under a write lease. The kernel grants that only if no other program has the file
 * open or mapped, and holds up any that opens it meanwhile. So no program sees it half changed.
 *
 * Invariant: the patch's name says what a crash may have left. While it is `staged` the file is
 * old, while it is `started` each byte is old or new, and once it is `applied` the file is new. */
#ifndef RONDO_CLI_COPY_PATCH_H
#define RONDO_CLI_COPY_PATCH_H

#include "journal.h"

/* Whether the file could be patched now. */
bool patch_is_possible(const char *path);

/* These write a patch to `fd`, for the file that `old` describes. They set errno if they fail. */
bool patch_begin(int fd, const struct file_info *old);
bool patch_add(int fd, uint64_t offset, const void *new, size_t length, const void *old,
               size_t old_length);

struct patch_paths {
  char staged[PATH_MAX], started[PATH_MAX], applied[PATH_MAX];
};

bool patch_locate(struct patch_paths *p, const char *staging, uint64_t move);

/* Sets EBUSY if the file is in use, or has changed since the patch was made. */
bool patch_apply(const char *staging, const struct step *step, const char *path);

/* It may be repeated, and leaves a file that has been changed since. */
bool patch_revert(const char *staging, const struct step *step, const char *path);

#endif
