#include "staging.h"

#include "cli/text.h"
#include "journal.h"
#include "os/descriptors.h"

#include <dirent.h>
#include <fcntl.h>
#include <ftw.h>
#include <inttypes.h>
#include <isa-l/crc64.h>
#include <libgen.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

enum { MOST_OPEN_FOLDERS = 16, LEAST_BYTES_TO_RESUME = 4 << 20, SECONDS_TO_KEEP = 7 * 24 * 3600 };

/* How the path of every staging folder for that place starts. */
static const char *path_start(const char *folder, const char *place) {
  uint64_t key = crc64_ecma_refl(0, (const unsigned char *)place, strlen(place));
  return text_format("%s/" STAGING_PREFIX "%08" PRIx32 "-", folder, (uint32_t)key);
}

struct staging staging_name(const char *folder, const char *place, const char *job,
                            uint64_t contents) {
  return (struct staging){
      text_format("%s%s-%08" PRIx32, path_start(folder, place), job, (uint32_t)contents), -1};
}

uint64_t staged_number(const struct manifest *m, size_t index) {
  const char *path = entry_path(m, manifest_entry(m, index));
  return hash_bytes(path, strlen(path)).low;
}

bool staged_entry_path(char path[PATH_MAX], const char *staging, const struct manifest *m,
                       size_t index, size_t move) {
  const char *inside =
      entry_path(m, manifest_entry(m, index)) + strlen(entry_path(m, manifest_entry(m, move)));
  return journal_staged_path(path, staging, staged_number(m, move), inside);
}

bool staged_part_path(char path[PATH_MAX], const char *staging, const struct manifest *m,
                      size_t index) {
  return path_format(path, "%s/part-%" PRIu64, staging, staged_number(m, index));
}

/* A file and not the folder, since only such a lock is seen by other clients of NFS. */
static int open_lock(const char *staging) {
  return open(text_format("%s/lock", staging), O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC,
              S_IRUSR | S_IWUSR);
}

static int make_private(const char *path) { return mkdir(path, S_IRWXU); }

/* The copy of a read-only folder is read-only, and yet its staging folder may have to be in it. */
static bool change_in_own_folder(int (*change)(const char *path), const char *path) {
  if (change(path) == 0)
    return true;
  int error = errno;
  const char *parent = dirname(text_format("%s", path));
  struct stat about;
  if (error == EACCES && stat(parent, &about) == 0 && !(about.st_mode & S_IWUSR) &&
      chmod(parent, about.st_mode | S_IWUSR) == 0) {
    error = change(path) ? errno : 0;
    chmod(parent, about.st_mode);
  }
  errno = error;
  return error == 0;
}

bool staging_create(struct staging *s) {
  if (!change_in_own_folder(make_private, s->path))
    return errno == EEXIST;
  s->lock = open_lock(s->path);
  if (s->lock >= 0) {
    flock(s->lock, LOCK_EX); /* a file system without locks is no reason to fail */
    return true;
  }
  int error = errno;
  change_in_own_folder(rmdir, s->path);
  errno = error;
  return false;
}

/* On a full disk the lock's file may never have been made, and then the folder is empty. */
problem staging_adopt(struct staging *s, const char *path) {
  *s = (struct staging){path, -1};
  if (change_in_own_folder(rmdir, path))
    return NULL;
  s->lock = open_lock(path);
  if (s->lock < 0)
    return errno == ENOENT ? NULL : cannot("open", path);
  flock(s->lock, LOCK_EX);
  return NULL;
}

/* NFS cannot remove a file that is open, so the lock goes before the files. Once the journal has
 * gone, it does no harm if two processes remove them. */
problem staging_finish(struct staging *s, enum decision decision) {
  if (s->lock < 0)
    return NULL;
  problem why = decision == UNDO_COPY ? journal_undo(s->path) : NULL;
  why = why ? why : journal_remove(s->path);
  descriptor_close(&s->lock);
  if (why)
    return why;
  folder_empty(s->path);
  return change_in_own_folder(rmdir, s->path) || errno == ENOENT ? NULL : cannot("remove", s->path);
}

static uint64_t bytes_found; /* since nftw passes no context */

static int has_found_enough(__attribute__((unused)) const char *path, const struct stat *about,
                            int kind, __attribute__((unused)) struct FTW *place) {
  bytes_found += kind == FTW_F ? about->st_size : 0;
  return bytes_found >= LEAST_BYTES_TO_RESUME;
}

static bool is_worth_resuming(const char *staging) {
  bytes_found = 0;
  return journal_is_planned(staging) &&
         nftw(staging, has_found_enough, MOST_OPEN_FOLDERS, FTW_PHYS) > 0;
}

bool staging_leave(struct staging *s) {
  if (s->lock < 0 || !is_worth_resuming(s->path))
    return false;
  descriptor_close(&s->lock);
  return true;
}

/* Only this user's, since a journal says which files to move. */
static struct texts list_staging_folders(const char *folder) {
  struct texts paths = {0};
  DIR *listing = opendir(*folder ? folder : "/");
  if (!listing)
    return paths;
  struct stat about;
  for (const struct dirent *child; (child = readdir(listing));)
    if (text_starts_with(child->d_name, STAGING_PREFIX) &&
        fstatat(dirfd(listing), child->d_name, &about, AT_SYMLINK_NOFOLLOW) == 0 &&
        S_ISDIR(about.st_mode) && about.st_uid == geteuid())
      texts_add(&paths, text_format("%s/%s", folder, child->d_name));
  closedir(listing);
  return paths;
}

/* Fails if the folder's owner is alive. */
static bool take_abandoned(struct staging *s, const char *path) {
  *s = (struct staging){path, open_lock(path)};
  if (s->lock < 0)
    rmdir(path);
  else if (flock(s->lock, LOCK_EX | LOCK_NB))
    descriptor_close(&s->lock);
  return s->lock >= 0;
}

static bool has_expired(const char *staging) {
  struct file_info info;
  return file_stat(staging, &info) && seconds_since(time_in_ns(info.modified)) > SECONDS_TO_KEEP;
}

static problem undo_crashed_in(const char *folder, const char *top, bool *has_undone) {
  struct texts paths = list_staging_folders(folder);
  problem why = NULL;
  for (size_t i = 0; i < paths.count && !why; i++) {
    struct staging s;
    if (!journal_is_half_installed(paths.items[i]) || !take_abandoned(&s, paths.items[i]))
      continue;
    if (journal_is_half_installed(s.path) && journal_reaches(s.path, top)) {
      why = staging_finish(&s, UNDO_COPY);
      *has_undone = true;
    }
    descriptor_close(&s.lock);
  }
  return why ? text_format("cannot undo a copy that a crash cut short: %s", why) : NULL;
}

problem staging_undo_crashed(const char *top, const struct manifest *m, bool *has_undone) {
  char path[PATH_MAX];
  problem why = NULL;
  for (const char *end = top; *end && !why; end = strchrnul(end + 1, '/'))
    if (path_format(path, "%.*s", (int)(end - top), top))
      why = undo_crashed_in(path, top, has_undone);
  for (size_t i = 0; i < manifest_count(m) && !why; i++) {
    const struct entry *e = manifest_entry(m, i);
    if (S_ISDIR(e->mode) && path_format(path, "%s%s", top, entry_path(m, e)))
      why = undo_crashed_in(path, *top ? top : "/", has_undone);
  }
  return why;
}

void staging_clean_up(const char *folder, const char *place, struct texts *leftovers) {
  struct texts paths = list_staging_folders(folder);
  for (size_t i = 0; i < paths.count; i++) {
    struct staging s;
    if (!take_abandoned(&s, paths.items[i]))
      continue;
    bool is_for_place = text_starts_with(s.path, path_start(folder, place));
    bool is_idle = !journal_is_half_installed(s.path);
    if (is_idle && (!is_worth_resuming(s.path) || (!is_for_place && has_expired(s.path))))
      staging_finish(&s, KEEP_COPY);
    else if (is_idle && is_for_place)
      texts_add_once(leftovers, s.path);
    descriptor_close(&s.lock);
  }
}

void staging_remove_leftover(const char *path) {
  struct staging s;
  if (take_abandoned(&s, path))
    staging_finish(&s, KEEP_COPY);
}

bool staging_has_other_copy(const char *folder, const char *place, const char *job) {
  struct texts paths = list_staging_folders(folder);
  const char *start = path_start(folder, place);
  bool has_other_copy = false;
  for (size_t i = 0; i < paths.count && !has_other_copy; i++) {
    const char *path = paths.items[i];
    if (!text_starts_with(path, start) || text_starts_with(path + strlen(start), job))
      continue;
    int lock = open(text_format("%s/lock", path), O_RDONLY | O_CLOEXEC);
    has_other_copy = lock >= 0 && flock(lock, LOCK_SH | LOCK_NB) && errno == EWOULDBLOCK;
    descriptor_close(&lock);
  }
  return has_other_copy;
}
