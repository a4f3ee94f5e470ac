/* Starts the ranks of a job on this machine, with the job in their environment. */
#ifndef RONDO_CLI_LOCAL_LOCAL_JOB_H
#define RONDO_CLI_LOCAL_LOCAL_JOB_H

#include "cli/cli.h"
#include "outcome.h"

struct local_job {
  const char *ranks, *topology; /* the values of -n and -t, or NULL */
  /* Only for a user's program. It gets torchrun's variables too, and is watched for bypasses. */
  const char *replace, *store_port;
  struct policy policy;
  int unbound;
  bool never_rehearses; /* with -t FILE, this process is one rank even if nothing says which */
};

#define CLI_RANKS(place) CLI_TEXT("ranks", 'n', place, "N", "the number of ranks")

/* Ends the description of a command that takes both -n and -t. */
#define CLI_RANKS_DEFAULTS                                                         \
  "\nWithout -n, there is a rank for each node of the topology. Without -t, the\n" \
  "cabling comes from the RONDO_ variables, and by default is a switch.\n"

#define CLI_STATS(place) \
  CLI_FLAG("stats", place, "at the end, print the job's time by collective, cable and rank")

/* Runs `rank_main` in a new process for each rank, with the job in its environment. Returns the
 * job's exit status. */
int local_job_run(const struct local_job *local, int (*rank_main)(void *data), void *data);

/* Likewise, unless this process is one rank of a job already; then it runs `rank_main`
 * here. */
int local_job_run_or_join(const struct local_job *local, int (*rank_main)(void *data), void *data);

#endif
