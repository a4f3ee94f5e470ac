/* Runs ranks as processes, passes signals on to them, and sees them all gone. */
#ifndef RONDO_CLI_LOCAL_SUPERVISOR_H
#define RONDO_CLI_LOCAL_SUPERVISOR_H

#include "cli/bypass/bypass.h"
#include "outcome.h"

/* Runs in the rank's own process, and returns its exit status. `restarts` counts those of the whole
 * job so far, so it is 0 unless this rank is started again. */
typedef int rank_function(int rank, int restarts, void *data);

/* Returns the job's exit status. With `bypasses`, it also watches the ranks for those. */
int supervise_ranks(int ranks, struct policy policy, struct bypass_report *bypasses,
                    rank_function *run, void *data);

#endif
