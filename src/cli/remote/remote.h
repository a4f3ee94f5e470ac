/* Running a command as the ranks of a job on many machines, from this one. */
#ifndef RONDO_CLI_REMOTE_REMOTE_H
#define RONDO_CLI_REMOTE_REMOTE_H

#include "cli/bypass/bypass.h"
#include "cli/cli.h"
#include "cli/local/outcome.h"
#include "cli/local/rank_variables.h"
#include "cli/login/login_set.h"
#include "cli/login/relogin.h"
#include "cli/login/remote_options.h"

/* Where a rank runs. */
struct rank_location {
  struct login *login;
  int slot, slots; /* on that machine */
  int rank;        /* or -1, while that is left to discovery */
  int machine;     /* in the order of their first ranks, once the ranks are known */
};

struct remote {
  struct login_set logins;
  struct relogin relogin;
  int ranks, machines;
  struct rank_location *locations;
  struct texts variables; /* for every rank, as FRAME_START has them */
};

/* Logs in to the machines, or exits. `r` starts zeroed. */
void remote_open(struct remote *r, const struct remote_options *options);

/* Logs in to `until_host` and to the machines on the way, for no job; or exits. Takes -t too. */
struct login *remote_open_one(struct login_set *set, const struct remote_options *options);

/* From now on, each machine takes a path in this one's home for a path in its own. */
void remote_translate_home(struct remote *r);

/* Gives each location its rank and machine, by running discovery if need be. Exits if that fails.
 */
void remote_learn_ranks(struct remote *r);

/* Where a rank runs, once that is known. */
const struct rank_location *remote_location_of(const struct remote *r, int rank);

struct remote_job {
  const char *const *command;
  const char *const *command_here; /* for this machine, if it differs */
  enum {
    SHOW_LABELLED,
    SHOW_BARE,
    SHOW_HERE, /* this machine's output bare, and the others' errors under their names */
  } show;
  struct byte_queue
      *answers;       /* by location, to take standard output in place of showing it; or NULL */
  bool passes_input;  /* to rank 0 */
  const char *folder; /* to start in; or NULL */
  const struct texts *own_variables;   /* by location; or NULL */
  const struct torchrun_job *torchrun; /* for ranks that get torchrun's variables; or NULL */
  struct bypass_report *bypasses;      /* for ranks that are watched for those; or NULL */
  bool binds;
  bool folds_errors;      /* that follow from another rank's failure */
  bool needs_time_to_end; /* so that it leaves nothing half done if this process is killed */
  struct policy policy;
};

/* Returns the job's exit status. */
int remote_run(struct remote *r, const struct remote_job *job);

/* Likewise, on only some of the locations. What the job has by location then goes by these. */
int remote_run_on(struct remote *r, const struct remote_job *job, struct rank_location *locations,
                  int count);

#endif
