/* The variables that every rank of a job gets from its launcher. */
#ifndef RONDO_CLI_REMOTE_JOB_VARIABLES_H
#define RONDO_CLI_REMOTE_JOB_VARIABLES_H

#include "cli/text.h"

/* In a job that sets this to the launcher's home, each machine takes the paths in that home for
 * paths in its own. */
#define LAUNCHERS_HOME "RONDO_LAUNCH_HOME"

/* Each is NAME=VALUE to set a variable, NAME?=VALUE to set one that the machine's login has not
 * set, or NAME to remove one. */
struct texts job_variables(int ranks, bool names_hosts);

/* A setting of RONDO_PROFILE gets its file's full path, since the steps before a job start in each
 * machine's home, and read it too. Any other setting stays as it is. */
const char *with_full_path(const char *setting);

/* A setting of RONDO_SECRET, for another job on the same machines. */
const char *fresh_secret(void);

#endif
