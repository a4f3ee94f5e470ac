/* rondo run: a job on this machine, with no other launcher. */
#include "cli/local/local_job.h"
#include "cli/local/replace.h"

#include <netinet/in.h>
#include <stdlib.h>
#include <unistd.h>

/* PyTorch's own store listens on this port. Our socket stays bound, so that nothing else is given
 * the port meanwhile; since it never listens, the store can bind the port too. */
static const char *reserve_store_port(void) {
  struct sockaddr_in address = {AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
  int holder = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
  if (holder < 0 || setsockopt(holder, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) ||
      bind(holder, (struct sockaddr *)&address, sizeof address) ||
      getsockname(holder, (struct sockaddr *)&address, &(socklen_t){sizeof address}))
    return "29500"; /* torchrun's default; most programs have no use for it */
  return text_format("%d", ntohs(address.sin_port));
}

static int execute(void *data) {
  char **program = data;
  replace_preload();
  execvp(program[0], program);
  cli_exit(EXIT_USAGE, "cannot run %s: %m", program[0]);
}

static int run(int argc, const char **argv) {
  struct local_job local = {0};
  struct policy_options policy_options = {0};
  const char *replace = NULL;
  int stats = 0;
  const struct poptOption options[] = {
      CLI_RANKS(&local.ranks),
      CLI_TOPOLOGY(&local.topology),
      CLI_POLICY(&local.policy, &policy_options),
      CLI_FLAG("no-bind", &local.unbound, "do not bind each rank to its own share of the cores"),
      CLI_REPLACE(&replace),
      CLI_STATS(&stats),
      POPT_TABLEEND};
  struct words program = cli_parse(argc, argv, options, 1, argc);
  policy_read(&local.policy, &policy_options);
  local.replace = replace_choose(replace, getenv("RONDO_REPLACE"));
  local.store_port = reserve_store_port();
  if (stats)
    setenv("RONDO_STATS", "1", 1);
  return local_job_run(&local, execute, program.items);
}

const struct command run_command = {
    .name = "run",
    .summary = "Start a program as several ranks on this machine",
    .description =
        "Starts the ranks as processes on this machine, connected as the topology says.\n"
        "With a cluster file, the run is a rehearsal that uses none of the file's\n"
        "addresses. When one rank fails, the others are stopped.\n" CLI_RANKS_DEFAULTS,
    .usage = "[-n N] [-t TOPOLOGY] [OPTION...] -- PROGRAM...",
    .example = "-t torus:3x3 -- ./my-program",
    .runs_program = true,
    .run = run,
};
