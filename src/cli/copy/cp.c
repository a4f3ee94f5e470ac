/* rondo cp: starts a copier on every machine, and sees to it that all end alike. */
#include "cli/home.h"
#include "cli/remote/remote.h"
#include "report.h"

#include <ctype.h>
#include <inttypes.h>
#include <libgen.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* ---- Notices, where a program may find something other than it does at the source ---- */

enum { PATHS_SHOWN = 3 };

/* So that a file's name can neither start a line nor drive the terminal. */
static const char *printable(const char *name) {
  char *text = text_format("%s", name);
  for (char *at = text; *at; at++)
    if (iscntrl((unsigned char)*at))
      *at = '?';
  return text;
}

struct links {
  size_t count;
  const struct entry *first;
};

static void add_link(struct links *links, const struct entry *e) {
  if (links->count++ == 0)
    links->first = e;
}

static const char *likewise(struct links links) {
  return links.count > 1 ? text_format("; likewise %zu more", links.count - 1) : "";
}

/* Lines on the links that lead nowhere, and on those that lead out of the copy; or "". */
static const char *notice_of_links(const char *source, const struct manifest *m) {
  struct links dangling = {0}, outward = {0};
  for (size_t i = 0; i < manifest_count(m); i++) {
    const struct entry *e = manifest_entry(m, i);
    if (S_ISLNK(e->mode) && !e->target_type)
      add_link(&dangling, e);
    else if (e->leads_out)
      add_link(&outward, e);
  }
  const char *text = "";
  if (dangling.first)
    text = text_format("rondo cp: the link %s%s leads nowhere here, and was copied as it is%s\n",
                       printable(source), printable(entry_path(m, dangling.first)),
                       likewise(dangling));
  if (outward.first)
    text = text_format(
        "%srondo cp: the link %s%s leads out of the copy, to %s, which was not copied%s\n"
        "  Each machine uses its own, which may differ. Copy that too, or copy to a new folder "
        "with -L.\n",
        text, printable(source), printable(entry_path(m, outward.first)),
        printable(entry_target(m, outward.first)), likewise(outward));
  return text;
}

static const char *describe_extras(const struct extras *extras) {
  const char *text =
      text_format("%" PRIu64 "%s", extras->count, extras->count > PATHS_SHOWN ? ", such as" : ":");
  for (size_t i = 0; i < extras->paths.count && i < PATHS_SHOWN; i++)
    text = text_format("%s %s", text, text_quote(printable(extras->paths.items[i])));
  return text;
}

static const char *notice_of_extras(const struct remote *r, const struct copy_report *reports) {
  const char *lines = "";
  for (int i = 0; i < r->ranks; i++)
    if (reports[i].extras.count > 0)
      lines = text_format("%s  %s has %s\n", lines, login_name(r->locations[i].login),
                          describe_extras(&reports[i].extras));
  if (!*lines)
    return "";
  return text_format(
      "rondo cp: the copied folders also hold entries that the source lacks, which were kept:\n%s"
      "  Old ones can mislead a program, and can leave a git checkout at its old commit.\n"
      "  Remove any that are not wanted (--json lists more), or copy to a new folder.\n",
      lines);
}

static json_t *notice_of_extras_json(const struct remote *r, const struct copy_report *reports) {
  json_t *machines = json_array();
  for (int i = 0; i < r->ranks; i++) {
    const struct extras *extras = &reports[i].extras;
    if (extras->count == 0)
      continue;
    json_t *paths = json_array();
    for (size_t p = 0; p < extras->paths.count; p++) {
      json_t *path = json_string(extras->paths.items[p]); /* NULL unless it is UTF-8 */
      json_array_append_new(paths, path ? path : json_null());
    }
    json_array_append_new(machines, json_pack("{s:o?,s:I,s:o}", "machine",
                                              json_string(login_name(r->locations[i].login)),
                                              "count", (json_int_t)extras->count, "paths", paths));
  }
  return machines;
}

/* ---- Copying ---- */

static bool is_same_place(const char *a, const char *b) {
  char real_a[PATH_MAX], real_b[PATH_MAX];
  return realpath(a, real_a) && realpath(b, real_b) && !strcmp(real_a, real_b);
}

/* The copy's own path, which is absolute since other machines may lack this folder. A folder goes
 * inside the destination only if that is asked for, so that the same command twice gives the same
 * result; and never inside itself, so ". ." means the same place on the other machines. */
static const char *name_copy(const char *source, const char *destination) {
  bool goes_inside = destination[strlen(destination) - 1] == '/' || !strcmp(destination, ".") ||
                     (is_folder(destination) && !is_folder(source));
  char real[PATH_MAX];
  char *path = *destination == '/'         ? text_format("%s", destination)
               : !strcmp(destination, ".") ? text_format("%s", working_folder())
                                           : text_format("%s/%s", working_folder(), destination);
  bool is_itself = goes_inside && is_same_place(source, destination);
  if (is_itself && getenv("HOME") && is_same_place(source, getenv("HOME")))
    cli_exit(EXIT_USAGE,
             "%s is your home, and its keys and settings would replace the other machines'; name "
             "a folder inside it",
             source);
  if (!goes_inside || is_itself)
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
  if (is_same_place(source, copy))
    return;
  char *above = text_format("%s", copy);
  while (!realpath(above, real))
    above = dirname(above);
  if (path_is_within(real, top))
    cli_exit(EXIT_USAGE, "cannot copy %s into itself", source);
}

static void check_locations(struct remote *r) {
  if (r->logins.member_count < r->ranks)
    login_set_fail(&r->logins, "the cluster file must have one rank for each machine; or use -n\n");
  if (!login_set_find(&r->logins, r->logins.here))
    login_set_fail(&r->logins, "this machine is not in the cluster file; copy from one that is\n");
}

/* Refuses what cannot be copied before any login. Returns the notice of its links. */
static const char *check_source(const char *source, bool follows_links) {
  struct manifest m = {0};
  problem why = scan_source(source, follows_links, &m);
  for (size_t i = 0; i < manifest_count(&m) && !why; i++) {
    const struct entry *e = manifest_entry(&m, i);
    char path[PATH_MAX];
    path_format(path, "%s%s", source, entry_path(&m, e));
    if (S_ISREG(e->mode) && access(path, R_OK) && errno != ENOENT)
      why = cannot("read", path);
  }
  const char *notice = notice_of_links(source, &m);
  manifest_free(&m);
  if (why)
    cli_exit(EXIT_USAGE, "%s", why);
  return notice;
}

/* Runs a copier on those ranks' locations, and adds what each says to its machine's report. */
static int run_copiers(struct remote *r, struct remote_job job, struct rank_location *locations,
                       int count, struct copy_report *reports) {
  struct rank_location *all = r->locations;
  int machines = r->ranks;
  job.show = SHOW_HERE;
  job.needs_time_to_end = true;
  job.answers = lasting_alloc(count, sizeof *job.answers);
  r->locations = locations;
  r->ranks = count;
  int status = remote_run(r, &job);
  r->locations = all;
  r->ranks = machines;
  for (int machine = 0, i = 0; machine < machines && i < count; machine++)
    if (all[machine].login == locations[i].login)
      report_read(&reports[machine], &job.answers[i++]);
  return status;
}

/* Finishes for the copiers that died or could not decide. Every machine takes part, since one that
 * shares a folder is not done until that folder's writer is. */
static void finish_copy(struct remote *r, struct copy_report *reports, enum decision decision) {
  struct texts folders = {0}, command = {0};
  for (int i = 0; i < r->ranks; i++)
    for (size_t f = 0; !reports[i].is_done && f < reports[i].staging.count; f++)
      texts_add_once(&folders, reports[i].staging.items[f]);
  struct rank_location *reachable = lasting_alloc(r->ranks, sizeof *reachable);
  int count = 0;
  for (int i = 0; i < r->ranks; i++) {
    if (!login_is_over(r->locations[i].login)) {
      reachable[count++] = r->locations[i];
      reports[i].is_done |= reports[i].staging.count == 0;
    }
  }
  if (folders.count == 0)
    return;
  TEXTS_ADD(&command, "rondo", "copier", decision == KEEP_COPY ? "--keep" : "--undo");
  texts_add_all(&command, folders.items);
  run_copiers(r, (struct remote_job){command.items, .policy.keep_going = true}, reachable, count,
              reports);
}

/* The names of the machines that hold that, or NULL. */
static const char *list_holders(const struct remote *r, const struct copy_report *reports,
                                enum decision decision, enum holding holding) {
  const char *names = NULL;
  for (int i = 0; i < r->ranks; i++) {
    const char *name = login_name(r->locations[i].login);
    if (report_holding(reports, r->ranks, i, decision) == holding)
      names = names ? text_format("%s, %s", names, name) : name;
  }
  return names;
}

static const struct copy_report *roots_report(const struct remote *r,
                                              const struct copy_report *reports) {
  int root = 0;
  while (r->locations[root].login != r->logins.here)
    root++;
  return &reports[root];
}

static const char *find_cause(const struct remote *r, const struct copy_report *reports) {
  const char *cause = roots_report(r, reports)->cause;
  for (int i = 0; i < r->ranks && !cause; i++)
    cause = reports[i].cause;
  return cause ? cause : "a machine's part of the copy ended early";
}

/* Returns whether every machine has the copy. */
static bool tell_outcome(const struct remote *r, const struct copy_report *reports,
                         enum decision decision) {
  const char *unknown = list_holders(r, reports, decision, HOLDS_UNKNOWN);
  const char *known =
      list_holders(r, reports, decision, decision == KEEP_COPY ? HOLDS_NEW : HOLDS_OLD);
  if (unknown)
    fprintf(stderr,
            "rondo cp: the copy failed as it was put in place: %s\n"
            "  With the %s files: %s\n"
            "  With the old files, the new, or some of each: %s\n"
            "  The same command mends that, once it can reach and write to them.\n",
            find_cause(r, reports), decision == KEEP_COPY ? "new" : "old", known ? known : "none",
            unknown);
  else if (decision == UNDO_COPY)
    fprintf(stderr, "rondo cp: nothing was replaced on any machine: %s\n", find_cause(r, reports));
  for (int i = 0; i < r->ranks; i++)
    for (size_t f = 0; !reports[i].is_done && f < reports[i].staging.count; f++)
      fprintf(stderr, "rondo cp: %s may still have %s; the next copy to that place removes it\n",
              login_name(r->locations[i].login), reports[i].staging.items[f]);
  return !unknown && decision == KEEP_COPY;
}

static void print_summary(const struct remote *r, const struct copy_report *reports) {
  const char *summary = roots_report(r, reports)->summary;
  if (!summary) /* this machine's agent was killed with it in hand */
    return;
  if (cli_json) {
    json_t *object = json_loads(summary, 0, NULL);
    json_object_set_new(object, "extras", notice_of_extras_json(r, reports));
    cli_print_json(object);
  } else {
    puts(summary);
  }
}

static int run(int argc, const char **argv) {
  static struct remote remote;
  struct remote_options where = {0};
  int follows_links = 0;
  const struct poptOption options[] = {REMOTE_OPTIONS(&where, "how many machines to find by cable"),
                                       {"dereference", 'L', POPT_ARG_NONE, &follows_links, 0,
                                        "copy what every link leads to, in its place", NULL},
                                       CLI_JSON,
                                       POPT_TABLEEND};
  struct words words = cli_parse(argc, argv, options, 2, 2);
  const char *source = words.items[0];
  if (!*source || !*words.items[1])
    cli_exit(EXIT_USAGE, "the %s is empty", *source ? "destination" : "source");
  const char *link_notice = check_source(source, follows_links);
  const char *copy = name_copy(source, words.items[1]);
  check_not_inside(source, copy);

  struct texts root = {0};
  TEXTS_ADD(&root, "rondo", "copier", copy, "--source", source);
  if (follows_links)
    texts_add(&root, "--dereference");
  if (cli_json)
    texts_add(&root, "--json");
  if (isatty(STDERR_FILENO))
    texts_add(&root, "--terminal");
  remote_open(&remote, &where);
  check_locations(&remote);
  const char *const others[] = {"rondo", "copier", copy, NULL};
  struct copy_report *reports = lasting_alloc(remote.ranks, sizeof *reports);
  int status = run_copiers(&remote, (struct remote_job){others, .command_here = root.items},
                           remote.locations, remote.ranks, reports);
  enum decision decision = report_decide(reports, remote.ranks);
  finish_copy(&remote, reports, decision);
  bool is_copied = tell_outcome(&remote, reports, decision);
  if (is_copied) {
    fputs(link_notice, stderr);
    fputs(notice_of_extras(&remote, reports), stderr);
    print_summary(&remote, reports);
  }
  login_set_close(&remote.logins);
  return is_copied ? 0 : MAX(status, EXIT_FAILED);
}

const struct command cp_command = {
    .name = "cp",
    .summary = "Copy a file or a folder to all the machines or to none, on every cable at once",
    .usage = "(-n N | -t FILE) [OPTION...] SOURCE DESTINATION",
    .example = "-n 4 models/llama models/llama",
    .run = run,
};
