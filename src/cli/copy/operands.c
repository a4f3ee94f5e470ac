#include "operands.h"

#include "cli/cli.h"
#include "cli/home.h"
#include "files.h"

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
    cli_exit(EXIT_USAGE, "'%s' is no machine's name; for a file, write ./%s", machine, word);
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

static const char *join(const char *folder, const char *name) {
  size_t length = strlen(folder);
  while (length > 0 && folder[length - 1] == '/')
    length--;
  return text_format("%.*s/%s", (int)length, folder, name);
}

static const char *inside(const char *folder, struct operand source) {
  if (!name_of(source))
    cli_exit(EXIT_USAGE, "%s has no name to give the copy; end the destination with one",
             source.path);
  return join(folder, name_of(source));
}

/* A folder goes inside the destination only if that is asked for, so that the same command twice
 * gives the same result. */
static bool asks_for_inside(struct operand destination) {
  return destination.path[strlen(destination.path) - 1] == '/' || !strcmp(destination.path, ".") ||
         !strcmp(path_for_any_machine(destination), "~");
}

/* This machine decides for all, so that all get the same. Nothing goes inside itself, so ". ."
 * means the same place on the other machines. */
static const char *name_copy_for_all(struct operand source, struct operand destination) {
  const char *path = path_for_any_machine(destination);
  bool goes_inside =
      asks_for_inside(destination) || (is_folder(destination.path) && !is_folder(source.path));
  bool is_itself = goes_inside && is_same_place(source.path, destination.path);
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
  if (asks_for_inside(destination))
    return (struct copy_paths){source.path, inside(path, source), NULL};
  return (struct copy_paths){source.path, path, name_of(source)};
}

struct copy_paths operands_resolve_part(struct operand source, struct operand destination,
                                        const char *machine) {
  const char *folder = join(path_for_any_machine(destination), machine);
  if (asks_for_inside(destination))
    return (struct copy_paths){source.path, inside(folder, source), NULL};
  return (struct copy_paths){source.path, join(folder, ""), name_of(source)};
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
