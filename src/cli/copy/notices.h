/* Notices, where a program may find something other than it does at the source. Each is whole
 * lines, or "". */
#ifndef RONDO_CLI_COPY_NOTICES_H
#define RONDO_CLI_COPY_NOTICES_H

#include "cli/remote/remote.h"
#include "report.h"

/* On the links that lead nowhere, and on those that lead out of the copy. */
const char *notice_of_links(const char *source, const struct manifest *m);

/* The reports are by location. */
const char *notice_of_extras(const struct remote *r, const struct copy_report *reports);
json_t *notice_of_extras_json(const struct remote *r, const struct copy_report *reports);

/* `cp` is the start of a `rondo cp` that reaches the same machines. */
const char *notice_of_spared(const struct remote *r, const struct copy_report *reports,
                             const char *cp);

#endif
