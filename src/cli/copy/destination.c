#include "destination.h"

#include "cli/cli.h"
#include "cli/home.h"

#include <isa-l/crc64.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* ---- Knowing the source ---- */

static int by_inode(const void *a, const void *b) {
  return COMPARE(((const struct file_id *)a)->inode, ((const struct file_id *)b)->inode);
}

static void index_source(struct copy_destination *d) {
  size_t count = manifest_count(d->manifest);
  d->source_ids = lasting_alloc(2 * count, sizeof *d->source_ids);
  for (size_t i = 0; i < count; i++) {
    const struct entry *e = manifest_entry(d->manifest, i);
    d->source_ids[d->source_id_count++] = e->id;
    if (e->followed.inode)
      d->source_ids[d->source_id_count++] = e->followed;
  }
  qsort(d->source_ids, d->source_id_count, sizeof *d->source_ids, by_inode);
}

static bool is_in_source(const struct copy_destination *d, struct file_id id) {
  const struct file_id *first = d->source_ids, *end = first + d->source_id_count;
  const struct file_id *at = bsearch(&id, first, d->source_id_count, sizeof id, by_inode);
  while (at && at > first && at[-1].inode == id.inode)
    at--;
  for (; at && at < end && at->inode == id.inode; at++)
    if (is_same_file(*at, id))
      return true;
  return false;
}

static problem would_touch_source(const char *path) {
  return text_format("writing %s would change the source, which this machine sees there", path);
}

/* ---- Finding the destination ---- */

void destination_init(struct copy_destination *d, const struct manifest *m) {
  *d = (struct copy_destination){m, .placements =
                                        lasting_alloc(manifest_count(m), sizeof *d->placements)};
}

static const char *or_root(const char *folder) { return *folder ? folder : "/"; }

static void drop_last_name(char *path) {
  char *slash = strrchr(path, '/');
  if (slash)
    *slash = '\0';
}

/* Returns true if the folder is there, and then `folder` is its real path. */
static bool enter(char folder[PATH_MAX], const char *name, problem *why) {
  char path[PATH_MAX], real[PATH_MAX];
  struct file_info link;
  if (path_format(path, "%s/%s", folder, name) && realpath(path, real)) {
    if (!is_folder(real))
      *why = text_format("%s is not a folder, and the copy needs one there", path);
    return path_format(folder, "%s", strcmp(real, "/") ? real : "");
  }
  if (errno != ENOENT)
    *why = cannot("reach", path);
  else if (file_lstat(path, &link))
    *why = text_format("%s is a link that leads nowhere, and the copy needs a folder there", path);
  return false;
}

/* Splits the destination into a folder that is there, and the rest. */
static problem split(const struct copy_destination *d, const char *given, struct copy_volume *v) {
  bool is_file = !S_ISDIR(manifest_entry(d->manifest, 0)->mode);
  char folder[PATH_MAX] = "", *place = text_format("%s", ""), *rest;
  problem why = NULL;
  for (char *name = strtok_r(text_format("%s", given), "/", &rest), *next; name && !why;
       name = next) {
    next = strtok_r(NULL, "/", &rest);
    if (!strcmp(name, ".."))
      drop_last_name(*place ? place : folder);
    else if (strcmp(name, ".") != 0 && (*place || (is_file && !next) || !enter(folder, name, &why)))
      place = text_format("%s/%s", place, name);
  }
  *v = (struct copy_volume){text_format("%s", folder), place, .staging.lock = -1};
  if (!why && !file_stat(or_root(folder), &v->info))
    why = cannot("reach", folder);
  return why;
}

bool destination_locate(const struct copy_destination *d, size_t index, char path[PATH_MAX]) {
  const char *below = entry_path(d->manifest, manifest_entry(d->manifest, index));
  return path_format(path, "%s%s", *below ? d->top : or_root(d->top), below);
}

struct copy_volume *destination_volume(const struct copy_destination *d, size_t index) {
  const struct copy_placement *at = &d->placements[index];
  struct copy_volume *v = at->kind ? &d->volumes.items[at->volume] : NULL;
  return v && v->staging.lock >= 0 ? v : NULL;
}

bool destination_has_work(const struct copy_destination *d) {
  for (size_t i = 0; i < d->volumes.count; i++)
    if (d->volumes.items[i].staging.lock >= 0)
      return true;
  return false;
}

bool destination_locate_staged(const struct copy_destination *d, size_t index,
                               char path[PATH_MAX]) {
  return staged_entry_path(path, destination_volume(d, index)->staging.path, d->manifest, index,
                           d->placements[index].move);
}

bool destination_locate_part(const struct copy_destination *d, size_t index, char path[PATH_MAX]) {
  return staged_part_path(path, destination_volume(d, index)->staging.path, d->manifest, index);
}

static bool is_same_volume(const struct file_info *a, const struct file_info *b) {
  return a->device == b->device && a->mount == b->mount;
}

/* ---- Clearing up ---- */

static void clean_up(struct copy_destination *d, const char *folder, const char *place) {
  struct file_info info;
  if (file_stat(or_root(folder), &info) && !is_in_source(d, info.id))
    staging_clean_up(folder, place, &d->leftovers);
}

/* Whatever way the operands were written, a home must not get another machine's keys. */
static problem check_keys(const struct copy_destination *d) {
  char home[PATH_MAX];
  if (!home_folder() || !realpath(home_folder(), home) || !path_is_within(home, or_root(d->top)))
    return NULL;
  const struct entry *keys =
      manifest_find(d->manifest, text_format("%s/.ssh", home + strlen(d->top)));
  struct file_info own;
  if (!keys || (file_stat(text_format("%s/.ssh", home), &own) && is_same_file(own.id, keys->id)))
    return NULL;
  return text_format("the copy would replace the keys and settings in %s, since the source has a "
                     ".ssh; name a folder inside the home",
                     home);
}

/* An earlier copy staged in any folder above, if that was the lowest there was; or in the highest
 * folder of each file system below. */
problem destination_open(struct copy_destination *d, const char *given) {
  const struct manifest *m = d->manifest;
  index_source(d);
  struct copy_volume first;
  problem why = split(d, given, &first);
  d->top = text_format("%s%s", first.folder, first.place);
  why = why ? why : check_keys(d);
  why = why ? why : staging_undo_crashed(d->top, m, &(bool){false});
  for (const char *place = d->top; !why; place = strchrnul(place + 1, '/')) {
    clean_up(d, text_format("%.*s", (int)(place - d->top), d->top), place);
    if (!*place)
      break;
  }
  char path[PATH_MAX];
  struct file_info last = first.info, info;
  for (size_t i = 1; i < manifest_count(m) && !why && !*first.place; i++) {
    if (!S_ISDIR(manifest_entry(m, i)->mode) || !destination_locate(d, i, path) ||
        !file_lstat(path, &info) || is_same_volume(&info, &last))
      continue;
    last = info;
    clean_up(d, path, "");
  }
  return why;
}

/* ---- Links ---- */

problem destination_check_link(const struct copy_destination *d, size_t index, const char *path) {
  const struct entry *e = manifest_entry(d->manifest, index);
  struct file_info target;
  bool is_there = file_stat(path, &target);
  if (is_there && (target.mode & S_IFMT) == e->target_type)
    return NULL;
  const char *cause = is_there ? "it is another kind of file" : strerror(errno);
  return text_format("the link %s%s would not lead to %s on this machine: %s. Copy that first, or "
                     "use rondo cp -L, which copies what every link leads to",
                     d->top, entry_path(d->manifest, e), entry_target(d->manifest, e), cause);
}

/* The link's folder may not be there yet. If its text does not climb out of the missing folders at
 * once, only the check after installing can tell. */
static problem check_link_ahead(const struct copy_destination *d, size_t index, const char *path) {
  const char *target = entry_target(d->manifest, manifest_entry(d->manifest, index));
  if (*target == '/')
    return destination_check_link(d, index, target);
  char folder[PATH_MAX], followed[PATH_MAX];
  path_format(folder, "%s", path);
  drop_last_name(folder);
  for (; !is_folder(or_root(folder)) && text_starts_with(target, "../"); target += strlen("../"))
    drop_last_name(folder);
  bool can_tell = is_folder(or_root(folder)) && path_format(followed, "%s/%s", folder, target);
  return can_tell ? destination_check_link(d, index, followed) : NULL;
}

/* ---- Entries ---- */

/* A home, or a folder that all may use, such as /tmp. Its mode is not for a copy to change. */
static bool is_common_folder(const struct file_info *info) {
  struct file_info home;
  return ((info->mode & S_ISVTX) && (info->mode & S_IWOTH)) ||
         (getenv("HOME") && file_stat(getenv("HOME"), &home) && is_same_file(home.id, info->id));
}

static void merge_folder(struct copy_destination *d, size_t index, const char *path,
                         const struct file_info *old) {
  const struct entry *e = manifest_entry(d->manifest, index);
  struct copy_placement *at = &d->placements[index];
  if (!is_same_volume(old, &d->volumes.items[at->volume].info)) {
    at->volume = d->volumes.count;
    struct copy_volume v = {text_format("%s", path), "", index, *old, .staging.lock = -1};
    LASTING_PUSH(&d->volumes, v);
  }
  bool is_ours = geteuid() == 0 || old->user == geteuid();
  at->is_source = is_in_source(d, old->id);
  at->keeps_mode = at->is_source || !is_ours || (index == 0 && is_common_folder(old));
  bool is_read_only_copy = !at->keeps_mode && !(old->mode & S_IWUSR) && !(e->mode & S_IWUSR);
  at->is_locked = !is_read_only_copy && access(path, W_OK | X_OK) != 0;
  if (!at->keeps_mode && (old->mode != e->mode || is_read_only_copy))
    at->kind = STEP_MERGE;
}

static problem kinds_differ(const char *path, const char *here, const char *in_source) {
  return text_format("%s is %s on this machine, but %s in the source. Remove or rename it on this "
                     "machine and copy again, or copy to another place",
                     path, here, in_source);
}

static problem check_replaceable(const struct copy_destination *d, size_t index, const char *path,
                                 const struct file_info *old) {
  uint32_t mode = manifest_entry(d->manifest, index)->mode;
  if (S_ISDIR(old->mode))
    return kinds_differ(path, "a folder", S_ISLNK(mode) ? "a link" : "a file");
  if (S_ISDIR(mode) && S_ISLNK(old->mode) && is_folder(path))
    return kinds_differ(path, "a link to a folder", "a real folder");
  if (S_ISDIR(mode) && S_ISREG(old->mode))
    return kinds_differ(path, "a file", "a folder");
  if (!S_ISREG(old->mode) && !S_ISLNK(old->mode))
    return text_format("%s is a device, a pipe or a socket, and will not be replaced", path);
  if (old->mount != d->volumes.items[d->placements[index].volume].info.mount)
    return text_format("%s is a mount point, and cannot be replaced", path);
  return old->names == 1 && is_in_source(d, old->id) ? would_touch_source(path) : NULL;
}

/* Of the folder that an entry is added to, or replaced in. */
static problem check_writable(const struct copy_destination *d, size_t index, const char *path) {
  char folder[PATH_MAX];
  const struct copy_volume *first = &d->volumes.items[0];
  size_t parent = manifest_entry(d->manifest, index)->parent;
  if (index == 0 ? is_in_source(d, first->info.id) : d->placements[parent].is_source)
    return would_touch_source(path);
  if (index > 0 && !d->placements[parent].is_locked)
    return NULL;
  if (index > 0)
    destination_locate(d, parent, folder);
  if (access(index > 0 ? folder : or_root(first->folder), W_OK | X_OK) == 0)
    return NULL;
  const char *below = *first->place ? strchrnul(first->place + 1, '/') : "";
  if (index == 0 && *below)
    return cannot("make the folder",
                  text_format("%s%.*s", first->folder, (int)(below - first->place), first->place));
  return cannot(S_ISDIR(manifest_entry(d->manifest, index)->mode) ? "make the folder" : "write",
                path);
}

/* Whether the machine has the entry already, so that nothing need be written. */
static bool is_in_place(const struct entry *e, const struct file_info *old) {
  return is_same_file(old->id, e->id);
}

static problem place_entry(struct copy_destination *d, size_t index, const char *path) {
  const struct entry *e = manifest_entry(d->manifest, index);
  struct copy_placement *at = &d->placements[index];
  const struct copy_placement *parent = &d->placements[e->parent];
  at->volume = parent->volume;
  if (index > 0 && !S_ISDIR(parent->old.mode)) {
    at->kind = STEP_INSIDE;
    at->move = parent->move;
    return NULL;
  }
  struct file_info old;
  bool is_there = file_lstat(path, &old);
  if (!is_there && errno != ENOENT)
    return cannot("reach", path);
  if (is_there && e->followed.inode && is_same_file(old.id, e->followed)) {
    if (!file_stat(path, &old) || !is_same_file(old.id, e->id))
      return text_format("this machine shares the source's link %s, but not what that leads to",
                         path);
  }
  if (is_there)
    at->old = old;
  if (is_there && S_ISDIR(e->mode) && S_ISDIR(old.mode)) {
    merge_folder(d, index, path, &old);
    return NULL;
  }
  if (is_there && is_in_place(e, &old))
    return NULL;
  at->kind = is_there ? STEP_REPLACE : STEP_ADD;
  at->move = index;
  problem why = is_there ? check_replaceable(d, index, path, &old) : NULL;
  return why ? why : check_writable(d, index, path);
}

static problem count_step(struct copy_destination *d, size_t index, const char *path) {
  const struct entry *e = manifest_entry(d->manifest, index);
  struct copy_volume *v = &d->volumes.items[d->placements[index].volume];
  if (v->steps++ == 0 && is_in_source(d, v->info.id))
    return would_touch_source(path);
  v->digest = crc64_ecma_refl(v->digest, (const unsigned char *)&index, sizeof index);
  d->may_be_shared |= !v->info.id.disk || !e->id.disk;
  return NULL;
}

problem destination_plan(struct copy_destination *d, const char *given) {
  struct copy_volume first;
  problem why = split(d, given, &first);
  d->top = text_format("%s%s", first.folder, first.place);
  LASTING_PUSH(&d->volumes, first);
  char path[PATH_MAX];
  for (size_t i = 0; i < manifest_count(d->manifest) && !why; i++) {
    why = destination_locate(d, i, path) ? place_entry(d, i, path) : cannot("write", path);
    if (!why && manifest_entry(d->manifest, i)->leads_out)
      why = check_link_ahead(d, i, path);
    if (!why && d->placements[i].kind)
      why = count_step(d, i, path);
  }
  return why;
}
