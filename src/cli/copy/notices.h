/* What `rondo cp` says of a copy that succeeded, where a program may yet find something other than
 * it does at the source. */
#ifndef RONDO_CLI_COPY_NOTICES_H
#define RONDO_CLI_COPY_NOTICES_H

#include "cli/remote/remote.h"
#include "report.h"

/* Lines on the links that lead nowhere, and on those that lead out of the copy; or "". */
const char *notice_of_links(const char *source, const struct manifest *m);

/* Lines on the machines' extras, or "". */
const char *notice_of_extras(const struct remote *r, const struct copy_report *reports);
json_t *notice_of_extras_json(const struct remote *r, const struct copy_report *reports);

#endif
