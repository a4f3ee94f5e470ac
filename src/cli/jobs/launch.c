/* rondo launch: a job on all the machines, from this one. */
#include "cli/checks/checks.h"
#include "cli/copy/sync.h"
#include "cli/home.h"
#include "cli/local/local_job.h"
#include "cli/local/replace.h"
#include "cli/remote/address_variables.h"
#include "cli/remote/job_variables.h"
#include "cli/remote/remote.h"

#include <sodium.h>
#include <stdlib.h>
#include <string.h>

/* Each is NAME=VALUE, or a NAME whose value here is meant. */
static struct texts read_exports(const char **exports) {
  struct texts settings = {0};
  for (; exports && *exports; exports++) {
    const char *name = text_before(*exports, '=');
    if (!*name)
      cli_exit(EXIT_USAGE, "-x takes NAME or NAME=VALUE, not '%s'", *exports);
    if (strchr(*exports, '='))
      texts_add(&settings, with_full_path(*exports));
    else if (getenv(name))
      texts_add(&settings, with_full_path(text_format("%s=%s", name, getenv(name))));
    else
      cli_exit(EXIT_USAGE, "-x %s: that variable is not set here", name);
  }
  return settings;
}

/* The value that the last of the settings gives a variable, or else `fallback`. */
static const char *value_in(const struct texts *settings, const char *name, const char *fallback) {
  const char *start = text_format("%s=", name);
  for (size_t i = settings->count; i-- > 0;)
    if (text_starts_with(settings->items[i], start))
      return settings->items[i] + strlen(start);
  return fallback;
}

/* A port for PyTorch's own store, which two jobs are unlikely to share. It is above rondo's ports,
 * and below torchrun's and those that Linux hands out. */
static const char *random_store_port(void) {
  enum { FIRST = 26000, END = 29400 };
  return text_format("%u", FIRST + randombytes_uniform(END - FIRST));
}

/* Only -x can name the store, since what this shell says of one is about another job. */
static struct torchrun_job describe_job(const struct remote *r, const struct texts *settings,
                                        const struct policy *policy, bool has_addresses) {
  const struct login *first = remote_location_of(r, 0)->login;
  const char *first_machine = has_addresses ? machine_address(first) : login_name(first);
  return (struct torchrun_job){
      value_in(&r->variables, "RONDO_JOB", NULL), value_in(settings, "MASTER_ADDR", first_machine),
      value_in(settings, "MASTER_PORT", random_store_port()), policy->restarts};
}

static int run(int argc, const char **argv) {
  static struct remote remote;
  static const char **exports;
  struct remote_options where = {0};
  struct policy policy = {0};
  struct policy_options policy_options = {0};
  const char *replace = NULL;
  int unbound = 0, unlabelled = 0, unchecked = 0, syncs = 0, stats = 0;
  const struct poptOption options[] = {
      REMOTE_OPTIONS(
          &where,
          "the total number of ranks; their machines are found by cable, starting from this one"),
      CLI_TEXT("per-host", 0, &where.per_host, "K",
               "with -n, the number of ranks on each machine (default: 1)"),
      {"export", 'x', POPT_ARG_ARGV, &exports, 0,
       "pass an environment variable to the ranks, or set one for them; may be repeated",
       "NAME[=VALUE]"},
      CLI_FLAG("sync", &syncs,
               "first copy the working folder's changes to the other machines, except for files "
               "that git ignores or that a job changed there"),
      CLI_FLAG("no-check", &unchecked,
               "do not check that the program's files are the same on all machines"),
      CLI_POLICY(&policy, &policy_options),
      CLI_FLAG("no-label", &unlabelled, "do not label each line of output with its rank"),
      CLI_FLAG("no-bind", &unbound, "do not bind each rank to its own share of the cores"),
      CLI_REPLACE(&replace),
      CLI_STATS(&stats),
      POPT_TABLEEND};
  struct words program = cli_parse(argc, argv, options, 1, argc);
  struct texts settings = read_exports(exports);
  replace = replace_choose(replace, value_in(&settings, "RONDO_REPLACE", getenv("RONDO_REPLACE")));
  texts_add(&settings, text_format("RONDO_REPLACE=%s", replace));
  policy_read(&policy, &policy_options);
  const char *folder = working_folder();
  if (syncs && sync_refusal())
    cli_exit(EXIT_USAGE,
             "--sync would copy all of %s, which %s; launch from the project's own folder", folder,
             sync_refusal());

  remote_open(&remote, &where);
  texts_add_all(&remote.variables, settings.items);
  int status = syncs ? sync_working_folder(&remote, &where) : 0;
  if (status != 0) {
    login_set_close(&remote.logins);
    return status;
  }
  if (stats)
    texts_add(&remote.variables, "RONDO_STATS=1");
  remote_translate_home(&remote);
  if (!unchecked)
    check_program(&remote, &where, program.items);
  remote_learn_ranks(&remote);
  bool has_addresses = machines_have_addresses(&remote.logins);
  struct torchrun_job job = describe_job(&remote, &settings, &policy, has_addresses);
  const struct texts *own_variables = has_addresses ? address_variables(&remote) : NULL;
  struct bypass_report *bypasses =
      bypass_report_new(remote.ranks, replace, value_in(&remote.variables, "RONDO_STATS", NULL));
  status =
      remote_run(&remote, &(struct remote_job){.command = program.items,
                                               .show = unlabelled ? SHOW_BARE : SHOW_LABELLED,
                                               .passes_input = true,
                                               .folder = folder,
                                               .own_variables = own_variables,
                                               .torchrun = &job,
                                               .bypasses = bypasses,
                                               .binds = !unbound,
                                               .folds_errors = !where.verbose && !policy.keep_going,
                                               .policy = policy});
  login_set_close(&remote.logins);
  return status;
}

const struct command launch_command = {
    .name = "launch",
    .summary = "Start a program on all the machines, through ssh and over the cables",
    .description = "Finds the machines, logs in to each with ssh, checks that the program's files\n"
                   "are the same on all, and starts the ranks. Their output comes to this\n"
                   "terminal. When one rank fails, the others are stopped.\n",
    .usage = "(-n N | -t FILE) [OPTION...] -- PROGRAM...",
    .example = "-n 4 -- rondo bench allreduce",
    .runs_program = true,
    .run = run,
};
