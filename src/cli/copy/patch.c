#include "patch.h"

#include "cli/storage/hash.h"
#include "os/descriptors.h"

#include <fcntl.h>
#include <inttypes.h>
#include <unistd.h>

/* ---- The file: a header, and for each block its place, its new bytes and its old ---- */

struct patch_header {
  uint64_t inode, changed_ns, bytes; /* of the old file */
};

struct patch_block {
  struct block_place {
    uint64_t offset;
    uint32_t length, old_length;
  } at;
  char new[BLOCK_BYTES], old[BLOCK_BYTES];
};

static bool append(int fd, const void *bytes, size_t length) {
  return file_write(fd, bytes, length, lseek(fd, 0, SEEK_END));
}

bool patch_begin(int fd, const struct file_info *old) {
  struct patch_header header = {old->id.inode, old->id.changed_ns, old->bytes};
  return append(fd, &header, sizeof header);
}

bool patch_add(int fd, uint64_t offset, const void *new, size_t length, const void *old,
               size_t old_length) {
  struct block_place at = {offset, length, old_length};
  return append(fd, &at, sizeof at) && append(fd, new, length) && append(fd, old, old_length);
}

bool patch_locate(struct patch_paths *p, const char *staging, uint64_t move) {
  return path_format(p->staged, "%s/patch-%" PRIu64, staging, move) &&
         path_format(p->started, "%s-started", p->staged) &&
         path_format(p->applied, "%s-applied", p->staged);
}

/* A patch, and the file that it is for. */
struct patching {
  int patch, file;
  struct patch_header old;
  struct stat now;
  bool is_foreign; /* a byte of the file is neither old nor new */
};

static bool open_both(struct patching *p, const char *patch, const char *file) {
  p->patch = open(patch, O_RDONLY | O_CLOEXEC);
  p->file = p->patch < 0 ? -1 : open(file, O_RDWR | O_NOFOLLOW | O_CLOEXEC);
  return p->file >= 0 && file_read(p->patch, &p->old, sizeof p->old, 0);
}

static bool close_both(struct patching *p, bool result) {
  int error = errno;
  descriptor_close(&p->patch);
  descriptor_close(&p->file);
  errno = error;
  return result;
}

static bool for_each_block(struct patching *p,
                           bool (*act)(struct patching *, const struct patch_block *)) {
  static struct patch_block b;
  for (uint64_t at = sizeof p->old, end = lseek(p->patch, 0, SEEK_END); at < end;
       at += sizeof b.at + b.at.length + b.at.old_length) {
    errno = EIO;
    if (!file_read(p->patch, &b.at, sizeof b.at, at) || b.at.length > BLOCK_BYTES ||
        b.at.old_length > b.at.length ||
        !file_read(p->patch, b.new, b.at.length, at + sizeof b.at) ||
        !file_read(p->patch, b.old, b.at.old_length, at + sizeof b.at + b.at.length) || !act(p, &b))
      return false;
  }
  return true;
}

static bool rename_durably(const char *staging, const char *from, const char *to) {
  return rename(from, to) == 0 && file_flush(staging, false);
}

/* ---- Applying ---- */

bool patch_is_possible(const char *path) {
  int fd = open(path, O_RDWR | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
  bool is_possible = fd >= 0 && fcntl(fd, F_SETLEASE, F_WRLCK) == 0;
  descriptor_close(&fd);
  return is_possible;
}

static bool take_unchanged_file(struct patching *p) {
  if (fcntl(p->file, F_SETLEASE, F_WRLCK) == 0 && fstat(p->file, &p->now) == 0 &&
      p->now.st_ino == p->old.inode && time_in_ns(p->now.st_ctim) == p->old.changed_ns)
    return true;
  errno = EBUSY;
  return false;
}

static bool write_new(struct patching *p, const struct patch_block *b) {
  return file_write(p->file, b->new, b->at.length, b->at.offset);
}

bool patch_apply(const char *staging, const struct step *step, const char *path) {
  struct patch_paths names;
  struct patching p = {.patch = -1, .file = -1};
  return close_both(&p, patch_locate(&names, staging, step->move) &&
                            open_both(&p, names.staged, path) && take_unchanged_file(&p) &&
                            rename_durably(staging, names.staged, names.started) &&
                            for_each_block(&p, write_new) &&
                            file_set_attributes(path, step->mode, step->modified) &&
                            fsync(p.file) == 0 && rename(names.started, names.applied) == 0);
}

/* ---- Reverting ---- */

static bool look_for_foreign(struct patching *p, const struct patch_block *b) {
  static char now[BLOCK_BYTES];
  if (!file_read(p->file, now, b->at.old_length, b->at.offset))
    return false;
  for (size_t i = 0; i < b->at.old_length; i++)
    p->is_foreign |= now[i] != b->old[i] && now[i] != b->new[i];
  return true;
}

static bool write_old(struct patching *p, const struct patch_block *b) {
  return file_write(p->file, b->old, b->at.old_length, b->at.offset);
}

static bool revert_started(struct patching *p, const struct step *step, const char *path) {
  if (fstat(p->file, &p->now))
    return false;
  uint64_t bytes = p->now.st_size;
  if (p->now.st_ino != p->old.inode || bytes < p->old.bytes || bytes > step->bytes)
    return true;
  return for_each_block(p, look_for_foreign) &&
         (p->is_foreign ||
          (for_each_block(p, write_old) && ftruncate(p->file, (off_t)p->old.bytes) == 0 &&
           file_set_attributes(path, step->old_mode, step->old_modified) && fsync(p->file) == 0));
}

bool patch_revert(const char *staging, const struct step *step, const char *path) {
  struct patch_paths names;
  struct stat now;
  if (!patch_locate(&names, staging, step->move))
    return false;
  if (lstat(path, &now) || !S_ISREG(now.st_mode))
    return true;
  if (step_is_as_installed(step, &now) && !rename_durably(staging, names.applied, names.started) &&
      errno != ENOENT)
    return false;
  struct patching p = {.patch = -1, .file = -1};
  return close_both(&p, open_both(&p, names.started, path) ? revert_started(&p, step, path)
                                                           : errno == ENOENT);
}
