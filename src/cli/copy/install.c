/* rondo install: this build of rondo, on every machine that lacks it. */
#include "cli/login/install.h"
#include "cli/remote/remote.h"

static int run(int argc, const char **argv) {
  static struct remote remote = {.logins.install = install_by_login};
  struct remote_options where = {0};
  const struct poptOption options[] = {
      REMOTE_OPTIONS(&where, "the number of machines, which are found by cable"), POPT_TABLEEND};
  cli_parse(argc, argv, options, 0, 0);
  remote_open(&remote, &where);
  printf("Every machine has rondo %s\n", agent_build());
  login_set_close(&remote.logins);
  return 0;
}

const struct command install_command = {
    .name = "install",
    .summary = "Copy this build of rondo to the machines that lack it, through ssh",
    .description = "Logs in to each machine, and copies this machine's build of rondo to any that\n"
                   "has none or has another build. All ranks of a job need the same build.\n",
    .usage = "(-n N | -t FILE) [OPTION...]",
    .example = "-n 4",
    .run = run,
};
