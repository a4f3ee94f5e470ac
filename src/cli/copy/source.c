#include "source.h"

#include "cli/cli.h"
#include "progress.h"
#include "staging.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/inotify.h>
#include <unistd.h>

/* Past this age, writeback has made a mapped file's next write set its ctime. It also allows for a
 * file server's clock. */
enum { SECONDS_RECENT = 60 };

static bool is_recent(const struct entry *e) {
  return seconds_since(e->id.changed_ns) < SECONDS_RECENT;
}

static struct file_version version_of(const struct entry *e) {
  return (struct file_version){e->id, e->bytes, e->modified};
}

static bool locate(const struct source_reader *s, char path[PATH_MAX]) {
  return path_format(path, "%s%s", s->options.path,
                     entry_path(s->manifest, manifest_entry(s->manifest, s->index)));
}

/* A file in the cache could be read then, and a new mode would have given it another ctime. */
static problem look_up_file(struct source_reader *s) {
  const struct entry *e = manifest_entry(s->manifest, s->index);
  const struct hash *hashes = hash_cache_find(&s->cache, version_of(e));
  char path[PATH_MAX];
  if (!hashes)
    return locate(s, path) && access(path, R_OK) && errno != ENOENT ? cannot("read", path) : NULL;
  memcpy(s->hashes + e->first_block, hashes, block_count(e->bytes) * sizeof *hashes);
  LASTING_PUSH(&s->cacheable, s->index);
  return NULL;
}

problem source_open(struct source_reader *s, struct scan_options options, struct manifest *m) {
  *s = (struct source_reader){options, m, .fd = -1, .watcher = -1};
  char real[PATH_MAX];
  if (!realpath(options.path, real))
    return cannot("read", options.path);
  bool has_undone = false;
  problem why = scan_source(&options, m);
  why = why ? why : staging_undo_crashed(real, m, &has_undone);
  if (!why && has_undone) {
    manifest_free(m);
    why = scan_source(&options, m);
  }
  double listed_at = clock_now();
  s->hashes = lasting_alloc(manifest_block_count(m), sizeof *s->hashes);
  hash_cache_open(&s->cache, text_format("%s", real));
  for (; s->index < manifest_count(m) && !why; s->index++) {
    const struct entry *e = manifest_entry(m, s->index);
    if (is_recent(e))
      s->readable_at = MAX(s->readable_at, listed_at + seconds_of_tick(e->id.changed_ns));
    why = S_ISREG(e->mode) ? look_up_file(s) : NULL;
  }
  return why;
}

static void wait_out_tick(const struct source_reader *s) {
  while (clock_now() < s->readable_at)
    usleep(1000);
}

static problem changed(const struct source_reader *s) {
  return scan_changed(s->options.path,
                      entry_path(s->manifest, manifest_entry(s->manifest, s->index)));
}

/* A link on the way may have led elsewhere for a moment, which neither list would show. */
static problem check_file(const struct source_reader *s) {
  const struct entry *e = manifest_entry(s->manifest, s->index);
  struct stat now;
  bool is_as_listed = fstat(s->fd, &now) == 0 && now.st_ino == e->id.inode &&
                      (uint64_t)now.st_size == e->bytes &&
                      time_in_ns(now.st_ctim) == e->id.changed_ns;
  return is_as_listed ? NULL : changed(s);
}

/* It does not block, since a pipe may have taken the file's place. */
static problem open_file(struct source_reader *s, size_t index) {
  char path[PATH_MAX];
  s->index = index;
  descriptor_close(&s->fd);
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
  if (watch < 0 || file_writers(s->fd, STORAGE_MEMORY) != WRITERS_NONE)
    return false;
  LASTING_PUSH(&s->watched, (struct watched_file){s->index, watch});
  return true;
}

/* Before a file is first read: decides how a change to it would come to light. */
static void guard_file(struct source_reader *s) {
  wait_out_tick(s);
  enum storage storage = file_storage(s->fd);
  if (storage == STORAGE_MEMORY && watch_file(s))
    return;
  enum writers writers = storage == STORAGE_MEMORY ? WRITERS_SOME : file_writers(s->fd, storage);
  if (writers == WRITERS_SOME ||
      (writers == WRITERS_UNKNOWN && is_recent(manifest_entry(s->manifest, s->index))))
    LASTING_PUSH(&s->reread, s->index);
  else if (storage == STORAGE_DISK)
    LASTING_PUSH(&s->cacheable, s->index);
}

static problem read_block(const struct source_reader *s, size_t block, char *bytes, size_t length) {
  int error = file_read(s->fd, bytes, length, block * BLOCK_BYTES) ? 0 : errno;
  if (check_file(s) || error == ENODATA)
    return changed(s);
  if (!error)
    return NULL;
  char path[PATH_MAX];
  locate(s, path);
  errno = error;
  return cannot("read", path);
}

problem source_read(struct source_reader *s, size_t index, size_t block, char *bytes) {
  const struct entry *e = manifest_entry(s->manifest, index);
  struct hash *known = &s->hashes[e->first_block + block];
  size_t length = block_length(e->bytes, block);
  problem why = s->fd >= 0 && s->index == index ? NULL : open_file(s, index);
  if (!why && block == 0 && !hash_is_known(*known))
    guard_file(s);
  why = why ? why : read_block(s, block, bytes, length);
  if (why)
    return why;
  struct hash hash = hash_bytes(bytes, length);
  if (hash_is_known(*known) && !hash_equal(*known, hash))
    return changed(s);
  *known = hash;
  return NULL;
}

static problem read_file(struct source_reader *s, size_t index) {
  static char bytes[BLOCK_BYTES] __attribute__((aligned(4096)));
  uint64_t length = manifest_entry(s->manifest, index)->bytes;
  problem why = NULL;
  for (size_t block = 0; block < block_count(length) && !why; block++) {
    why = source_read(s, index, block, bytes);
    why = why ? why : progress_add(block_length(length, block));
  }
  return why;
}

bool source_knows(const struct source_reader *s, size_t index) {
  const struct entry *e = manifest_entry(s->manifest, index);
  return e->bytes == 0 || hash_is_known(s->hashes[e->first_block]);
}

problem source_hash(struct source_reader *s, size_t index) {
  return source_knows(s, index) ? NULL : read_file(s, index);
}

/* A writer either has the file open still, or has closed it. */
static problem check_watched(struct source_reader *s) {
  problem why = NULL;
  for (size_t i = 0; i < s->watched.count && !why; i++) {
    why = open_file(s, s->watched.items[i].index);
    why = why || file_writers(s->fd, STORAGE_MEMORY) == WRITERS_NONE ? why : changed(s);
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
  descriptor_close(&s->fd);
  problem why = check_watched(s);
  for (size_t i = 0; i < s->reread.count && !why; i++)
    why = read_file(s, s->reread.items[i]);
  descriptor_close(&s->fd);
  s->reread.count = 0;
  struct manifest now = {0};
  if (!why)
    why = scan_source(&s->options, &now);
  const char *path = why ? NULL : manifest_difference(s->manifest, &now);
  manifest_free(&now);
  return path ? scan_changed(s->options.path, path) : why;
}

void source_remember(struct source_reader *s) {
  for (size_t i = 0; i < s->cacheable.count; i++) {
    const struct entry *e = manifest_entry(s->manifest, s->cacheable.items[i]);
    hash_cache_add(&s->cache, version_of(e), s->hashes + e->first_block);
  }
  hash_cache_save(&s->cache);
}
