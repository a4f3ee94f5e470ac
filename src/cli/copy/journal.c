#include "journal.h"

#include "cli/queue.h"
#include "cli/text.h"
#include "patch.h"

#include <inttypes.h>
#include <libgen.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Records end with a zero byte. This is the first, and each other is a step. */
#define HEADER "rondo cp journal, version 2"

#define PLANNED "/planned"
#define INSTALLING "/installing"
#define INSTALLED "/installed"

struct journal {
  const char *staging, *folder;
  struct byte_queue text, memory;
  const struct step *steps;
  size_t count;
};

/* The places that one step concerns. */
struct paths {
  const char *staging;
  char place[PATH_MAX], new[PATH_MAX], old[PATH_MAX];
};

static const char *in(const char *staging, const char *name) {
  return text_format("%s%s", staging, name);
}

/* True in doubt, so that a disk's error is met again and reported. */
static bool exists(const char *path) {
  struct stat about;
  return lstat(path, &about) == 0 || (errno != ENOENT && errno != ENOTDIR);
}

bool journal_staged_path(char path[PATH_MAX], const char *staging, uint64_t move,
                         const char *inside) {
  return path_format(path, "%s/new-%" PRIu64 "%s", staging, move, inside);
}

/* ---- The file ---- */

FILE *journal_create(const char *staging) {
  FILE *journal = fopen(in(staging, PLANNED), "wxe");
  if (journal)
    fwrite(HEADER, sizeof HEADER, 1, journal);
  return journal;
}

void journal_add(FILE *journal, const struct step *step) {
  fprintf(journal, "%c %" PRIu64 " %o %o %" PRIu64 " %lld %ld %lld %ld:%s%c", step->kind,
          step->move, step->mode, step->old_mode, step->bytes, (long long)step->modified.tv_sec,
          step->modified.tv_nsec, (long long)step->old_modified.tv_sec, step->old_modified.tv_nsec,
          step->path, '\0');
}

static bool parse_step(const char *record, struct step *step) {
  char *end;
  step->kind = (enum step_kind)record[0];
  if (!*record)
    return false;
  step->move = strtoull(record + 1, &end, 10);
  step->mode = strtoul(end, &end, 8);
  step->old_mode = strtoul(end, &end, 8);
  step->bytes = strtoull(end, &end, 10);
  step->modified.tv_sec = strtoll(end, &end, 10);
  step->modified.tv_nsec = strtol(end, &end, 10);
  step->old_modified.tv_sec = strtoll(end, &end, 10);
  step->old_modified.tv_nsec = strtol(end, &end, 10);
  step->path = end + 1;
  return *end == ':';
}

static problem load(struct journal *j, const char *staging, const char *name) {
  const char *folder = dirname(text_format("%s", staging)), *path = in(staging, name);
  *j = (struct journal){staging, .folder = strcmp(folder, "/") ? folder : ""};
  FILE *file = fopen(path, "re");
  if (!file)
    return cannot("read", path);
  char bytes[BUFSIZ];
  for (size_t length; (length = fread(bytes, 1, sizeof bytes, file)) > 0;)
    queue_add(&j->text, bytes, length);
  problem why = ferror(file) ? cannot("read", path) : NULL;
  fclose(file);
  if (why)
    return why;
  const char *record = queue_front(&j->text), *end = record + queue_length(&j->text);
  bool is_sound = record < end && !end[-1] && !strcmp(record, HEADER);
  while (is_sound && (record += strlen(record) + 1) < end) {
    struct step step;
    is_sound = parse_step(record, &step);
    queue_add(&j->memory, &step, sizeof step);
  }
  j->steps = (const void *)queue_front(&j->memory);
  j->count = queue_length(&j->memory) / sizeof *j->steps;
  return is_sound ? NULL : text_format("%s is damaged, or is from another version of rondo", path);
}

static void unload(struct journal *j) {
  queue_free(&j->text);
  queue_free(&j->memory);
}

static problem change_state(const char *staging, const char *from, const char *to) {
  if (rename(in(staging, from), in(staging, to)) || !file_flush(staging, false))
    return cannot("write", in(staging, to));
  return NULL;
}

static bool locate(const struct journal *j, const struct step *step, struct paths *p) {
  p->staging = j->staging;
  return path_format(p->place, "%s%s", *j->folder || *step->path ? j->folder : "/", step->path) &&
         journal_staged_path(p->new, j->staging, step->move, "") &&
         path_format(p->old, "%s/old-%" PRIu64, j->staging, step->move);
}

typedef bool step_function(const struct step *step, const struct paths *p);

enum order { PARENTS_FIRST, CHILDREN_FIRST };

static problem for_each(const struct journal *j, enum order order, step_function *take,
                        const char *verb) {
  struct paths p;
  for (size_t i = 0; i < j->count; i++) {
    const struct step *step = &j->steps[order == PARENTS_FIRST ? i : j->count - 1 - i];
    if (locate(j, step, &p) && take(step, &p))
      continue;
    if (step->kind == STEP_PATCH && errno == EBUSY)
      return text_format("a program opened or changed %s during the copy; copy again", p.place);
    return cannot(verb, p.place);
  }
  return NULL;
}

/* ---- Flushing ---- */

/* A few files are flushed one by one, so that they need not wait for what others have written. For
 * many, one call for the whole disk is far quicker. */
static bool is_few_files(const struct journal *j) {
  enum { FEW = 8 };
  bool is_few = j->count <= FEW;
  for (size_t i = 0; i < j->count && is_few; i++)
    is_few = S_ISREG(j->steps[i].mode);
  return is_few;
}

static bool flush_staged(const struct step *step, const struct paths *p) {
  struct patch_paths patch;
  if (step->kind == STEP_PATCH)
    return patch_locate(&patch, p->staging, step->move) && file_flush(patch.staged, false);
  return step->kind == STEP_TOUCH || file_flush(p->new, false);
}

static bool flush_place(const struct step *step, const struct paths *p) {
  return file_flush(step->kind == STEP_TOUCH ? p->place : dirname(text_format("%s", p->place)),
                    false);
}

static problem flush(const struct journal *j, step_function *flush_one) {
  if (is_few_files(j))
    return for_each(j, PARENTS_FIRST, flush_one, "write");
  return file_flush(j->staging, true) ? NULL : cannot("write to", j->folder);
}

problem journal_save(FILE *journal, const char *staging) {
  bool is_written = !ferror(journal);
  if (fclose(journal) || !is_written || !file_flush(in(staging, PLANNED), false))
    return cannot("write", in(staging, PLANNED));
  struct journal j;
  problem why = load(&j, staging, PLANNED);
  why = why ? why : flush(&j, flush_staged);
  unload(&j);
  return why;
}

/* ---- Installing ---- */

static bool is_closed(uint32_t mode) { return S_ISDIR(mode) && (mode & S_IRWXU) != S_IRWXU; }

/* A second name keeps the old file, so that its place is never empty. Where none can be made, or a
 * folder takes a link's place, the old one moves away first. */
static bool set_aside(const struct step *step, const struct paths *p) {
  struct stat old;
  if (lstat(p->place, &old))
    return false;
  errno = EISDIR;
  return !S_ISDIR(old.st_mode) &&
         ((!S_ISDIR(step->mode) && link(p->place, p->old) == 0) || rename(p->place, p->old) == 0);
}

static bool install_step(const struct step *step, const struct paths *p) {
  switch (step->kind) {
  case STEP_MAKE_PARENT: return mkdir(p->place, ACCESSPERMS) == 0 || errno == EEXIST;
  case STEP_MERGE:
    return !is_closed(step->old_mode) || file_set_mode(p->place, step->old_mode | S_IRWXU);
  case STEP_ADD:
    if (!exists(p->place))
      return rename(p->new, p->place) == 0;
    errno = EEXIST;
    return false;
  case STEP_REPLACE: return set_aside(step, p) && rename(p->new, p->place) == 0;
  case STEP_TOUCH: return file_set_attributes(p->place, step->mode, step->modified);
  case STEP_PATCH: return patch_apply(p->staging, step, p->place);
  default: return true;
  }
}

/* Folders are staged open to their owner, since they could not be filled or moved otherwise. */
static bool set_folder_mode(const struct step *step, const struct paths *p) {
  return !(step->kind == STEP_MERGE || is_closed(step->mode)) ||
         file_set_mode(p->place, step->mode);
}

problem journal_install(const char *staging) {
  struct journal j;
  problem why = load(&j, staging, PLANNED);
  why = why ? why : change_state(staging, PLANNED, INSTALLING);
  why = why ? why : for_each(&j, PARENTS_FIRST, install_step, "put in place");
  why = why ? why : for_each(&j, CHILDREN_FIRST, set_folder_mode, "set the mode of");
  why = why ? why : flush(&j, flush_place);
  unload(&j);
  return why;
}

problem journal_mark_installed(const char *staging) {
  return change_state(staging, INSTALLING, INSTALLED);
}

bool journal_is_half_installed(const char *staging) { return exists(in(staging, INSTALLING)); }
bool journal_is_planned(const char *staging) { return exists(in(staging, PLANNED)); }

bool journal_reaches(const char *staging, const char *top) {
  struct journal j;
  struct paths p;
  bool reaches = load(&j, staging, INSTALLING);
  for (size_t i = 0; i < j.count && !reaches; i++)
    reaches = !locate(&j, &j.steps[i], &p) || path_is_within(p.place, top);
  unload(&j);
  return reaches;
}

/* ---- Undoing ---- */

bool step_is_as_installed(const struct step *step, const struct stat *now) {
  if ((now->st_mode & S_IFMT) != (step->mode & S_IFMT))
    return false;
  return S_ISDIR(step->mode) ||
         ((uint64_t)now->st_size == step->bytes && now->st_mtim.tv_sec == step->modified.tv_sec &&
          now->st_mtim.tv_nsec == step->modified.tv_nsec);
}

static bool open_folder(const struct step *step, const struct paths *p) {
  struct stat now;
  if (!S_ISDIR(step->mode) || lstat(p->place, &now) || !S_ISDIR(now.st_mode))
    return true;
  if (step->kind == STEP_MERGE)
    return (now.st_mode != step->mode && now.st_mode != step->old_mode) ||
           file_set_mode(p->place, step->old_mode | S_IRWXU);
  return !is_closed(step->mode) || exists(p->new) || file_set_mode(p->place, step->mode | S_IRWXU);
}

static bool remove_folder(const char *path) {
  return rmdir(path) == 0 || errno == ENOTEMPTY || errno == EEXIST;
}

static bool undo_step(const struct step *step, const struct paths *p) {
  struct stat now;
  bool is_there = lstat(p->place, &now) == 0;
  if (!is_there && errno != ENOENT && errno != ENOTDIR)
    return false;
  if (step->kind == STEP_MAKE_PARENT)
    return !is_there || !S_ISDIR(now.st_mode) || remove_folder(p->place);
  if (step->kind == STEP_MERGE)
    return !is_there || now.st_mode != (step->old_mode | S_IRWXU) ||
           file_set_mode(p->place, step->old_mode);
  if (step->kind == STEP_TOUCH)
    return !is_there || !step_is_as_installed(step, &now) ||
           (file_set_mode(p->place, step->old_mode) && /* while the time still shows the step */
            file_set_attributes(p->place, step->old_mode, step->old_modified));
  if (step->kind == STEP_PATCH)
    return patch_revert(p->staging, step, p->place);
  bool is_ours = is_there && !exists(p->new) && step_is_as_installed(step, &now);
  if (is_ours && S_ISDIR(step->mode)) {
    if (!remove_folder(p->place))
      return false;
    is_ours = false;
    is_there = exists(p->place);
  }
  if (step->kind != STEP_REPLACE)
    return !is_ours || unlink(p->place) == 0;
  return (is_there && !is_ours) || !exists(p->old) || rename(p->old, p->place) == 0;
}

problem journal_undo(const char *staging) {
  problem why = NULL;
  if (exists(in(staging, INSTALLED)))
    why = change_state(staging, INSTALLED, INSTALLING);
  if (why || !journal_is_half_installed(staging))
    return why;
  struct journal j;
  why = load(&j, staging, INSTALLING);
  why = why ? why : for_each(&j, PARENTS_FIRST, open_folder, "restore");
  why = why ? why : for_each(&j, CHILDREN_FIRST, undo_step, "restore");
  if (!why && !file_flush(staging, true))
    why = cannot("write to", j.folder);
  unload(&j);
  return why;
}

problem journal_remove(const char *staging) {
  for (const char *const *name = (const char *const[]){INSTALLING, INSTALLED, NULL}; *name; name++)
    if (unlink(in(staging, *name)) && errno != ENOENT)
      return cannot("remove", in(staging, *name));
  return NULL;
}
