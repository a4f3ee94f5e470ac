#include "source.h"

#include "cli/cli.h"

#include <fcntl.h>
#include <isa-l/crc64.h>
#include <signal.h>
#include <sys/inotify.h>
#include <time.h>
#include <unistd.h>

enum { NS_A_SECOND = 1000000000 };

/* The kernel stamps a change at most 10 ms early, and FAT rounds that down to 2 s. */
#define SECONDS_A_TICK 0.02
#define SECONDS_A_COARSE_TICK 2.02

/* Past this age, writeback has made a mapped file's next write set its ctime. It also allows for a
 * file server's clock. */
enum { SECONDS_RECENT = 60 };

static bool is_recent(const struct entry *e) {
  return (time_t)(e->id.changed_ns / NS_A_SECOND) > time(NULL) - SECONDS_RECENT;
}

static double seconds_of_tick(const struct manifest *m) {
  for (size_t i = 0; i < manifest_count(m); i++)
    if (manifest_entry(m, i)->id.changed_ns % NS_A_SECOND == 0 && is_recent(manifest_entry(m, i)))
      return SECONDS_A_COARSE_TICK;
  return SECONDS_A_TICK;
}

problem source_open(struct source_reader *s, const char *path, bool follows_links,
                    struct manifest *m) {
  *s = (struct source_reader){path, follows_links, m, .fd = -1, .watcher = -1};
  signal(SIGIO, SIG_IGN); /* which the breaking of a lease sends */
  problem why = scan_source(path, follows_links, m);
  s->readable_at = clock_now() + seconds_of_tick(m);
  return why;
}

static void wait_out_tick(const struct source_reader *s) {
  while (clock_now() < s->readable_at)
    usleep(1000);
}

/* The kernel refuses a read lease on a file that is open for writing, with EAGAIN. It gives other
 * errors where it will not tell, as for another user's file. */
static bool has_no_writer(int fd) {
  return fcntl(fd, F_SETLEASE, F_RDLCK) == 0 && fcntl(fd, F_SETLEASE, F_UNLCK) == 0;
}

static problem changed(const struct source_reader *s) {
  return scan_changed(s->path, entry_path(s->manifest, manifest_entry(s->manifest, s->index)));
}

static bool locate(const struct source_reader *s, char path[PATH_MAX]) {
  return path_format(path, "%s%s", s->path,
                     entry_path(s->manifest, manifest_entry(s->manifest, s->index)));
}

/* A link on the way may have led elsewhere for a moment, which neither list would show. */
static problem check_file(const struct source_reader *s) {
  const struct entry *e = manifest_entry(s->manifest, s->index);
  struct stat now;
  bool is_as_listed =
      fstat(s->fd, &now) == 0 && now.st_ino == e->id.inode && (uint64_t)now.st_size == e->bytes &&
      (uint64_t)now.st_ctim.tv_sec * NS_A_SECOND + now.st_ctim.tv_nsec == e->id.changed_ns;
  return is_as_listed ? NULL : changed(s);
}

/* It does not block, since a pipe may have taken the file's place. */
static problem open_file(struct source_reader *s, size_t index) {
  char path[PATH_MAX];
  s->index = index;
  s->checksum = 0;
  s->fd = locate(s, path) ? open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC) : -1;
  if (s->fd < 0 && errno == EWOULDBLOCK) /* a file server holds a lease, and must give it up */
    s->fd = open(path, O_RDONLY | O_CLOEXEC);
  if (s->fd < 0)
    return errno == ENOENT || errno == ENOTDIR ? changed(s) : cannot("read", path);
  return NULL;
}

/* The watch comes first, so that no writer slips in between. */
static bool watch_file(struct source_reader *s) {
  char path[PATH_MAX];
  if (s->watcher < 0)
    s->watcher = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
  int watch = locate(s, path) ? inotify_add_watch(s->watcher, path, IN_CLOSE_WRITE) : -1;
  if (watch < 0 || !has_no_writer(s->fd))
    return false;
  LASTING_PUSH(&s->watched, (struct watched_file){s->index, watch});
  return true;
}

static bool may_have_writer(struct source_reader *s) {
  enum storage storage = file_storage(s->fd);
  if (storage == STORAGE_MEMORY)
    return !watch_file(s);
  return !has_no_writer(s->fd) && ((errno == EAGAIN && storage != STORAGE_SERVER) ||
                                   is_recent(manifest_entry(s->manifest, s->index)));
}

problem source_begin(struct source_reader *s, size_t index) {
  wait_out_tick(s);
  problem why = open_file(s, index);
  s->has_writer = !why && may_have_writer(s);
  return why;
}

problem source_read(struct source_reader *s, char *bytes, size_t length) {
  size_t got = 0;
  ssize_t part = 1;
  while (got < length && (part = read(s->fd, bytes + got, length - got)) > 0)
    got += part;
  int error = errno;
  problem why = check_file(s);
  if (why || part == 0)
    return changed(s);
  if (part < 0) {
    char path[PATH_MAX];
    locate(s, path);
    errno = error;
    return cannot("read", path);
  }
  if (s->has_writer)
    s->checksum = crc64_ecma_refl(s->checksum, (const unsigned char *)bytes, length);
  return NULL;
}

void source_end(struct source_reader *s) {
  if (s->has_writer)
    LASTING_PUSH(&s->reread, (struct checked_file){s->index, s->checksum});
  descriptor_close(&s->fd);
}

static problem read_again(struct source_reader *s, const struct checked_file *file) {
  static char bytes[1 << 18];
  problem why = open_file(s, file->index);
  s->has_writer = true;
  for (uint64_t left = manifest_entry(s->manifest, file->index)->bytes; left > 0 && !why;) {
    size_t part = MIN(left, sizeof bytes);
    why = source_read(s, bytes, part);
    left -= part;
  }
  descriptor_close(&s->fd);
  return why || s->checksum == file->checksum ? why : changed(s);
}

/* A writer either has the file open still, or has closed it. */
static problem check_watched(struct source_reader *s) {
  problem why = NULL;
  for (size_t i = 0; i < s->watched.count && !why; i++) {
    why = open_file(s, s->watched.items[i].index);
    why = why || has_no_writer(s->fd) ? why : changed(s);
    descriptor_close(&s->fd);
  }
  for (struct inotify_event event; !why && read(s->watcher, &event, sizeof event) > 0;) {
    for (size_t i = 0; i < s->watched.count && !why; i++) {
      s->index = s->watched.items[i].index;
      why =
          s->watched.items[i].watch == event.wd || (event.mask & IN_Q_OVERFLOW) ? changed(s) : NULL;
    }
  }
  s->watched.count = 0;
  return why;
}

problem source_verify(struct source_reader *s) {
  wait_out_tick(s);
  problem why = check_watched(s);
  for (size_t i = 0; i < s->reread.count && !why; i++)
    why = read_again(s, &s->reread.items[i]);
  s->reread.count = 0;
  struct manifest now = {0};
  if (!why)
    why = scan_source(s->path, s->follows_links, &now);
  const char *path = why ? NULL : manifest_difference(s->manifest, &now);
  manifest_free(&now);
  return path ? scan_changed(s->path, path) : why;
}
