/* Starts a copier on every machine, and sees to it that all end alike. */
#ifndef RONDO_CLI_COPY_COPY_JOB_H
#define RONDO_CLI_COPY_COPY_JOB_H

#include "cli/remote/remote.h"
#include "report.h"

struct copy_job {
  struct remote *remote;
  const struct login *from, *to; /* members; `to` is NULL for all of them */

  /* Each machine expands a "~" for itself. Only a source on this machine may be relative. */
  const char *source, *destination;

  /* If there is one, a source that is a file gets this name inside a destination that is a folder
   * or ends with a slash. */
  const char *name;

  bool follows_links, uses_gitignore, shows_progress;
  bool spares; /* the files that jobs have written on each machine */

  /* Once it has run. */
  struct copy_report *reports; /* by location */
  int late_status;             /* of a signal or a loss that came too late to stop the copy; or 0 */
};

/* Returns an exit status. It tells of a failure on standard error, and leaves `remote` as it was.
 */
int copy_job_run(struct copy_job *job);

const struct copy_report *copy_job_report(const struct copy_job *job, const struct login *machine);

#endif
