/* rondo run: a job on this machine, with no other launcher. */
#include "launch.h"

#include <netinet/in.h>
#include <stdlib.h>
#include <unistd.h>

/* PyTorch's store listens on MASTER_PORT. Our socket stays bound, so that nothing else is given the
 * port meanwhile; since it never listens, the store can bind the port too. */
static void reserve_store_port(void) {
  struct sockaddr_in address = {AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
  int holder = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
  if (holder < 0 || setsockopt(holder, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) ||
      bind(holder, (struct sockaddr *)&address, sizeof address) ||
      getsockname(holder, (struct sockaddr *)&address, &(socklen_t){sizeof address}))
    return; /* most programs have no use for it */
  char port[8];
  snprintf(port, sizeof port, "%d", ntohs(address.sin_port));
  setenv("MASTER_ADDR", "127.0.0.1", 1);
  setenv("MASTER_PORT", port, 1);
  unsetenv("TORCHELASTIC_USE_AGENT_STORE"); /* a torchrun around us has no store on this port */
}

static void copy_variable(const char *from, const char *to) {
  const char *value = getenv(from);
  if (value)
    setenv(to, value, 1);
}

static int execute(void *data) {
  char **program = data;
  copy_variable("RONDO_RANK", "RANK");
  copy_variable("RONDO_RANK", "LOCAL_RANK");
  copy_variable("RONDO_SIZE", "WORLD_SIZE");
  copy_variable("RONDO_SIZE", "LOCAL_WORLD_SIZE");
  execvp(program[0], program);
  cli_exit(EXIT_USAGE, "cannot run %s: %m", program[0]);
}

static int run(int argc, const char **argv) {
  struct launch launch = {0};
  const char *restarts = NULL;
  int stats = 0;
  const struct poptOption options[] = {
      CLI_RANKS(&launch.ranks),
      CLI_TOPOLOGY(&launch.topology),
      CLI_POLICY(&launch.policy, &restarts),
      CLI_FLAG("no-bind", &launch.unbound, "let every rank use every core"),
      CLI_STATS(&stats),
      POPT_TABLEEND};
  struct words program = cli_parse(argc, argv, options, 1, argc);
  policy_read_restarts(&launch.policy, restarts);
  reserve_store_port();
  if (stats)
    setenv("RONDO_STATS", "1", 1);
  return launch_ranks(&launch, execute, program.items);
}

const struct command run_command = {
    .name = "run",
    .summary = "Start a program as several ranks on this machine",
    .usage = "[-n N] [-t TOPOLOGY] [OPTION...] -- PROGRAM...",
    .example = "-t torus:3x3 -- ./my-program",
    .runs_program = true,
    .run = run,
};
