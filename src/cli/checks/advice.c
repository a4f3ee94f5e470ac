#include "advice.h"

#include "cli/copy/gitignore.h"
#include "cli/copy/sync.h"
#include "cli/home.h"
#include "places.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum { DIFFERENCES_SHOWN = 10, MOST_SINGLE_COPIES = 8 };

/* ---- Words for a shell ---- */

/* Of a portable path, which must look neither like an option nor like HOST:PATH. */
static const char *path_word(const char *path) {
  if (text_starts_with(path, "~/"))
    return text_format("~/%s", text_word(path + strlen("~/")));
  bool is_ambiguous = *path == '-' || (*path != '/' && strchr(path, ':'));
  return text_word(is_ambiguous ? text_format("./%s", path) : path);
}

/* The start of a command that reaches the job's machines. */
static const char *command_start(const char *name, const struct remote_options *o) {
  return remote_command_line(program_invocation_name, name, o);
}

/* ---- What --sync copies ---- */

static bool is_synced_as(const char *path, struct gitignore *ignored) {
  if (path_environment(path_absolute(path)) || *path == '/' || *path == '~' ||
      text_starts_with(path, "../"))
    return false;
  struct texts names = text_split(path, "/");
  const char *below = "";
  for (size_t i = 0; i < names.count; i++) {
    if (gitignore_enter(ignored, text_format("%s%s", working_folder(), below), below))
      return false;
    below = text_format("%s/%s", below, names.items[i]);
    if (gitignore_has(ignored, below))
      return false;
  }
  return true;
}

/* A link is copied as a link, so what it leads to must be copied too. */
static bool is_synced(const char *path, struct gitignore *ignored) {
  return path_is_file(path) && is_synced_as(path, ignored) &&
         is_synced_as(path_portable(path_real(path)), ignored);
}

/* ---- Commands ---- */

/* The outermost Python package that holds a file, or else the file. */
static const char *package_of(const char *path) {
  for (const char *above; strcmp(above = path_above(path), ".") != 0 && strcmp(above, path) != 0 &&
                          path_is_file(home_expand(path_from(above, "__init__.py")));)
    path = above;
  return path;
}

static void add_copies(struct texts *lines, const struct texts *paths,
                       const struct remote_options *o) {
  for (size_t i = 0; i < paths->count; i++) {
    const char *path =
        paths->count > MOST_SINGLE_COPIES ? package_of(paths->items[i]) : paths->items[i];
    texts_add_once(lines, text_format("%s%s %s %s", command_start("cp", o),
                                      path_is_link(home_expand(path)) ? " -L" : "", path_word(path),
                                      path_word(path)));
  }
}

/* None of them starts the job, whose command line may have had variables before it. */
static struct texts mending_commands(const struct differences *d, const struct remote_options *o,
                                     bool *uses_sync) {
  struct texts lines = {0}, unsynced = {0}, removed = {0};
  bool can_sync = !sync_refusal();
  struct gitignore ignored = {0};
  for (size_t i = 0; i < d->to_copy.count; i++)
    if (!can_sync || texts_has(&d->spared, d->to_copy.items[i]) ||
        !is_synced(d->to_copy.items[i], &ignored))
      texts_add(&unsynced, d->to_copy.items[i]);
  *uses_sync = unsynced.count < d->to_copy.count;
  const char *launch = command_start("launch", o);
  if (*uses_sync)
    texts_add(&lines, text_format("%s --sync true", launch));
  else if (d->missing_folder)
    texts_add(&lines,
              text_format("%s --no-check mkdir -p %s", launch, path_word(d->missing_folder)));
  add_copies(&lines, &unsynced, o);
  for (size_t i = 0; i < d->to_remove.count; i++)
    texts_add(&removed, path_word(d->to_remove.items[i]));
  if (removed.count > 0) /* last, when the folder is sure to exist */
    texts_add(&lines, text_format("%s rm -f %s", launch, texts_join(&removed, " ")));
  return lines;
}

const char *advise_on_differences(const struct differences *d,
                                  const struct remote_options *options) {
  struct texts lines = {0};
  texts_add(&lines, "the program is not the same on every machine, so it was not started:");
  for (size_t i = 0; i < MIN(d->errors.count, DIFFERENCES_SHOWN); i++)
    texts_add(&lines, text_format("  %s", difference_text(&d->errors.items[i])));
  if (d->errors.count > DIFFERENCES_SHOWN)
    texts_add(&lines, text_format("  and %zu more", d->errors.count - DIFFERENCES_SHOWN));

  bool uses_sync = false;
  struct texts commands = options ? mending_commands(d, options, &uses_sync) : (struct texts){0};
  if (commands.count > 0)
    texts_add(&lines, text_format("To mend that, run:\n    %s", texts_join(&commands, "\n    ")));
  if (uses_sync)
    texts_add(&lines, "With --sync, any launch copies this folder's changes first.");
  if (commands.count > 0 && d->spared.count > 0 && !sync_refusal())
    texts_add(&lines,
              "--sync leaves alone a file that changed during a job; rondo cp replaces it.");
  if (options)
    texts_add_all(&lines, d->by_hand.items);
  else
    texts_add(&lines, "This machine is not in the cluster file, so rondo cannot copy from it. Copy "
                      "the files to one that is, and launch there with --sync.");
  texts_add(&lines, "If the machines are meant to differ, add --no-check.\n");
  return texts_join(&lines, "\n");
}
