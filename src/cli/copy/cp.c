/* rondo cp: starts a copier on every machine. */
#include "cli/remote/remote.h"
#include "source.h"
#include "staging.h"

#include <libgen.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* The copy's own path, which is absolute since other machines may lack this folder. A folder goes
 * inside the destination only if that is asked for, so that the same command twice gives the same
 * result. */
static const char *name_copy(const char *source, const char *destination) {
  bool goes_inside = destination[strlen(destination) - 1] == '/' || !strcmp(destination, ".") ||
                     (is_folder(destination) && !is_folder(source));
  char folder[PATH_MAX], real[PATH_MAX];
  if (*destination != '/' && !getcwd(folder, sizeof folder))
    cli_exit(EXIT_FAILED, "cannot tell which folder this is: %m");
  char *path = *destination == '/' ? text_format("%s", destination)
                                   : text_format("%s/%s", folder, destination);
  if (!goes_inside)
    return path;
  for (char *end = path + strlen(path); end > path && end[-1] == '/';)
    *--end = '\0';
  const char *name = basename(text_format("%s", source));
  if ((!strcmp(name, ".") || !strcmp(name, "..")) && realpath(source, real))
    name = basename(real);
  return text_format("%s/%s", path, name);
}

static void check_not_inside(const char *source, const char *copy) {
  char top[PATH_MAX], real[PATH_MAX];
  if (!realpath(source, top))
    cli_exit(EXIT_USAGE, "cannot read %s: %m", source);
  if (realpath(copy, real) && !strcmp(real, top))
    return;
  char *above = text_format("%s", copy);
  while (!realpath(above, real))
    above = dirname(above);
  if (text_starts_with(text_format("%s/", real), text_format("%s/", top)))
    cli_exit(EXIT_USAGE, "cannot copy %s into itself", source);
}

static void check_seats(struct remote *r) {
  if (r->fleet.member_count < r->ranks)
    fleet_fail(&r->fleet, "the cluster file must have one rank for each machine; or use -n\n");
  if (!fleet_find(&r->fleet, r->fleet.here))
    fleet_fail(&r->fleet, "this machine is not in the cluster file; copy from one that is\n");
}

static int run(int argc, const char **argv) {
  static struct remote remote;
  struct remote_options where = {0};
  int follows_links = 0, json = 0;
  const struct poptOption options[] = {
      REMOTE_OPTIONS(&where, "how many machines to find by cable"),
      {"dereference", 'L', POPT_ARG_NONE, &follows_links, 0, "copy what links lead to", NULL},
      CLI_JSON(&json),
      POPT_TABLEEND};
  struct words words = cli_parse(argc, argv, options, 2, 2);
  const char *source = words.items[0];
  if (!*source || !*words.items[1])
    cli_exit(EXIT_USAGE, "the %s is empty", *source ? "destination" : "source");
  problem why = source_measure(source, follows_links, &(struct totals){0});
  if (why)
    cli_exit(EXIT_USAGE, "%s", why);
  const char *copy = name_copy(source, words.items[1]);
  check_not_inside(source, copy);

  struct texts root = {0};
  TEXTS_ADD(&root, "rondo", "copier", copy, "--source", source);
  if (follows_links)
    texts_add(&root, "--dereference");
  if (json)
    texts_add(&root, "--json");
  if (isatty(STDERR_FILENO))
    texts_add(&root, "--terminal");
  remote_open(&remote, &where);
  check_seats(&remote);
  const char *const others[] = {"rondo", "copier", copy, NULL};
  int status = remote_run(&remote, &(struct errand){others, root.items, .show = SHOW_HERE});
  fleet_close(&remote.fleet);
  return status;
}

const struct command cp_command = {
    .name = "cp",
    .summary = "Copy a file or a folder to all the machines, on every cable at once",
    .usage = "(-n N | -t FILE) [OPTION...] SOURCE DESTINATION",
    .example = "-n 4 models/llama models/llama",
    .run = run,
};
