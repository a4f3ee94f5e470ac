#include "local_job.h"

#include "cli/process.h"
#include "rank_variables.h"
#include "supervisor.h"

#include <stdlib.h>
#include <time.h>
#include <unistd.h>

struct start {
  const struct local_job *local;
  int ranks;
  int (*rank_main)(void *data);
  void *data;
};

static void set_number(const char *name, int value) { setenv(name, text_format("%d", value), 1); }

static int become_rank(int rank, int restarts, void *context) {
  const struct start *start = context;
  struct torchrun_job job = {getenv("RONDO_JOB"), "127.0.0.1", start->local->store_port,
                             start->local->policy.restarts};
  struct rank_numbers numbers = {rank, start->ranks, rank, start->ranks, 0, 1, restarts};
  struct texts settings = rank_variables(&numbers, job.port ? &job : NULL);
  for (size_t i = 0; i < settings.count; i++)
    putenv((char *)settings.items[i]); /* which removes a bare NAME */
  if (!start->local->unbound)
    bind_to_cores(rank, start->ranks);
  if (rank > 0 && !freopen("/dev/null", "r", stdin))
    cli_exit(EXIT_FAILED, "cannot open /dev/null: %m");
  int status = start->rank_main(start->data);
  cli_close(stdout, "standard output");
  return status;
}

/* Puts -t in the environment, and returns the number of ranks that it or -n asks for, or 0. */
static int apply_options(const struct local_job *local) {
  int ranks = local->ranks ? (int)cli_number("-n", local->ranks, 1, MOST_RANKS) : 0;
  cli_export_topology(local->topology);
  const char *name = getenv("RONDO_CLUSTER");
  if (!name || !*name)
    name = getenv("RONDO_TOPOLOGY");
  if (!name || !*name || cli_is_auto(name))
    return ranks;
  int nodes = cli_count_ranks(name);
  if (ranks && ranks != nodes && !getenv("RONDO_HOSTFILE") && !getenv("RONDO_LOCAL_SIZE"))
    cli_exit(EXIT_USAGE, "%s has %d nodes, but -n asks for %d ranks", name, nodes, ranks);
  return ranks ? ranks : nodes;
}

int local_job_run(const struct local_job *local, int (*rank_main)(void *data), void *data) {
  unsetenv("RONDO_LOCAL_RANK"); /* they would be those of a job around this one */
  unsetenv("RONDO_LOCAL_SIZE");
  unsetenv("RONDO_REJOIN");
  int ranks = apply_options(local);
  if (ranks == 0)
    cli_exit(EXIT_USAGE, "say how many ranks to start, with -n or -t");
  if (local->topology && cli_is_file(local->topology)) {
    setenv("RONDO_LOCAL", "1", 1);
    fprintf(stderr,
            "rondo %s: this is a rehearsal: all %d ranks of %s run on this machine, and no "
            "address in it is used\n",
            cli_command->name, ranks, local->topology);
  }
  set_number("RONDO_SIZE", ranks);
  const char *job = text_format("run-%d-%lld", getpid(), (long long)time(NULL));
  setenv("RONDO_JOB", job, 1);
  /* It tells a launcher's ranks, inside one of ours, what is not theirs. */
  setenv("RONDO_RUN", job, 1);

  struct bypass_report *bypasses = NULL;
  if (local->replace) {
    setenv("RONDO_REPLACE", local->replace, 1);
    bypasses = bypass_report_new(ranks, local->replace, getenv("RONDO_STATS"));
  }
  return supervise_ranks(ranks, local->policy, bypasses, become_rank,
                         &(struct start){local, ranks, rank_main, data});
}

/* -n may supply the size of a job that is started by hand, but not contradict one. */
static void check_ranks(int asked) {
  const char *size = getenv("RONDO_SIZE");
  if (!size || !*size)
    set_number("RONDO_SIZE", asked);
  rondo_options job = {.size = sizeof job};
  cli_check(rondo_options_from_environment(&job));
  if (job.ranks != asked)
    cli_exit(EXIT_USAGE, "-n asks for %d ranks, but this process was started as rank %d of %d",
             asked, job.rank, job.ranks);
}

static bool has_given_rank(void) {
  rondo_options job = {.size = sizeof job};
  cli_check(rondo_options_from_environment(&job));
  return job.rank >= 0;
}

int local_job_run_or_join(const struct local_job *local, int (*rank_main)(void *data), void *data) {
  cli_export_topology(local->topology);
  bool names_file = local->topology && cli_is_file(local->topology);
  bool is_rehearsal = names_file && !local->never_rehearses && !has_given_rank();
  if (is_rehearsal || !rondo_is_launched())
    return local_job_run(local, rank_main, data);
  int ranks = apply_options(local);
  if (local->ranks)
    check_ranks(ranks);
  return rank_main(data);
}
