/* rondo launch: a job on all the machines, from this one. */
#include "cli/launch.h"
#include "remote.h"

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
      texts_add(&settings, *exports);
    else if (getenv(name))
      texts_add(&settings, text_format("%s=%s", name, getenv(name)));
    else
      cli_exit(EXIT_USAGE, "-x %s: that variable is not set here", name);
  }
  return settings;
}

static int run(int argc, const char **argv) {
  static struct remote remote;
  static const char **exports;
  struct remote_options where = {0};
  struct policy policy = {0};
  const char *restarts = NULL;
  int unbound = 0, unlabelled = 0, stats = 0;
  const struct poptOption options[] = {
      REMOTE_OPTIONS(&where, "the number of ranks, on machines found by cable"),
      CLI_TEXT("per-host", 0, &where.per_host, "K", "with -n, the ranks on each machine (1)"),
      {"export", 'x', POPT_ARG_ARGV, &exports, 0, "pass a variable on, or set one", "NAME[=VALUE]"},
      CLI_POLICY(&policy, &restarts),
      CLI_FLAG("no-label", &unlabelled, "print lines without their ranks"),
      CLI_FLAG("no-bind", &unbound, "let every rank use every core"),
      CLI_STATS(&stats),
      POPT_TABLEEND};
  struct words program = cli_parse(argc, argv, options, 1, argc);
  struct texts settings = read_exports(exports);
  if (stats)
    texts_add(&settings, "RONDO_STATS=1");
  policy_read_restarts(&policy, restarts);
  where.prefers_direct = policy.keep_going;
  const char *folder = remote_working_folder();

  remote_open(&remote, &where);
  texts_add_all(&remote.variables, settings.items);
  remote_learn_ranks(&remote);
  int status = remote_run(&remote, &(struct errand){.command = program.items,
                                                    .show = unlabelled ? SHOW_BARE : SHOW_LABELLED,
                                                    .passes_input = true,
                                                    .folder = folder,
                                                    .binds = !unbound,
                                                    .policy = policy});
  fleet_close(&remote.fleet);
  return status;
}

const struct command launch_command = {
    .name = "launch",
    .summary = "Start a program on all the machines, through ssh and over the cables",
    .usage = "(-n N | -t FILE) [OPTION...] -- PROGRAM...",
    .example = "-n 4 -- rondo bench allreduce",
    .runs_program = true,
    .run = run,
};
