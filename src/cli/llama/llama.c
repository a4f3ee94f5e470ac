/* rondo llama: one of llama.cpp's programs, with its model on all the machines.
 *
 *   rondo llama ── the client ─────────┐ streams, by local sockets
 *        └── the launcher ── agent 0 ──┴── ggml-rpc-server
 *                  │            │ the agents' job    │ the servers' job,
 *                 ssh           │ carries streams    │ for allreduces
 *                  └──────── agent 1 ───── ggml-rpc-server
 *
 * The client and the servers have src/llama's library preloaded. */
#include "cli/local/local_job.h"
#include "cli/preload.h"
#include "cli/process.h"
#include "cli/remote/remote.h"
#include "client_run.h"
#include "server_process.h"

#include <sodium.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static bool is_rehearsal(const struct remote_options *where) {
  return where->file && !cli_is_file(where->file);
}

static void check_count(const struct remote_options *where) {
  if (!where->ranks && !where->file)
    cli_exit(EXIT_USAGE, "say how many machines there are with -n, or rehearse with -t ring:4");
  if (cli_is_auto(where->file))
    cli_exit(EXIT_USAGE, "-n finds the cables by itself, so leave out -t auto");
  if (is_rehearsal(where) && (where->hosts || where->per_host))
    cli_exit(EXIT_USAGE,
             "a shape is rehearsed on this machine, so --hosts and --per-host go only with -n");
  long long count =
      where->file ? cli_count_ranks(where->file) : cli_number("-n", where->ranks, 1, INT32_MAX);
  if (count > MOST_SERVERS)
    cli_exit(EXIT_USAGE, "llama.cpp takes at most %d devices, not %lld", MOST_SERVERS, count);
}

/* Such as llama-bench's "2,4" is not. */
static bool is_thread_count(const char *text) {
  return text && *text >= '1' && *text <= '9' && !text[strspn(text, "0123456789")];
}

static struct texts agent_command_line(const struct client_plan *plan, const char *cache,
                                       const char *devices, bool is_verbose) {
  struct texts words = {0};
  TEXTS_ADD(&words, "rondo", "llama-agent", "--command", plan->socket_name);
  if (cache)
    TEXTS_ADD(&words, "--cache", cache);
  if (is_verbose)
    texts_add(&words, "--verbose");
  TEXTS_ADD(&words, "--", plan->command.server);
  if (devices)
    TEXTS_ADD(&words, "--device", devices);
  if (is_thread_count(plan->command.threads))
    TEXTS_ADD(&words, "--threads", plan->command.threads);
  return words;
}

/* From here on the terminal and its signals are the client's. */
static void leave_foreground(void) {
  signal(SIGTTOU, SIG_IGN);
  setpgid(0, 0);
}

static int become_agent(void *words) {
  execv(own_path(), words);
  cli_exit(EXIT_FAILED, "cannot run %s: %m", own_path());
}

static int launch_here(const struct remote_options *where, const char **agent) {
  leave_foreground();
  unsetenv("RONDO_LAUNCH_MACHINE");
  return local_job_run(&(struct local_job){where->ranks, where->file, .unbound = true},
                       become_agent, (void *)agent);
}

static int launch_everywhere(const struct remote_options *where, const char **agent) {
  static struct remote remote;
  remote_open(&remote, where);
  remote_translate_home(&remote);
  remote_learn_ranks(&remote);
  const struct login *first = remote_location_of(&remote, 0)->login;
  if (first != remote.logins.here)
    login_set_fail(&remote.logins,
                   text_format("run this on the cluster's first machine, %s\n", login_name(first)));
  leave_foreground();
  int status = remote_run(&remote, &(struct remote_job){agent, .show = SHOW_HERE});
  login_set_close(&remote.logins);
  return status;
}

static int run(int argc, const char **argv) {
  struct remote_options where = {0};
  struct client_plan plan = {0};
  const char *cache = NULL, *devices = NULL;
  const struct poptOption options[] = {
      CLI_TEXT("ranks", 'n', &where.ranks, "N",
               "the number of servers, on machines found by cable"),
      CLI_TEXT("topology", 't', &where.file, "TOPOLOGY",
               "a shape to rehearse here, or a cluster file"),
      CLI_TEXT("hosts", 0, &where.hosts, "A,B", "with -n, machines that ssh reaches by name"),
      CLI_TEXT("per-host", 0, &where.per_host, "K",
               "with -n, the servers on each machine (default: 1)"),
      CLI_TEXT("device", 0, &devices, "NAME,...",
               "the devices of each machine's servers, such as Vulkan0 (default: the first GPU, or "
               "else the CPU)"),
      CLI_TEXT("cache", 0, &cache, "SIZE",
               "the most weights that a machine keeps on its disk; 0 keeps none (default: twice "
               "its memory)"),
      CLI_FLAG("stats", &plan.shows_tallies, "at the end, show each token's time in allreduces"),
      CLI_FLAG("verbose", &where.verbose,
               "show the route to each machine, and the servers' output"),
      POPT_TABLEEND};
  struct words words = cli_parse(argc, argv, options, 1, argc);
  fill_standard_streams();
  check_count(&where);
  if (cache && rondo_parse_size(cache, &(size_t){0}))
    cli_exit(EXIT_USAGE, "--cache takes a size such as 200GiB, or 0, not '%s'", cache);
  plan.command = client_command_read(words);
  char library[PATH_MAX];
  if (!find_own_library(LLAMA_LIBRARY, library))
    cli_exit(EXIT_FAILED, "%s is missing; install rondo again", library);
  plan.library = library;
  plan.socket_name =
      text_format("rondo-llama-%08x%08x", randombytes_random(), randombytes_random());
  if ((plan.listener = named_listen(plan.socket_name)) < 0)
    cli_exit(EXIT_FAILED, "cannot make a socket: %m");

  if (!cache && is_rehearsal(&where))
    cache = "0";
  const char **agent = agent_command_line(&plan, cache, devices, where.verbose).items;
  signal(SIGCHLD, SIG_DFL);
  plan.launcher = fork_tied(SIGTERM);
  if (plan.launcher == 0) {
    dup2(STDERR_FILENO, STDOUT_FILENO);
    _exit(is_rehearsal(&where) ? launch_here(&where, agent) : launch_everywhere(&where, agent));
  }
  return client_run(&plan);
}

const struct command llama_command = {
    .name = "llama",
    .summary = "Run one of llama.cpp's programs, with its model split over all the machines",
    .description =
        "Starts llama.cpp's RPC server on each machine, and then runs the program here,\n"
        "with the options that lead it to those servers. The model need only be on this\n"
        "machine. The program's exit status becomes this command's.\n",
    .usage = "(-n N | -t TOPOLOGY) [OPTION...] -- PROGRAM...",
    .example = "-n 4 -- llama-server -m model.gguf",
    .runs_program = true,
    .run = run,
};
