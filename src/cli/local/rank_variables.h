/* The variables that `rondo run` and `rondo launch` give a rank. They include torchrun's, since
 * PyTorch's frameworks learn from those that their ranks have been started already. */
#ifndef RONDO_CLI_LOCAL_RANK_VARIABLES_H
#define RONDO_CLI_LOCAL_RANK_VARIABLES_H

#include "cli/cli.h"

/* What all the ranks share. */
struct torchrun_job {
  const char *name;           /* RONDO_JOB, by which the Python package knows rondo's launches */
  const char *address, *port; /* of PyTorch's store, if rondo does not serve it */
  int most_restarts;
};

struct rank_numbers {
  int rank, ranks; /* the first is -1 while it is left to discovery */
  int local_rank, local_ranks;
  int machine, machines;
  int restarts; /* in the whole job, so far */
};

/* Each is NAME=VALUE to set a variable, or NAME to remove one. Without `job`, torchrun's are left
 * out. */
struct texts rank_variables(const struct rank_numbers *rank, const struct torchrun_job *job);

#endif
