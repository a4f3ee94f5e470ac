/* The doctor's test of rondo's stand-in for NCCL, on the ranks' own GPUs. */
#ifndef RONDO_CLI_CABLES_NCCL_CHECK_H
#define RONDO_CLI_CABLES_NCCL_CHECK_H

#include "cli/cli.h"

/* All ranks call it, and rank 0 prints what it finds. The report's "passed" is the same on all. */
json_t *nccl_check(void);

#endif
