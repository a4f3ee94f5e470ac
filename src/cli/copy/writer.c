#include "writer.h"

#include "cli/cli.h"
#include "patch.h"
#include "progress.h"

#include <fcntl.h>
#include <string.h>
#include <sys/statvfs.h>
#include <unistd.h>

enum { LEAST_EAGER_WRITE = 256 << 10, EAGER_WRITE = 4 << 20 };

static bool is_ours(const struct copy_volume *v) { return v->staging.lock >= 0; }

static const struct entry *entry_in_hand(const struct writer *w) {
  return manifest_entry(w->destination.manifest, w->index);
}

static struct copy_placement *placement_in_hand(const struct writer *w) {
  return &w->destination.placements[w->index];
}

static const char *path_of(const struct writer *w, size_t index) {
  return entry_path(w->destination.manifest, manifest_entry(w->destination.manifest, index));
}

static problem cannot_write(struct writer *w) {
  w->has_failed = true;
  const char *cause = strerror(errno);
  return text_format("cannot write %s%s: %s", w->destination.top, path_of(w, w->index), cause);
}

struct texts writer_name_folders(struct writer *w, const char *job) {
  struct texts paths = {0};
  w->job = job;
  w->fd = w->old = -1;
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
  return NULL;
}

problem writer_open(struct writer *w) {
  problem why = NULL;
  for (size_t i = 0; i < w->destination.volumes.count && !why; i++)
    if (w->destination.volumes.items[i].steps > 0)
      why = open_volume(w, &w->destination.volumes.items[i]);
  return why;
}

static problem finish_volume(struct copy_volume *v, enum decision decision) {
  if (v->journal)
    fclose(v->journal);
  v->journal = NULL;
  return staging_finish(&v->staging, decision);
}

problem writer_check_room(struct writer *w) {
  problem why = NULL;
  for (size_t i = 0; i < w->destination.volumes.count && !why; i++) {
    struct copy_volume *v = &w->destination.volumes.items[i];
    if (is_ours(v))
      why = v->steps > 0 ? check_room(v) : finish_volume(v, KEEP_COPY);
  }
  return why;
}

/* ---- One entry ---- */

static bool create(struct writer *w, const char *path) {
  w->fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR);
  return w->fd >= 0;
}

static bool begin_patch(struct writer *w, const char *staging) {
  struct patch_paths patch;
  return patch_locate(&patch, staging, staged_number(w->destination.manifest, w->index)) &&
         create(w, patch.staged) && patch_begin(w->fd, &placement_in_hand(w)->old);
}

static bool take_up_part(struct writer *w) {
  char part[PATH_MAX];
  if (destination_locate_part(&w->destination, w->index, part) && rename(part, w->staged) == 0)
    w->fd = open(w->staged, O_WRONLY | O_CLOEXEC);
  return w->fd >= 0;
}

static bool begin_staged(struct writer *w) {
  const struct entry *e = entry_in_hand(w);
  if (!destination_locate_staged(&w->destination, w->index, w->staged))
    return false;
  if (S_ISDIR(e->mode))
    return mkdir(w->staged, S_IRWXU) == 0 && file_set_mode(w->staged, e->mode | S_IRWXU);
  if (S_ISLNK(e->mode))
    return symlink(entry_target(w->destination.manifest, e), w->staged) == 0;
  return placement_in_hand(w)->resumed_bytes > 0 ? take_up_part(w) : create(w, w->staged);
}

problem writer_begin(struct writer *w, size_t index) {
  w->index = index;
  const struct copy_volume *v = destination_volume(&w->destination, index);
  enum step_kind kind = placement_in_hand(w)->kind;
  if (!v || kind == STEP_MERGE || kind == STEP_TOUCH)
    return NULL;
  bool is_begun = kind == STEP_PATCH ? begin_patch(w, v->staging.path) : begin_staged(w);
  return is_begun ? NULL : cannot_write(w);
}

/* The disk works while the cables do, so little is left for the flush. What has reached it leaves
 * the page cache, so a large copy reuses a few pages, and pushes out nobody else's. */
static void write_behind(const struct writer *w, uint64_t end) {
  uint64_t start = (end - 1) / EAGER_WRITE * EAGER_WRITE;
  bool is_due = end % EAGER_WRITE == 0 || end == entry_in_hand(w)->bytes;
  if (!is_due || end < LEAST_EAGER_WRITE)
    return;
  sync_file_range(w->fd, (off_t)start, (off_t)(end - start), SYNC_FILE_RANGE_WRITE);
  if (start > 0)
    posix_fadvise(w->fd, 0, (off_t)start, POSIX_FADV_DONTNEED);
}

static problem write_staged(struct writer *w, size_t block, const char *bytes) {
  size_t length = block_length(entry_in_hand(w)->bytes, block);
  if (!file_write(w->fd, bytes, length, block * BLOCK_BYTES))
    return cannot_write(w);
  write_behind(w, block * BLOCK_BYTES + length);
  return NULL;
}

/* Reads a block of the old file, which must still be the one that was compared. */
static problem read_old(struct writer *w, size_t block, size_t length, char *bytes) {
  char path[PATH_MAX];
  destination_locate(&w->destination, w->index, path);
  if (w->old < 0)
    w->old = open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
  if (w->old < 0 || !file_read(w->old, bytes, length, block * BLOCK_BYTES))
    return errno == ENOENT || errno == ENODATA ? basis_changed(path) : cannot("read", path);
  struct hash compared = w->basis.hashes[entry_in_hand(w)->first_block + block];
  return !hash_is_known(compared) || hash_equal(compared, hash_bytes(bytes, length))
             ? NULL
             : basis_changed(path);
}

static problem write_to_patch(struct writer *w, size_t block, const char *bytes) {
  static char old[BLOCK_BYTES];
  uint64_t old_bytes = placement_in_hand(w)->old.bytes;
  size_t old_length = block < block_count(old_bytes) ? block_length(old_bytes, block) : 0;
  problem why = read_old(w, block, old_length, old);
  if (why || patch_add(w->fd, block * BLOCK_BYTES, bytes,
                       block_length(entry_in_hand(w)->bytes, block), old, old_length))
    return why;
  return cannot_write(w);
}

problem writer_write(struct writer *w, size_t block, const char *bytes, struct hash hash) {
  size_t number = entry_in_hand(w)->first_block + block;
  bool is_patch = placement_in_hand(w)->kind == STEP_PATCH;
  if (w->fd < 0 || (is_patch && !bitmap_has(w->basis.needed, number)))
    return NULL;
  problem why = is_patch ? write_to_patch(w, block, bytes) : write_staged(w, block, bytes);
  w->basis.hashes[number] = hash;
  return why;
}

problem writer_reuse(struct writer *w, size_t block) {
  static char bytes[BLOCK_BYTES] __attribute__((aligned(4096)));
  const struct copy_placement *at = placement_in_hand(w);
  if (w->fd < 0 || at->kind == STEP_PATCH || block < block_count(at->resumed_bytes))
    return NULL;
  problem why = read_old(w, block, block_length(entry_in_hand(w)->bytes, block), bytes);
  why = why ? why : write_staged(w, block, bytes);
  return why ? why : progress_check();
}

static bool close_file(struct writer *w) {
  int fd = w->fd;
  w->fd = -1;
  descriptor_close(&w->old);
  return fd < 0 || close(fd) == 0;
}

/* The mode comes last, since a write clears its set-user-ID bit. The step gets the size and the
 * time as the file system has them. */
static bool end_staged(struct writer *w, struct step *step) {
  struct stat staged;
  if ((S_ISREG(step->mode) && !file_set_attributes(w->staged, step->mode, step->modified)) ||
      lstat(w->staged, &staged))
    return false;
  step->bytes = staged.st_size;
  step->modified = staged.st_mtim;
  placement_in_hand(w)->new_inode = staged.st_ino;
  return true;
}

problem writer_end(struct writer *w) {
  const struct entry *e = entry_in_hand(w);
  struct copy_placement *at = placement_in_hand(w);
  const struct copy_volume *v = destination_volume(&w->destination, w->index);
  if (!v)
    return NULL;
  char path[PATH_MAX];
  struct step step = {at->kind,         staged_number(w->destination.manifest, at->move),
                      e->mode,          at->old.mode,
                      e->bytes,         e->modified,
                      at->old.modified, path};
  bool is_staged = !S_ISDIR(e->mode) && at->kind != STEP_TOUCH && at->kind != STEP_PATCH;
  at->new_inode = at->old.id.inode;
  if (!close_file(w) || (is_staged && !end_staged(w, &step)) ||
      !path_format(path, "%s%s", v->place, path_of(w, w->index) + strlen(path_of(w, v->top))))
    return cannot_write(w);
  journal_add(v->journal, &step);
  return ferror(v->journal) ? cannot_write(w) : NULL;
}

/* ---- The whole ---- */

problem writer_flush(struct writer *w) {
  problem why = NULL;
  for (size_t i = 0; i < w->destination.volumes.count && !why; i++) {
    struct copy_volume *v = &w->destination.volumes.items[i];
    why = is_ours(v) ? journal_save(v->journal, v->staging.path) : NULL;
    v->journal = NULL;
  }
  w->has_failed |= why != NULL;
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

problem writer_check_links(const struct writer *w, bool is_filtered) {
  const struct copy_destination *d = &w->destination;
  char path[PATH_MAX];
  problem why = NULL;
  for (size_t i = 0; i < manifest_count(d->manifest) && !why; i++) {
    const struct entry *e = manifest_entry(d->manifest, i);
    if ((is_filtered ? e->leads_out : e->target_type) &&
        (destination_volume(d, i) || d->placements[i].is_unchanged) &&
        destination_locate(d, i, path))
      why = destination_check_link(d, i, path);
  }
  return why;
}

problem writer_finish(struct writer *w, enum decision decision, struct texts *leftovers) {
  problem first = NULL;
  if (w->job)
    close_file(w);
  for (size_t i = 0; i < w->destination.volumes.count; i++) {
    struct copy_volume *v = &w->destination.volumes.items[i];
    if (decision == UNDO_COPY && !w->has_failed && staging_leave(&v->staging))
      texts_add(leftovers, v->staging.path);
    problem why = finish_volume(v, decision);
    first = first ? first : why;
  }
  return first;
}
