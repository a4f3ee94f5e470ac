/* What `rondo launch --sync` does before the job starts. */
#ifndef RONDO_CLI_COPY_SYNC_H
#define RONDO_CLI_COPY_SYNC_H

#include "cli/remote/remote.h"

/* Why the working folder must not be copied, such as "is your home"; or NULL. */
const char *sync_refusal(void);

/* Copies what differs in the working folder, but for what git ignores, to the same place on every
 * machine of an open `r`. A place in the home is in each machine's own. It spares the files that
 * jobs have written there (job_files.h).
 *
 * Returns an exit status, and tells of a failure on standard error. It also says there what it
 * sent and what it spared. It leaves `r` as it was, and writes nothing to standard output. */
int sync_working_folder(struct remote *r, const struct remote_options *options);

#endif
