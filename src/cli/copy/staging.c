#include "staging.h"

#include "cli/cli.h"
#include "cli/remote/channel.h"
#include "cli/remote/text.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <libgen.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

enum { MOST_OPEN_FOLDERS = 16, LEAST_EAGER_WRITE = 256 << 10 };

/* The top entry's name in the hidden folder. */
#define COPY "/copy"

static bool join(char path[PATH_MAX], const char *first, const char *second, const char *third) {
  if (snprintf(path, PATH_MAX, "%s%s%s", first, second, third) < PATH_MAX)
    return true;
  errno = ENAMETOOLONG;
  return false;
}

static problem cannot_write(const struct staging *s, const char *path) {
  const char *cause = strerror(errno);
  return text_format("cannot write %s%s: %s", s->destination, path, cause);
}

static int remove_one(const char *path, __attribute__((unused)) const struct stat *about,
                      __attribute__((unused)) int kind, __attribute__((unused)) struct FTW *place) {
  remove(path);
  return 0;
}

static void remove_tree(const char *path) {
  nftw(path, remove_one, MOST_OPEN_FOLDERS, FTW_DEPTH | FTW_PHYS | FTW_MOUNT);
}

/* Returns a descriptor, or -1 if somebody holds the lock. */
static int lock_folder(const char *path) {
  int fd = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
  if (fd >= 0 && flock(fd, LOCK_EX | LOCK_NB) && errno == EWOULDBLOCK)
    close_once(&fd);
  return fd;
}

static void remove_leftovers(const char *parent) {
  DIR *folder = opendir(parent);
  if (!folder)
    return;
  char path[PATH_MAX];
  for (const struct dirent *entry; (entry = readdir(folder));) {
    if (!text_starts_with(entry->d_name, STAGING_PREFIX) || !join(path, parent, "/", entry->d_name))
      continue;
    int lock = lock_folder(path);
    if (lock >= 0)
      remove_tree(path);
    close_once(&lock);
  }
  closedir(folder);
}

bool is_folder(const char *path) {
  struct stat about;
  return stat(path, &about) == 0 && S_ISDIR(about.st_mode);
}

static void make_folders(const char *path) {
  char *partial = text_format("%s/", path);
  for (char *slash = strchr(partial + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
    *slash = '\0';
    mkdir(partial, ACCESSPERMS);
    *slash = '/';
  }
}

/* A folder that is there already may be a file system of its own, so the copy waits inside it. */
void staging_prepare(struct staging *s, const char *destination) {
  *s = (struct staging){destination, .lock = -1, .fd = -1};
  s->parent = is_folder(destination) ? destination : dirname(text_format("%s", destination));
  make_folders(s->parent);
  remove_leftovers(s->parent);
}

problem staging_open(struct staging *s, uint64_t bytes) {
  char *folder = text_format("%s/" STAGING_PREFIX "XXXXXX", s->parent);
  if (!mkdtemp(folder))
    return cannot_write(s, "");
  s->folder = folder;
  s->lock = lock_folder(folder);
  struct statvfs disk;
  if (s->lock < 0 || fstatvfs(s->lock, &disk))
    return cannot_write(s, "");
  uint64_t room = (uint64_t)(geteuid() == 0 ? disk.f_bfree : disk.f_bavail) * disk.f_frsize;
  if (disk.f_blocks > 0 && room < bytes)
    return text_format("no space: the copy needs %s, and the disk of %s has %s free",
                       cli_size(bytes).text, s->parent, cli_size(room).text);
  return NULL;
}

/* Finds out now what would stop the commit half-way. */
static problem check_place(const struct staging *s, const struct entry *entry) {
  char path[PATH_MAX];
  struct stat old;
  if (!join(path, s->destination, entry->path, ""))
    return cannot_write(s, entry->path);
  bool wants_folder = S_ISDIR(entry->head.mode), is_top = !*entry->path;
  if (wants_folder && is_top ? stat(path, &old) : lstat(path, &old))
    return errno == ENOENT ? NULL : cannot_write(s, entry->path);
  if (wants_folder != S_ISDIR(old.st_mode))
    return text_format("%s is %sa folder, and what would replace it is%s", path,
                       wants_folder ? "not " : "", wants_folder ? "" : " not");
  if (wants_folder)
    return access(path, W_OK | X_OK) ? cannot_write(s, entry->path) : NULL;
  if (!S_ISREG(old.st_mode) && !S_ISLNK(old.st_mode))
    return text_format("%s is a device, a pipe or a socket, and will not be replaced", path);
  return NULL;
}

static bool is_sound(const struct entry *entry) {
  const struct entry_head *head = &entry->head;
  if ((*entry->path && *entry->path != '/') || strstr(entry->path, "/../"))
    return false;
  return S_ISREG(head->mode) || (S_ISLNK(head->mode) && head->bytes < PATH_MAX) ||
         (S_ISDIR(head->mode) && head->bytes == 0);
}

problem staging_begin(struct staging *s, const struct entry *entry) {
  if (!is_sound(entry))
    return "what arrived was damaged on the way";
  s->entry = entry;
  s->done = 0;
  problem why = check_place(s, entry);
  if (why)
    return why;
  char path[PATH_MAX];
  mode_t mode = entry->head.mode;
  bool is_made = join(path, s->folder, COPY, entry->path);
  if (is_made && S_ISDIR(mode)) {
    is_made = mkdir(path, S_IRWXU) == 0;
    chmod(path, (mode & ACCESSPERMS) | S_IRWXU);
  } else if (is_made && S_ISREG(mode)) {
    s->fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR);
    is_made = s->fd >= 0;
  }
  return is_made ? NULL : cannot_write(s, entry->path);
}

/* The disk works while the cables do, so little is left for the flush. What has reached it leaves
 * the page cache, so a large copy reuses a few pages, and pushes out nobody else's. */
static void write_behind(const struct staging *s, size_t length) {
  sync_file_range(s->fd, (off_t)s->done, (off_t)length, SYNC_FILE_RANGE_WRITE);
  posix_fadvise(s->fd, 0, (off_t)s->done, POSIX_FADV_DONTNEED);
}

problem staging_write(struct staging *s, const char *bytes, size_t length) {
  if (S_ISLNK(s->entry->head.mode)) {
    memcpy(s->link + s->done, bytes, length);
    s->done += length;
    return NULL;
  }
  for (size_t written = 0; written < length;) {
    ssize_t part = write(s->fd, bytes + written, length - written);
    if (part < 0)
      return cannot_write(s, s->entry->path);
    written += part;
  }
  if (length >= LEAST_EAGER_WRITE)
    write_behind(s, length);
  s->done += length;
  return NULL;
}

/* Some file systems keep neither modes nor times, which is no reason to fail. */
static bool close_file(struct staging *s) {
  const struct entry_head *head = &s->entry->head;
  fchmod(s->fd, head->mode & ACCESSPERMS);
  futimens(s->fd,
           (struct timespec[]){{.tv_nsec = UTIME_OMIT}, {head->modified_s, head->modified_ns}});
  bool is_alone = !*s->entry->path;
  if (is_alone && fsync(s->fd))
    return false;
  int fd = s->fd;
  s->fd = -1;
  return close(fd) == 0;
}

problem staging_end(struct staging *s) {
  char path[PATH_MAX];
  bool is_done = true;
  if (S_ISREG(s->entry->head.mode)) {
    is_done = close_file(s);
  } else if (S_ISLNK(s->entry->head.mode)) {
    s->link[s->done] = '\0';
    is_done = join(path, s->folder, COPY, s->entry->path) && symlink(s->link, path) == 0;
  }
  return is_done ? NULL : cannot_write(s, s->entry->path);
}

/* One call for a whole folder is far quicker than one for each of many small files. */
problem staging_flush(struct staging *s) {
  if (is_folder(text_format("%s" COPY, s->folder)) && syncfs(s->lock))
    return cannot_write(s, "");
  return NULL;
}

/* Both paths grow by a name while a folder is merged, and are then as they were. */
static bool move(char from[PATH_MAX], char to[PATH_MAX]) {
  struct stat about;
  if (lstat(from, &about))
    return false;
  if (!S_ISDIR(about.st_mode) || !is_folder(to)) {
    if (rename(from, to) == 0)
      return true;
    if (errno != ENOTEMPTY && errno != EEXIST) /* as when machines share a disk */
      return false;
  }
  DIR *folder = opendir(from);
  bool is_moved = folder;
  char *from_end = from + strlen(from), *to_end = to + strlen(to);
  for (const struct dirent *entry; is_moved && (entry = readdir(folder));) {
    if (!strcmp(entry->d_name, ".") || !strcmp(entry->d_name, ".."))
      continue;
    snprintf(from_end, from + PATH_MAX - from_end, "/%s", entry->d_name);
    snprintf(to_end, to + PATH_MAX - to_end, "/%s", entry->d_name);
    is_moved = move(from, to);
  }
  if (folder)
    closedir(folder);
  if (is_moved)
    *from_end = *to_end = '\0';
  return is_moved;
}

problem staging_commit(struct staging *s) {
  char from[PATH_MAX], to[PATH_MAX] = "";
  if (!join(from, s->folder, COPY, "") || !join(to, s->destination, "", "") || !move(from, to)) {
    const char *cause = strerror(errno);
    return text_format("cannot move %s into place: %s", to, cause);
  }
  int parent = open(s->parent, O_RDONLY | O_CLOEXEC);
  if (parent >= 0)
    fsync(parent);
  close_once(&parent);
  return NULL;
}

void staging_discard(struct staging *s) {
  if (!s->folder)
    return;
  close_once(&s->fd);
  remove_tree(s->folder);
  close_once(&s->lock);
  s->folder = NULL;
}
