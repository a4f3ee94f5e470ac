/* The variables that torchrun gives a rank. `rondo run` and `rondo launch` give the same, since
 * PyTorch's frameworks learn from them that their ranks have been started already. */
#ifndef RONDO_CLI_LOCAL_TORCHRUN_H
#define RONDO_CLI_LOCAL_TORCHRUN_H

#include "cli/text.h"

/* What all the ranks share. */
struct torchrun_job {
  const char *name;           /* RONDO_JOB, by which the Python package knows rondo's launches */
  const char *address, *port; /* of PyTorch's store, if rondo does not serve it */
  int most_restarts;
};

struct torchrun_rank {
  int rank, ranks;
  int local_rank, local_ranks;
  int machine, machines;
  int restarts; /* in the whole job, so far */
};

/* Each is NAME=VALUE to set a variable, or NAME to remove one. */
struct texts torchrun_variables(const struct torchrun_job *job, const struct torchrun_rank *rank);

#endif
