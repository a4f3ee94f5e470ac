#include "differences.h"

#include "cli/home.h"
#include "places.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

static struct difference *report(difference_list *list, const struct finding *theirs,
                                 const char *what) {
  size_t i = 0;
  while (i < list->count && strcmp(list->items[i].what, what) != 0)
    i++;
  if (i == list->count)
    LASTING_PUSH(list, (struct difference){what, .sequel = ""});
  texts_add_once(&list->items[i].machines, theirs->machine);
  return &list->items[i];
}

const char *difference_text(const struct difference *d) {
  return text_format("%s on %s%s", d->what, texts_join(&d->machines, ", "), d->sequel);
}

static bool is_same(const struct finding *a, const struct finding *b) {
  return a->kind == b->kind && !strcmp(a->identity, b->identity);
}

static bool is_absent(const struct finding *f) {
  return f->kind == FOUND_NOTHING || f->kind == FOUND_UNUSABLE;
}

static const char *describe(const char *name, const struct finding *ours,
                            const struct finding *theirs) {
  if (theirs->kind == FOUND_UNUSABLE)
    return text_format("%s cannot be used (%s)", name, theirs->identity);
  if (theirs->kind != ours->kind || strcmp(basename(ours->path), basename(theirs->path)) != 0)
    return text_format("%s is missing", name);
  return text_format("%s differs", name);
}

/* A copy would land in that machine's own home, which is not where it has looked. */
static bool has_looked_in_our_home(const struct finding *theirs) {
  return is_absent(theirs) && *theirs->path == '/' && *home_abbreviate(theirs->path) == '~';
}

static void ask_for_copy(struct differences *d, const char *path, const struct finding *theirs) {
  if (has_looked_in_our_home(theirs))
    texts_add_once(
        &d->by_hand,
        text_format("A script spells out %s, but the home is elsewhere on some machines. "
                    "Use $HOME, a relative path, or #!/usr/bin/env.",
                    theirs->path));
  else
    texts_add_once(&d->to_copy, path);
}

/* A program in an environment is of no use without the rest of that. */
static void ask_for_installation(struct differences *d, const struct finding *ours,
                                 const struct finding *theirs) {
  const char *environment = path_environment(home_expand(ours->path));
  if (environment)
    ask_for_copy(d, path_portable(environment), theirs);
  else
    texts_add_once(&d->by_hand,
                   ours->kind == FOUND_SYSTEMS_PYTHON && !is_absent(theirs)
                       ? text_format("Name the interpreter by its path, %s.", ours->path)
                       : text_format("Install %s on every machine.", ours->path));
}

static void compare_interpreters(struct differences *d, const struct finding *ours,
                                 const struct finding *theirs) {
  bool are_systems = ours->kind == FOUND_SYSTEMS_PYTHON && theirs->kind == ours->kind;
  report(are_systems ? &d->warnings : &d->errors, theirs,
         text_format("%s is %s on %s, but %s", basename(ours->path), ours->identity, ours->machine,
                     is_absent(theirs) ? "is missing" : theirs->identity));
  if (!are_systems)
    ask_for_installation(d, ours, theirs);
}

/* Such as a script that was deleted here, or a module that was renamed here and comes before its
 * successor on the search path.
 */
static bool is_left_over(const struct finding *ours, const struct finding *theirs) {
  return theirs->kind == FOUND_FILE &&
         (ours->kind == FOUND_NOTHING || strcmp(ours->path, theirs->path) != 0) &&
         access(home_expand(theirs->path), F_OK) && errno == ENOENT;
}

static void compare_files(struct differences *d, const struct finding *ours,
                          const struct finding *theirs) {
  if (is_left_over(ours, theirs)) {
    report(&d->errors, theirs,
           text_format("%s is not on %s, but would be used", theirs->path, ours->machine));
    texts_add_once(&d->to_remove, theirs->path);
  } else if (ours->kind == FOUND_FILE) {
    report(&d->errors, theirs, describe(ours->path, ours, theirs));
  } else if (theirs->kind == FOUND_FILE && strcmp(ours->path, theirs->path) != 0) {
    report(&d->errors, theirs,
           text_format("%s is not used on %s, but would be", theirs->path, ours->machine));
    texts_add_once(&d->by_hand, "Give the machines the same search path and editable installs.");
  }
  if (ours->kind == FOUND_FILE)
    ask_for_copy(d, ours->path, theirs);
  if (ours->kind == FOUND_FILE && theirs->is_from_job && !strcmp(ours->path, theirs->path))
    texts_add_once(&d->spared, ours->path);
}

static void compare(struct differences *d, const struct finding *ours,
                    const struct finding *theirs) {
  switch (ours->kind) {
  case FOUND_NOTHING:
    if (is_left_over(ours, theirs))
      compare_files(d, ours, theirs);
    break;
  case FOUND_UNUSABLE: break; /* either the job does without it, or it fails by itself */
  case FOUND_FOLDER:
    report(&d->errors, theirs, describe(text_format("the folder %s", ours->path), ours, theirs));
    d->missing_folder = ours->path;
    break;
  case FOUND_FILE:
  case FOUND_SYSTEMS: compare_files(d, ours, theirs); break;
  case FOUND_CONFIGURATION:
    report(&d->warnings, theirs, describe(ours->path, ours, theirs))->sequel =
        "; it is not code, so the job starts anyway";
    break;
  case FOUND_TOOL:
    if (is_absent(theirs)) {
      report(&d->errors, theirs, describe(ours->path, ours, theirs));
      ask_for_installation(d, ours, theirs);
    }
    break;
  case FOUND_PYTHON:
  case FOUND_SYSTEMS_PYTHON: compare_interpreters(d, ours, theirs); break;
  }
}

void differences_add(struct differences *d, const struct findings *reference,
                     const struct findings *machine) {
  const struct finding *end = reference->items + reference->count;
  for (const struct finding *ours = reference->items; ours < end; ours++) {
    const struct finding *theirs = findings_get(machine, ours->key);
    if (theirs && !is_same(ours, theirs))
      compare(d, ours, theirs);
  }
  /* A missing or older file hides what ours would load. That is copied too, so that once is enough.
   */
  for (const struct finding *ours = reference->items; d->errors.count > 0 && ours < end; ours++)
    if (ours->kind == FOUND_FILE && !findings_get(machine, ours->key))
      texts_add_once(&d->to_copy, ours->path);
}
