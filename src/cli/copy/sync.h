/* What `rondo launch --sync` does before the job starts. */
#ifndef RONDO_CLI_COPY_SYNC_H
#define RONDO_CLI_COPY_SYNC_H

#include "cli/remote/remote.h"

/* Why the working folder must not be copied, such as "is your home"; or NULL. */
const char *sync_refusal(void);

/* Copies what differs in the working folder, but for what git ignores, to the same place on every
 * machine of an open `r`. A place in the home is in each machine's own.
 *
 * Returns an exit status, and tells of a failure on standard error. If anything was sent, it says
 * so there in one line. It leaves `r` as it was, and writes nothing to standard output. */
int sync_working_folder(struct remote *r);

#endif
