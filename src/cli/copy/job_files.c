#include "job_files.h"

#include "base/util.h"
#include "cli/storage/state_folder.h"
#include "os/descriptors.h"

#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

/* It holds keys, the newest last. The number is the version of copy_key. */
#define RECORD "copies-1"

enum { MOST_COPIES = 1 << 17 };

/* A file server stamps files by its own clock. */
#define SERVER_SKEW_NS UINT64_C(2000000000)

/* ---- The record of copies ---- */

/* Without the ctime, which changes when a later copy is undone. */
static uint64_t copy_key(const char *path, const struct file_info *info) {
  const uint64_t parts[] = {hash_bytes(path, strlen(path)).low, info->bytes,
                            time_in_ns(info->modified)};
  return hash_bytes(parts, sizeof parts).low;
}

/* Locks the record. The keys have room for `more`. */
static uint64_t *read_keys(int fd, size_t more, size_t *count) {
  flock(fd, LOCK_EX);
  off_t bytes = lseek(fd, 0, SEEK_END);
  *count = bytes > 0 ? MIN(MOST_COPIES, (size_t)bytes / sizeof(uint64_t)) : 0;
  uint64_t *keys = lasting_alloc(*count + more + 1, sizeof *keys);
  if (!file_read(fd, keys, *count * sizeof *keys, 0))
    *count = 0;
  return keys;
}

static void add_keys(const uint64_t *added, size_t more) {
  int fd = more > 0 ? state_open(RECORD, true) : -1;
  if (fd < 0)
    return;
  size_t count;
  uint64_t *keys = read_keys(fd, more, &count);
  memcpy(keys + count, added, more * sizeof *keys);
  size_t kept = MIN(MOST_COPIES, count + more);
  file_write(fd, keys + count + more - kept, kept * sizeof *keys, 0);
  close(fd);
}

static int by_value(const void *a, const void *b) {
  return COMPARE(*(const uint64_t *)a, *(const uint64_t *)b);
}

static bool is_copy(const struct job_files *j, uint64_t key) {
  return j->copy_count > 0 && bsearch(&key, j->copies, j->copy_count, sizeof key, by_value);
}

problem job_files_open(struct job_files *j, bool creates) {
  *j = (struct job_files){0};
  int fd = state_open(RECORD, false);
  if (fd >= 0) {
    j->copies = read_keys(fd, 0, &j->copy_count);
    qsort(j->copies, j->copy_count, sizeof *j->copies, by_value);
  }
  descriptor_close(&fd);
  return job_times_read(&j->times, creates);
}

/* ---- Judging a file ---- */

static bool is_in_job(const struct job_files *j, const struct file_info *info, uint64_t stamp_ns) {
  uint64_t skew = info->id.disk ? 0 : SERVER_SKEW_NS;
  uint64_t tick = (uint64_t)(seconds_of_tick(info->id.changed_ns) * 1e9);
  return job_times_overlap(
      &j->times, (struct time_span){stamp_ns - MIN(skew, stamp_ns), stamp_ns + tick + skew});
}

/* A job may give its file any mtime, and a later chmod or link moves the ctime; so either counts.
 * No write here leaves an mtime that is after the ctime. */
static bool changed_in_job(const struct job_files *j, const struct file_info *info) {
  uint64_t changed = info->id.changed_ns, modified = time_in_ns(info->modified);
  return is_in_job(j, info, changed) || (modified < changed && is_in_job(j, info, modified));
}

bool job_files_have(const struct job_files *j, const char *path, const struct file_info *info) {
  return changed_in_job(j, info) && !is_copy(j, copy_key(path, info));
}

/* ---- A copy's part ---- */

problem job_files_spare(struct copy_destination *d) {
  struct job_files j;
  problem why = job_files_open(&j, true);
  if (why)
    return text_format("--sync cannot tell which files a job wrote here: %s. `rondo cp "
                       "--gitignore` copies every changed file, including those that jobs wrote",
                       why);
  char path[PATH_MAX];
  for (size_t i = 0; i < manifest_count(d->manifest); i++) {
    struct copy_placement *at = &d->placements[i];
    if (at->kind == STEP_REPLACE && destination_locate(d, i, path))
      at->is_spared = job_files_have(&j, path, &at->old);
    else if (at->kind == STEP_INSIDE) /* a folder that would take a link's place */
      at->is_spared = d->placements[at->move].is_spared;
  }
  return NULL;
}

/* Fails if a program has written there since. A file system may have rounded the mtime down. */
static bool find_copied(const struct copy_destination *d, size_t index, const char *path,
                        struct file_info *info) {
  const struct entry *e = manifest_entry(d->manifest, index);
  const struct copy_placement *at = &d->placements[index];
  *info = at->old;
  if (at->is_unchanged)
    return true;
  if (!destination_volume(d, index) || S_ISDIR(e->mode) || !file_lstat(path, info) ||
      info->id.inode != at->new_inode)
    return false;
  return S_ISLNK(e->mode) ||
         (info->bytes == e->bytes && time_in_ns(info->modified) <= time_in_ns(e->modified) &&
          info->modified.tv_sec == e->modified.tv_sec);
}

/* With a server's skew, a job that is yet to start may seem to have written the file. */
void job_files_note_copy(const struct copy_destination *d, bool notes_all) {
  struct job_files j;
  if (!d->top || job_files_open(&j, false))
    return;
  VECTOR(uint64_t) keys = {0};
  char path[PATH_MAX];
  struct file_info info;
  for (size_t i = 0; i < manifest_count(d->manifest); i++)
    if (destination_locate(d, i, path) && find_copied(d, i, path, &info) &&
        (notes_all || !info.id.disk || changed_in_job(&j, &info)) &&
        !is_copy(&j, copy_key(path, &info)))
      LASTING_PUSH(&keys, copy_key(path, &info));
  add_keys(keys.items, keys.count);
}
