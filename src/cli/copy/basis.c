#include "basis.h"

#include "hash_tree.h"
#include "os/system.h"
#include "patch.h"
#include "progress.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

/* A smaller file is quickly written anew, and a larger patch would hold its lease too long. */
enum { LEAST_PATCHED_FILE = 16 << 20, MOST_PATCHED_BYTES = 64 << 20, MOST_PATCHED_PART = 4 };

#define SECONDS_OF_A_LONG_COPY 1.0

void basis_open(struct basis *b, struct copy_destination *d) {
  size_t blocks = manifest_block_count(d->manifest);
  *b = (struct basis){d, lasting_alloc(blocks, sizeof *b->hashes), .needed = bitmap_new(blocks)};
  b->user = geteuid();
  b->opened_at = clock_now();
  if (destination_has_work(d))
    hash_cache_open(&b->cache, d->top);
}

/* A far smaller old file could not save as much as it costs to read the source ahead. */
bool basis_exists(const struct basis *b, size_t index) {
  enum { MOST_GROWTH = 16 };
  const struct copy_placement *at = &b->destination->placements[index];
  uint64_t bytes = manifest_entry(b->destination->manifest, index)->bytes;
  if (at->is_spared && at->old.bytes != bytes)
    return false;
  return destination_volume(b->destination, index) && bytes > 0 &&
         (at->resumed_bytes > 0 || (S_ISREG(at->old.mode) && at->old.bytes > bytes / MOST_GROWTH));
}

problem basis_changed(const char *path) {
  return text_format("%s changed on this machine during the copy", path);
}

/* ---- Hashing ---- */

/* Returns how many of the first `count` blocks it could read. */
static size_t hash_blocks(int fd, uint64_t file_bytes, size_t count, struct hash *hashes) {
  static char bytes[BLOCK_BYTES] __attribute__((aligned(4096)));
  for (size_t block = 0; block < count; block++) {
    size_t length = block_length(file_bytes, block);
    if (!file_read(fd, bytes, length, block * BLOCK_BYTES) || progress_add(length))
      return block;
    hashes[block] = hash_bytes(bytes, length);
  }
  return count;
}

static int open_basis(const char *path) {
  return open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
}

static bool is_still(int fd, const struct file_info *old) {
  struct stat now;
  return fstat(fd, &now) == 0 && now.st_ino == old->id.inode &&
         time_in_ns(now.st_ctim) == old->id.changed_ns;
}

/* A file that a program is writing is no basis, since it may not stay as it was read; unless it may
 * well be equal, and so stay that program's. Returns whether the hashes are whole and may be
 * cached. */
static bool read_old_file(int fd, const struct entry *e, const struct file_info *old, size_t count,
                          struct hash *hashes) {
  bool is_settled = seconds_since(old->id.changed_ns) > seconds_of_tick(old->id.changed_ns);
  enum storage storage = file_storage(fd);
  enum writers writers = file_writers(fd, storage);
  if (writers == WRITERS_SOME && old->bytes != e->bytes)
    return false;
  size_t read = hash_blocks(fd, old->bytes, count, hashes);
  if (is_still(fd, old))
    return read == block_count(old->bytes) && is_settled && storage == STORAGE_DISK &&
           writers == WRITERS_NONE;
  memset(hashes, 0, count * sizeof *hashes);
  return false;
}

static void hash_old_file(struct basis *b, size_t index, struct hash *hashes) {
  const struct file_info *old = &b->destination->placements[index].old;
  const struct entry *e = manifest_entry(b->destination->manifest, index);
  size_t count = block_count(MIN(old->bytes, e->bytes));
  const struct hash *cached = hash_cache_find(&b->cache, file_version_of(old));
  if (cached) {
    memcpy(hashes, cached, count * sizeof *hashes);
    hash_cache_add(&b->cache, file_version_of(old), cached);
    return;
  }
  char path[PATH_MAX];
  int fd = destination_locate(b->destination, index, path) ? open_basis(path) : -1;
  if (fd >= 0 && read_old_file(fd, e, old, count, hashes))
    hash_cache_add(&b->cache, file_version_of(old), hashes);
  descriptor_close(&fd);
}

static void hash_resumed_part(const struct basis *b, size_t index, struct hash *hashes) {
  uint64_t bytes = b->destination->placements[index].resumed_bytes;
  char path[PATH_MAX];
  int fd = destination_locate_part(b->destination, index, path) ? open_basis(path) : -1;
  memset(hashes, 0, block_count(bytes) * sizeof *hashes);
  hash_blocks(fd, bytes, block_count(bytes), hashes);
  descriptor_close(&fd);
}

problem basis_hash(struct basis *b, size_t index) {
  const struct entry *e = manifest_entry(b->destination->manifest, index);
  const struct copy_placement *at = &b->destination->placements[index];
  if (S_ISREG(at->old.mode) && at->resumed_bytes < e->bytes)
    hash_old_file(b, index, b->hashes + e->first_block);
  if (at->resumed_bytes > 0)
    hash_resumed_part(b, index, b->hashes + e->first_block);
  return progress_check();
}

/* ---- Choosing steps ---- */

static uint64_t count_needed_bytes(const struct basis *b, const struct entry *e) {
  uint64_t bytes = 0;
  for (size_t block = 0; block < block_count(e->bytes); block++)
    if (bitmap_has(b->needed, e->first_block + block))
      bytes += block_length(e->bytes, block);
  return bytes;
}

/* A lease would not keep out the programs of other machines that share the file. */
static bool is_worth_patching(const struct entry *e, const struct file_info *old, uint64_t needed) {
  return old->id.disk && old->bytes >= LEAST_PATCHED_FILE && old->bytes <= e->bytes &&
         old->mode == e->mode && needed <= MIN(MOST_PATCHED_BYTES, e->bytes / MOST_PATCHED_PART);
}

/* A file is changed where it lies only if it has no other name, which would change with it. */
static enum step_kind step_for_file(const struct basis *b, size_t index, uint64_t needed) {
  const struct entry *e = manifest_entry(b->destination->manifest, index);
  const struct copy_placement *at = &b->destination->placements[index];
  const struct file_info *old = &at->old;
  bool is_ours = old->user == b->user && (!(e->mode & S_ISGID) || old->group == getegid());
  if (!S_ISREG(old->mode) || !is_ours || at->resumed_bytes > 0)
    return at->kind;
  bool is_equal = needed == 0 && old->bytes == e->bytes;
  if (is_equal && old->mode == e->mode && time_in_ns(old->modified) == time_in_ns(e->modified))
    return STEP_NONE;
  if (old->names > 1)
    return STEP_REPLACE;
  if (is_equal)
    return STEP_TOUCH;
  char path[PATH_MAX];
  return is_worth_patching(e, old, needed) && destination_locate(b->destination, index, path) &&
                 patch_is_possible(path)
             ? STEP_PATCH
             : STEP_REPLACE;
}

static bool has_same_link(const struct copy_destination *d, size_t index) {
  const char *wanted = entry_target(d->manifest, manifest_entry(d->manifest, index));
  char path[PATH_MAX], target[PATH_MAX];
  return S_ISLNK(d->placements[index].old.mode) && destination_locate(d, index, path) &&
         readlink(path, target, sizeof target) == (ssize_t)strlen(wanted) &&
         !memcmp(target, wanted, strlen(wanted));
}

/* An equal file does not even get the source's mtime, or it would pass for a copy from then on. */
static void spare(struct basis *b, size_t index, struct copy_volume *v) {
  const struct copy_destination *d = b->destination;
  const struct entry *e = manifest_entry(d->manifest, index);
  struct copy_placement *at = &d->placements[index];
  bool is_equal = S_ISLNK(e->mode) ? has_same_link(d, index)
                                   : S_ISREG(e->mode) && S_ISREG(at->old.mode) &&
                                         at->old.bytes == e->bytes && count_needed_bytes(b, e) == 0;
  if (!is_equal && at->kind == STEP_REPLACE)
    texts_add(&b->spared, entry_path(d->manifest, e));
  for (size_t block = 0; block < block_count(e->bytes); block++)
    bitmap_remove(b->needed, e->first_block + block);
  at->kind = STEP_NONE;
  v->steps--;
}

static void choose_step(struct basis *b, size_t index, struct copy_volume *v) {
  const struct entry *e = manifest_entry(b->destination->manifest, index);
  struct copy_placement *at = &b->destination->placements[index];
  uint64_t needed = count_needed_bytes(b, e);
  if (S_ISREG(e->mode))
    at->kind = step_for_file(b, index, needed);
  else if (S_ISLNK(e->mode) && has_same_link(b->destination, index))
    at->kind = STEP_NONE;
  at->is_unchanged = at->kind == STEP_NONE;
  v->steps -= at->is_unchanged;
  if (at->kind == STEP_PATCH)
    v->bytes += 2 * needed + e->bytes - at->old.bytes;
  else if (at->kind != STEP_NONE && at->kind != STEP_TOUCH)
    v->bytes += e->bytes - at->resumed_bytes;
}

problem basis_compare(struct basis *b, const struct exchange *x, const struct hash *source) {
  const struct copy_destination *d = b->destination;
  struct bitmap wanted = bitmap_new(b->needed.count);
  for (size_t i = 0; i < manifest_count(d->manifest); i++) {
    const struct entry *e = manifest_entry(d->manifest, i);
    for (size_t block = 0; destination_volume(d, i) && block < block_count(e->bytes); block++)
      bitmap_add(wanted, e->first_block + block);
  }
  problem why = hash_tree_compare(x, source, b->hashes, wanted, b->needed);
  for (size_t i = 0; i < manifest_count(d->manifest) && !why; i++)
    if (destination_volume(d, i))
      (d->placements[i].is_spared ? spare : choose_step)(b, i, destination_volume(d, i));
  return why;
}

/* A change to a file that has no step is as good as one just after the copy, so looking at all of
 * them again is worth its time only if the copy has taken long. */
problem basis_verify(const struct basis *b, bool spares) {
  bool took_long = clock_now() > b->opened_at + SECONDS_OF_A_LONG_COPY;
  const struct copy_destination *d = b->destination;
  char path[PATH_MAX];
  struct file_info now;
  for (size_t i = 0; i < manifest_count(d->manifest); i++) {
    const struct copy_placement *at = &d->placements[i];
    bool stays =
        (at->is_unchanged && took_long) || at->kind == STEP_TOUCH || at->kind == STEP_PATCH;
    if ((stays || (spares && at->kind == STEP_REPLACE)) && destination_locate(d, i, path) &&
        (!file_lstat(path, &now) || now.id.inode != at->old.id.inode ||
         now.id.changed_ns != at->old.id.changed_ns))
      return basis_changed(path);
  }
  return NULL;
}
