#include "manifest.h"

#include "cli/text.h"
#include "staging.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

static uint64_t add_text(struct manifest *m, const char *text) {
  uint64_t offset = queue_length(&m->texts);
  queue_add(&m->texts, text, strlen(text) + 1);
  return offset;
}

/* It is the last entry, or a folder above that. */
static size_t find_parent(const struct manifest *m, const char *path) {
  size_t index = manifest_count(m) - 1, length = strrchr(path, '/') - path;
  while (strlen(entry_path(m, manifest_entry(m, index))) > length)
    index = manifest_entry(m, index)->parent;
  return index;
}

void manifest_add(struct manifest *m, struct entry e, const char *path, const char *target) {
  e.parent = *path ? find_parent(m, path) : 0;
  e.first_block = manifest_block_count(m);
  e.path = add_text(m, path);
  e.target = add_text(m, target);
  queue_add(&m->entries, &e, sizeof e);
}

void manifest_free(struct manifest *m) {
  queue_free(&m->entries);
  queue_free(&m->texts);
}

/* What is in the folder "a" comes before "a.txt", so a slash sorts below every other byte. */
static int sort_key(char byte) { return byte == '/' ? 1 : 2 * (unsigned char)byte; }

static int compare_paths(const char *a, const char *b) {
  for (; *a && *a == *b; a++)
    b++;
  return sort_key(*a) - sort_key(*b);
}

const struct entry *manifest_find(const struct manifest *m, const char *path) {
  for (size_t low = 0, high = manifest_count(m); low < high;) {
    size_t middle = low + (high - low) / 2;
    int order = compare_paths(path, entry_path(m, manifest_entry(m, middle)));
    if (order == 0)
      return manifest_entry(m, middle);
    if (order < 0)
      high = middle;
    else
      low = middle + 1;
  }
  return NULL;
}

struct totals manifest_totals(const struct manifest *m) {
  struct totals totals = {0};
  for (size_t i = 0; i < manifest_count(m); i++) {
    totals.files += S_ISREG(manifest_entry(m, i)->mode);
    totals.bytes += manifest_entry(m, i)->bytes;
  }
  return totals;
}

const char *manifest_difference(const struct manifest *a, const struct manifest *b) {
  size_t common = MIN(manifest_count(a), manifest_count(b));
  for (size_t i = 0; i < common; i++) {
    const struct entry *x = manifest_entry(a, i), *y = manifest_entry(b, i);
    if (memcmp(x, y, sizeof *x) != 0 || strcmp(entry_path(a, x), entry_path(b, y)) != 0 ||
        strcmp(entry_target(a, x), entry_target(b, y)) != 0)
      return entry_path(a, x);
  }
  return manifest_count(a) == manifest_count(b) ? NULL : "";
}

/* ---- Listing a source ---- */

struct scan {
  struct manifest *manifest;
  const struct scan_options *options;
  char real_top[PATH_MAX];
  size_t top_length;
  char path[PATH_MAX];   /* of the entry in hand, from the source as the user wrote it */
  char target[PATH_MAX]; /* of that entry in the copy, if it is a link */
};

/* A folder on the way to the entry in hand. */
struct ancestor {
  const struct ancestor *parent;
  int depth; /* of what is in it, which is 0 in the top */
  uint64_t device, inode;
};

problem scan_changed(const char *source, const char *path) {
  return text_format("%s%s changed while it was being copied", source, path);
}

/* It was in its folder a moment ago. */
static problem cannot_read(const struct scan *s) {
  return errno == ENOENT ? scan_changed(s->path, "") : cannot("read", s->path);
}

/* Whether the text alone shows that it does. A later ".." may follow a link to anywhere. */
static bool stays_inside(const char *target, int depth) {
  for (; text_starts_with(target, "../") || !strcmp(target, ".."); depth--)
    target += target[2] ? 3 : 2;
  char padded[PATH_MAX];
  return *target != '/' && depth >= 0 && path_format(padded, "/%s/", target) &&
         !strstr(padded, "/../");
}

/* The real path of what the link names, which may be another link. */
static bool find_named(const struct scan *s, char named[PATH_MAX]) {
  char path[PATH_MAX], folder[PATH_MAX];
  int start = *s->target == '/' ? 0 : (int)(strrchr(s->path, '/') - s->path) + 1;
  if (!path_format(path, "%.*s%s", start, s->path, s->target))
    return false;
  char *name = strrchr(path, '/') + 1;
  if (!*name || !strcmp(name, ".") || !strcmp(name, ".."))
    return realpath(path, named);
  name[-1] = '\0';
  return realpath(*path ? path : "/", folder) &&
         path_format(named, "%s/%s", strcmp(folder, "/") ? folder : "", name);
}

static bool point_into_copy(struct scan *s, const char *named, int depth) {
  char target[PATH_MAX];
  const char *below = named + strlen(s->real_top);
  below += *below == '/';
  if (!path_format(s->target, "%s", *below ? below : "."))
    return false;
  while (depth-- > 0) {
    if (!path_format(target, "../%s", s->target))
      return false;
    memcpy(s->target, target, sizeof target);
  }
  return true;
}

/* Where the link is followed, `info` becomes that of its target. Inlined, its buffers would
 * fill the stack in a deep tree. */
__attribute__((noinline)) static problem visit_link(struct scan *s, const struct ancestor *folder,
                                                    struct file_info *info, struct entry *e) {
  struct file_info target;
  bool leads_somewhere = file_stat(s->path, &target),
       follows = s->options->follows_links || !folder;
  if (follows && !leads_somewhere)
    return text_format("the link %s leads nowhere: %s", s->path, strerror(errno));
  if (!follows) {
    ssize_t length = readlink(s->path, s->target, sizeof s->target - 1);
    if (length < 0)
      return cannot_read(s);
    s->target[length] = '\0';
    e->target_type = leads_somewhere ? target.mode & S_IFMT : 0;
    if (!leads_somewhere || stays_inside(s->target, folder->depth))
      return NULL;
    char named[PATH_MAX];
    if (!find_named(s, named))
      return cannot_read(s);
    if (path_is_within(named, s->real_top))
      return point_into_copy(s, named, folder->depth) ? NULL : cannot_read(s);
    e->leads_out = *s->target == '/' || !S_ISREG(target.mode);
    if (e->leads_out)
      return NULL;
  }
  *e = (struct entry){.followed = info->id};
  *info = target;
  return NULL;
}

/* The copy is this user's, so a program must not take on that user's rights in place of another's.
 */
static uint32_t mode_of_copy(const struct file_info *info) {
  if (!S_ISREG(info->mode) || !(info->mode & (S_ISUID | S_ISGID)))
    return info->mode;
  return info->mode &
         ~((info->user == geteuid() ? 0 : S_ISUID) | (info->group == getegid() ? 0 : S_ISGID));
}

static int is_copied(const struct dirent *child) {
  return strcmp(child->d_name, ".") != 0 && strcmp(child->d_name, "..") != 0 &&
         !text_starts_with(child->d_name, STAGING_PREFIX);
}

static int by_name(const struct dirent **a, const struct dirent **b) {
  return strcmp((*a)->d_name, (*b)->d_name);
}

int scan_folder(const char *path, struct dirent ***children) {
  return scandir(path, children, is_copied, by_name);
}

/* It has its machine's paths in it. Newer ones have a .gitignore of their own for that reason. */
static bool is_python_environment(const char *folder) {
  char path[PATH_MAX];
  return (path_format(path, "%s/pyvenv.cfg", folder) && !access(path, F_OK)) ||
         (path_format(path, "%s/conda-meta/history", folder) && !access(path, F_OK));
}

static problem visit(struct scan *s, const struct ancestor *folder);

static problem visit_children(struct scan *s, const struct ancestor *folder) {
  for (const struct ancestor *above = folder->parent; above; above = above->parent)
    if (above->device == folder->device && above->inode == folder->inode)
      return text_format("%s leads to a folder that contains it, so the copy would never end",
                         s->path);
  struct gitignore *gitignore = s->options->gitignore;
  const char *below = s->path + s->top_length;
  problem why = gitignore ? gitignore_enter(gitignore, s->path, below) : NULL;
  if (why)
    return why;
  struct dirent **children;
  int count = scan_folder(s->path, &children);
  if (count < 0)
    return cannot_read(s);
  size_t length = strlen(s->path), room = sizeof s->path - length;
  for (int i = 0; i < count; i++) {
    if (!why && (size_t)snprintf(s->path + length, room, "/%s", children[i]->d_name) >= room)
      why = text_format("cannot read %s: %s", s->path, strerror(ENAMETOOLONG));
    bool is_left_out = !why && gitignore &&
                       (gitignore_has(gitignore, below) ||
                        (children[i]->d_type != DT_REG && is_python_environment(s->path)));
    if (!why && !is_left_out)
      why = visit(s, folder);
    free(children[i]);
  }
  free(children);
  return why;
}

static problem visit(struct scan *s, const struct ancestor *folder) {
  struct file_info info;
  if (!file_lstat(s->path, &info))
    return cannot_read(s);
  struct entry e = {0};
  problem why = S_ISLNK(info.mode) ? visit_link(s, folder, &info, &e) : NULL;
  if (why)
    return why;
  if (!S_ISREG(info.mode) && !S_ISDIR(info.mode) && !S_ISLNK(info.mode))
    return text_format("%s is not a file, a folder or a link", s->path);
  e.id = info.id;
  e.bytes = S_ISREG(info.mode) ? info.bytes : 0;
  e.modified = info.modified;
  e.mode = mode_of_copy(&info);
  manifest_add(s->manifest, e, s->path + s->top_length, S_ISLNK(e.mode) ? s->target : "");
  if (!S_ISDIR(e.mode))
    return NULL;
  return visit_children(
      s, &(struct ancestor){folder, folder ? folder->depth + 1 : 0, info.device, info.id.inode});
}

problem scan_source(const struct scan_options *options, struct manifest *m) {
  const char *path = options->path;
  struct scan s = {m, options, .top_length = strlen(path)};
  if (!realpath(path, s.real_top) || !path_format(s.path, "%s", path))
    return cannot("read", path);
  return visit(&s, NULL);
}
