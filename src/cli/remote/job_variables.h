/* The variables that every rank of a job gets from its launcher. */
#ifndef RONDO_CLI_REMOTE_JOB_VARIABLES_H
#define RONDO_CLI_REMOTE_JOB_VARIABLES_H

#include "cli/text.h"

/* Each is NAME=VALUE to set a variable, or NAME to remove one. */
struct texts job_variables(int ranks, bool names_hosts);

/* A setting of RONDO_SECRET, for another job on the same machines. */
const char *fresh_secret(void);

#endif
