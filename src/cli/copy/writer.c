#include "writer.h"

#include "cli/cli.h"

#include <fcntl.h>
#include <string.h>
#include <sys/statvfs.h>
#include <unistd.h>

enum { LEAST_EAGER_WRITE = 256 << 10 };

static bool is_ours(const struct copy_volume *v) { return v->staging.lock >= 0; }

/* NULL unless this machine writes the entry. */
static struct copy_volume *volume_of(const struct writer *w, size_t index) {
  const struct copy_placement *at = &w->destination.placements[index];
  struct copy_volume *v = &w->destination.volumes.items[at->volume];
  return at->kind && is_ours(v) ? v : NULL;
}

static const char *path_of(const struct writer *w, size_t index) {
  return entry_path(w->destination.manifest, manifest_entry(w->destination.manifest, index));
}

static problem cannot_write(const struct writer *w) {
  const char *cause = strerror(errno);
  return text_format("cannot write %s%s: %s", w->destination.top, path_of(w, w->index), cause);
}

struct texts writer_name_folders(struct writer *w, const char *job) {
  struct texts paths = {0};
  w->job = job;
  w->fd = -1;
  for (size_t i = 0; i < w->destination.volumes.count; i++) {
    struct copy_volume *v = &w->destination.volumes.items[i];
    if (v->steps == 0)
      continue;
    v->staging = staging_name(v->folder, v->place, job, v->digest);
    texts_add(&paths, v->staging.path);
  }
  return paths;
}

static problem check_room(const struct copy_volume *v) {
  struct statvfs disk;
  if (fstatvfs(v->staging.lock, &disk))
    return cannot("write to", v->folder);
  uint64_t room = (uint64_t)(geteuid() == 0 ? disk.f_bfree : disk.f_bavail) * disk.f_frsize;
  if (disk.f_blocks > 0 && room < v->bytes)
    return text_format("no space: the copy needs %s, and the disk of %s/ has %s free",
                       cli_size(v->bytes).text, v->folder, cli_size(room).text);
  return NULL;
}

static problem open_volume(const struct writer *w, struct copy_volume *v) {
  const char *top = text_format("%s%s", v->folder, v->place);
  if (!staging_create(&v->staging))
    return cannot("write", top);
  if (!is_ours(v))
    return NULL;
  if (staging_has_other_copy(v->folder, v->place, w->job))
    return text_format("another copy to %s is running", top);
  v->journal = journal_create(v->staging.path);
  if (!v->journal)
    return cannot("write", top);
  for (const char *end = v->place; *end && (end = strchr(end + 1, '/'));)
    journal_add(v->journal,
                &(struct step){STEP_MAKE_PARENT,
                               .path = text_format("%.*s", (int)(end - v->place), v->place)});
  return check_room(v);
}

problem writer_open(struct writer *w) {
  problem why = NULL;
  for (size_t i = 0; i < w->destination.volumes.count && !why; i++)
    if (w->destination.volumes.items[i].steps > 0)
      why = open_volume(w, &w->destination.volumes.items[i]);
  return why;
}

problem writer_begin(struct writer *w, size_t index) {
  const struct entry *e = manifest_entry(w->destination.manifest, index);
  const struct copy_placement *at = &w->destination.placements[index];
  const struct copy_volume *v = volume_of(w, index);
  w->index = index;
  w->done = 0;
  if (!v || at->kind == STEP_MERGE)
    return NULL;
  const char *inside = path_of(w, index) + strlen(path_of(w, at->move));
  if (!journal_staged_path(w->staged, v->staging.path, at->move, inside))
    return cannot_write(w);
  bool is_made;
  if (S_ISDIR(e->mode)) {
    is_made = mkdir(w->staged, S_IRWXU) == 0 && file_set_mode(w->staged, e->mode | S_IRWXU);
  } else if (S_ISLNK(e->mode)) {
    is_made = symlink(entry_target(w->destination.manifest, e), w->staged) == 0;
  } else {
    w->fd = open(w->staged, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR);
    is_made = w->fd >= 0;
  }
  return is_made ? NULL : cannot_write(w);
}

/* The disk works while the cables do, so little is left for the flush. What has reached it leaves
 * the page cache, so a large copy reuses a few pages, and pushes out nobody else's. */
static void write_behind(const struct writer *w, size_t length) {
  sync_file_range(w->fd, (off_t)w->done, (off_t)length, SYNC_FILE_RANGE_WRITE);
  posix_fadvise(w->fd, 0, (off_t)w->done, POSIX_FADV_DONTNEED);
}

problem writer_write(struct writer *w, const char *bytes, size_t length) {
  if (w->fd < 0)
    return NULL;
  for (size_t written = 0; written < length;) {
    ssize_t part = write(w->fd, bytes + written, length - written);
    if (part < 0)
      return cannot_write(w);
    written += part;
  }
  if (length >= LEAST_EAGER_WRITE)
    write_behind(w, length);
  w->done += length;
  return NULL;
}

/* The mode comes last, since a write clears its set-user-ID bit. Some file systems keep no times,
 * which is no reason to fail. */
static bool close_file(struct writer *w, const struct entry *e) {
  futimens(w->fd, (struct timespec[]){{.tv_nsec = UTIME_OMIT}, e->modified});
  int fd = w->fd;
  w->fd = -1;
  return close(fd) == 0 && file_set_mode(w->staged, e->mode);
}

problem writer_end(struct writer *w) {
  const struct entry *e = manifest_entry(w->destination.manifest, w->index);
  const struct copy_placement *at = &w->destination.placements[w->index];
  const struct copy_volume *v = volume_of(w, w->index);
  if (!v)
    return NULL;
  struct stat staged = {0};
  char path[PATH_MAX];
  if ((S_ISREG(e->mode) && !close_file(w, e)) || (!S_ISDIR(e->mode) && lstat(w->staged, &staged)) ||
      !path_format(path, "%s%s", v->place, path_of(w, w->index) + strlen(path_of(w, v->top))))
    return cannot_write(w);
  journal_add(v->journal, &(struct step){at->kind, at->move, e->mode, at->old_mode, staged.st_size,
                                         staged.st_mtim, path});
  return ferror(v->journal) ? cannot_write(w) : NULL;
}

problem writer_flush(struct writer *w) {
  problem why = NULL;
  for (size_t i = 0; i < w->destination.volumes.count && !why; i++) {
    struct copy_volume *v = &w->destination.volumes.items[i];
    why = is_ours(v) ? journal_save(v->journal, v->staging.path) : NULL;
    v->journal = NULL;
  }
  return why;
}

static problem for_each_journal(const struct writer *w, problem (*act)(const char *staging)) {
  problem why = NULL;
  for (size_t i = 0; i < w->destination.volumes.count && !why; i++)
    if (is_ours(&w->destination.volumes.items[i]))
      why = act(w->destination.volumes.items[i].staging.path);
  return why;
}

problem writer_install(struct writer *w) {
  problem why = for_each_journal(w, journal_install);
  return why ? why : for_each_journal(w, journal_mark_installed);
}

problem writer_check_links(const struct writer *w) {
  char path[PATH_MAX];
  problem why = NULL;
  for (size_t i = 0; i < manifest_count(w->destination.manifest) && !why; i++)
    if (manifest_entry(w->destination.manifest, i)->target_type && volume_of(w, i) &&
        destination_locate(&w->destination, i, path))
      why = destination_check_link(&w->destination, i, path);
  return why;
}

problem writer_finish(struct writer *w, enum decision decision) {
  problem first = NULL;
  if (w->job)
    descriptor_close(&w->fd);
  for (size_t i = 0; i < w->destination.volumes.count; i++) {
    struct copy_volume *v = &w->destination.volumes.items[i];
    if (v->journal)
      fclose(v->journal);
    v->journal = NULL;
    problem why = staging_finish(&v->staging, decision);
    first = first ? first : why;
  }
  return first;
}
