/* The checks that keep a job from starting with a program that differs between its machines.
 *
 * A checker on each machine starts as a rank would, and follows the job's command without running
 * any of it (scan.h). It reports what each name on the way means there (findings.h). The launcher
 * compares those findings with its own machine's (differences.h), and says how to mend what differs
 * (advice.h). */
#ifndef RONDO_CLI_CHECKS_CHECKS_H
#define RONDO_CLI_CHECKS_CHECKS_H

#include "cli/remote/remote.h"

/* Returns if the command may start in the working folder, and else ends the logins and exits. */
void check_program(struct remote *r, const struct remote_options *options,
                   const char *const *command);

#endif
