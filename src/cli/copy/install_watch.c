#include "install_watch.h"

#include "os/system.h"

#include <fcntl.h>
#include <sys/inotify.h>
#include <unistd.h>

#define MOST_SECONDS_TO_WAIT 0.1 /* which rules out a file system with coarse times */

static const struct manifest *manifest_of(const struct install_watch *w) {
  return w->basis->destination->manifest;
}

static bool is_written(const struct copy_destination *d, size_t index) {
  return manifest_entry(d->manifest, index)->bytes > 0 && destination_volume(d, index) &&
         d->placements[index].kind != STEP_TOUCH;
}

/* A watch follows what it is on through a rename. */
static bool add_watch(struct install_watch *w, size_t index) {
  const struct copy_destination *d = w->basis->destination;
  enum step_kind kind = d->placements[index].kind;
  bool is_staged = kind == STEP_ADD || kind == STEP_REPLACE || kind == STEP_INSIDE;
  char path[PATH_MAX];
  if (!(is_staged ? destination_locate_staged : destination_locate)(d, index, path))
    return false;
  if (w->watcher < 0)
    w->watcher = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
  int watch = inotify_add_watch(w->watcher, path, IN_OPEN | IN_MODIFY);
  while (watch >= 0 && w->entries.count <= (size_t)watch)
    LASTING_PUSH(&w->entries, index);
  return watch >= 0 && w->entries.items[watch] == index;
}

static bool is_on_disks(const struct copy_destination *d) {
  for (size_t i = 0; i < d->volumes.count; i++) {
    int lock = d->volumes.items[i].staging.lock;
    if (lock >= 0 && file_storage(lock) != STORAGE_DISK)
      return false;
  }
  return true;
}

/* Watches are few to a user, so each is on a folder. The top is its own parent. */
void install_watch_begin(struct install_watch *w, struct basis *b) {
  const struct copy_destination *d = b->destination;
  *w = (struct install_watch){b, .watcher = -1};
  struct bitmap watched = bitmap_new(manifest_count(d->manifest));
  bool is_whole = is_on_disks(d);
  for (size_t i = 0; i < manifest_count(d->manifest) && is_whole; i++) {
    size_t parent = manifest_entry(d->manifest, i)->parent;
    if (is_written(d, i) && !bitmap_has(watched, parent)) {
      bitmap_add(watched, parent);
      is_whole = add_watch(w, parent);
    }
  }
  if (!is_whole)
    descriptor_close(&w->watcher);
}

struct installed_file {
  struct file_version version; /* or zeros */
  unsigned opens, writes;
};

static void note_event(const struct install_watch *w, const struct inotify_event *event,
                       struct installed_file *files) {
  const struct manifest *m = manifest_of(w);
  const struct entry *e = manifest_entry(m, w->entries.items[event->wd]);
  char path[PATH_MAX];
  if (event->len > 0)
    e = path_format(path, "%s/%s", entry_path(m, e), event->name) ? manifest_find(m, path) : NULL;
  if (!e)
    return;
  files[e - manifest_entry(m, 0)].opens += (event->mask & IN_OPEN) != 0;
  files[e - manifest_entry(m, 0)].writes += (event->mask & IN_MODIFY) != 0;
}

/* Returns false if any were lost. */
static bool read_events(const struct install_watch *w, struct installed_file *files) {
  char bytes[BUFSIZ] __attribute__((aligned(__alignof__(struct inotify_event))));
  for (ssize_t length; (length = read(w->watcher, bytes, sizeof bytes)) > 0;) {
    for (const char *at = bytes; at < bytes + length;) {
      const struct inotify_event *event = (const void *)at;
      if (event->mask & IN_Q_OVERFLOW)
        return false;
      note_event(w, event, files);
      at += sizeof *event + event->len;
    }
  }
  return errno == EAGAIN;
}

/* Returns the seconds until the last of their ticks is over. */
static double look_at_files(const struct copy_destination *d, struct installed_file *files) {
  double seconds = 0;
  char path[PATH_MAX];
  struct file_info info;
  for (size_t i = 0; i < manifest_count(d->manifest); i++) {
    if (!is_written(d, i) || !destination_locate(d, i, path) || !file_lstat(path, &info) ||
        info.id.inode != d->placements[i].new_inode || info.names > 1 ||
        info.bytes != manifest_entry(d->manifest, i)->bytes)
      continue;
    double left = seconds_of_tick(info.id.changed_ns) - seconds_since(info.id.changed_ns);
    if (left > MOST_SECONDS_TO_WAIT)
      continue;
    files[i].version = file_version_of(&info);
    seconds = MAX(seconds, left);
  }
  return seconds;
}

/* A patch opens its file once, and writes to it. */
static bool is_untouched(const struct installed_file *file, enum step_kind kind) {
  return kind == STEP_PATCH ? file->opens == 1 : file->opens == 0 && file->writes == 0;
}

void install_watch_end(struct install_watch *w) {
  if (w->watcher < 0)
    return;
  const struct copy_destination *d = w->basis->destination;
  struct installed_file *files = lasting_alloc(manifest_count(d->manifest), sizeof *files);
  double settled_at = look_at_files(d, files);
  for (settled_at += clock_now(); clock_now() < settled_at;)
    usleep(1000);
  bool is_whole = read_events(w, files);
  for (size_t i = 0; i < manifest_count(d->manifest) && is_whole; i++)
    if (files[i].version.bytes > 0 && is_untouched(&files[i], d->placements[i].kind))
      hash_cache_add(&w->basis->cache, files[i].version,
                     w->basis->hashes + manifest_entry(d->manifest, i)->first_block);
  descriptor_close(&w->watcher);
}
