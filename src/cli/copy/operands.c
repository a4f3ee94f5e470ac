#include "operands.h"

#include "cli/cli.h"
#include "cli/home.h"
#include "cli/storage/files.h"

#include <libgen.h>
#include <stdlib.h>
#include <string.h>

static bool starts_at_home(const char *path) {
  return !strcmp(path, "~") || text_starts_with(path, "~/");
}

/* A colon names a machine if no slash comes before it. A path there starts from the home. */
struct operand operand_read(const char *what, const char *word) {
  if (!*word)
    cli_exit(EXIT_USAGE, "the %s is empty", what);
  const char *colon = word + strcspn(word, ":/"), *path = colon + 1;
  if (*colon != ':' || colon == word)
    return (struct operand){NULL, home_expand(word)};
  const char *machine = text_before(word, ':');
  if (strchr(machine, '@'))
    cli_exit(EXIT_USAGE, "%s: name only the machine, and give its user in ~/.ssh/config", word);
  if (!text_is_plain(machine))
    cli_exit(EXIT_USAGE, "'%s' is not a valid machine name; for a file, write ./%s", machine, word);
  if (*path == '~' && !starts_at_home(path))
    cli_exit(EXIT_USAGE,
             "%s: ~ stands only for your own home; write the whole path, or start it with ./",
             word);
  if (!*path || !strcmp(path, "."))
    path = "~";
  return (struct operand){machine,
                          *path == '/' || starts_at_home(path) ? path : text_format("~/%s", path)};
}

bool operand_names_all(struct operand o) { return o.machine && !strcmp(o.machine, ALL_MACHINES); }

/* Other machines may lack the working folder, and have their homes elsewhere. */
static const char *path_for_any_machine(struct operand o) {
  if (o.machine)
    return o.path;
  return home_abbreviate(*o.path == '/'         ? o.path
                         : !strcmp(o.path, ".") ? working_folder()
                                                : text_format("%s/%s", working_folder(), o.path));
}

/* NULL if only another machine could tell. */
static const char *name_of(struct operand source) {
  const char *name = basename(text_format("%s", source.path));
  char real[PATH_MAX];
  if (strcmp(name, ".") != 0 && strcmp(name, "..") != 0 &&
      (!source.machine || strcmp(name, "~") != 0))
    return name;
  return !source.machine && realpath(source.path, real) ? text_format("%s", basename(real)) : NULL;
}

static const char *inside(const char *folder, struct operand source) {
  if (!name_of(source))
    cli_exit(EXIT_USAGE, "%s has no name to give the copy; end the destination with a name",
             source.path);
  return path_join(folder, name_of(source));
}

/* As in "dotfiles/.", which cp, scp and rsync all read so. */
static bool means_contents(struct operand source) { return text_ends_with(source.path, "/."); }

/* By a spelling that can only be an existing folder's. */
static bool asks_for_inside(struct operand source, struct operand destination) {
  const char *path = text_format("/%s", destination.path);
  return !means_contents(source) &&
         (text_ends_with(path, "/") || text_ends_with(path, "/.") || text_ends_with(path, "/..") ||
          !strcmp(path_for_any_machine(destination), "~"));
}

/* This machine decides for all, so that all get the same. A folder goes inside only if that is
 * asked for, so that the same command twice gives the same result. Nothing goes inside itself, so
 * ". ." means the same place on the other machines. */
static const char *name_copy_for_all(struct operand source, struct operand destination) {
  const char *path = path_for_any_machine(destination);
  bool goes_inside = asks_for_inside(source, destination) ||
                     (is_folder(destination.path) && !is_folder(source.path));
  bool is_itself = is_same_place(source.path, destination.path);
  if (is_itself && home_folder() && is_same_place(source.path, home_folder()))
    cli_exit(EXIT_USAGE,
             "%s is your home, and its keys and settings would replace the other machines'; name "
             "a folder inside it",
             source.path);
  return goes_inside && !is_itself ? inside(path, source) : path;
}

struct copy_paths operands_resolve(struct operand source, struct operand destination) {
  const char *path = path_for_any_machine(destination);
  if (!source.machine && !destination.machine)
    return (struct copy_paths){source.path, name_copy_for_all(source, destination), NULL};
  if (asks_for_inside(source, destination))
    return (struct copy_paths){source.path, inside(path, source), NULL};
  bool has_name = !means_contents(source) && strcmp(source.path, ".") != 0;
  return (struct copy_paths){source.path, path, has_name ? name_of(source) : NULL};
}

struct copy_paths operands_resolve_part(struct operand source, struct operand destination,
                                        const char *machine) {
  const char *folder = path_join(path_for_any_machine(destination), machine);
  if (asks_for_inside(source, destination))
    return (struct copy_paths){source.path, inside(folder, source), NULL};
  return (struct copy_paths){source.path, path_join(folder, ""), name_of(source)};
}

static int count_top_entries(const struct manifest *m) {
  int count = 0;
  for (size_t i = 1; i < manifest_count(m); i++)
    count += manifest_entry(m, i)->parent == 0;
  return count;
}

/* The source must have at least half of the folder's names. Those could be a lone README, so they
 * must also be most of the source's, or one must have kept its time. */
static bool looks_like_copy(const struct manifest *source, const char *name, const char *folder) {
  if (is_folder(path_join(folder, name)) && !manifest_find(source, path_join("", name)))
    return false;
  struct dirent **children = NULL;
  int count = scan_folder(folder, &children), shared = 0;
  bool has_same_time = false;
  for (int i = 0; i < count; i++) {
    const struct entry *e = manifest_find(source, path_join("", children[i]->d_name));
    struct file_info own;
    shared += e != NULL;
    has_same_time |= e && file_lstat(path_join(folder, children[i]->d_name), &own) &&
                     time_in_ns(own.modified) == time_in_ns(e->modified);
    free(children[i]);
  }
  free((void *)children);
  return count > 0 && 2 * shared >= count &&
         (has_same_time || 2 * shared > count_top_entries(source));
}

/* scp puts a folder inside any that is there, so its second run makes model/model and leaves the
 * first copy stale. Here an earlier copy is brought up to date instead. */
bool copy_goes_inside(const struct manifest *source, const char *name, const char *place) {
  if (!S_ISDIR(manifest_entry(source, 0)->mode))
    return text_ends_with(place, "/") || is_folder(place);
  return !text_ends_with(place, "/") && is_folder(place) &&
         !text_ends_with(place, text_format("/%s", name)) && !looks_like_copy(source, name, place);
}

bool copy_is_inside_source(struct copy_paths paths) {
  const char *source = home_expand(paths.source), *copy = home_expand(paths.destination);
  char top[PATH_MAX], real[PATH_MAX];
  if (!realpath(source, top) || is_same_place(source, copy))
    return false;
  char *above = text_format("%s", copy);
  while (!realpath(above, real))
    above = dirname(above);
  return path_is_within(real, top);
}
