/* The message with which a job is refused, and the commands in it. */
#ifndef RONDO_CLI_CHECKS_ADVICE_H
#define RONDO_CLI_CHECKS_ADVICE_H

#include "cli/remote/remote.h"
#include "differences.h"

/* Whole lines. `options` is NULL if this machine is not in the job, and so cannot copy to it. */
const char *advise_on_differences(const struct differences *d,
                                  const struct remote_options *options);

#endif
