/* Files that people give in place of a host file or a cluster file. */
#ifndef RONDO_TOPOLOGY_WRONG_FORMAT_H
#define RONDO_TOPOLOGY_WRONG_FORMAT_H

#include "base/error.h"

enum { FORMAT_SAMPLE_SIZE = 4096 };

/* For a file that was refused with `status`: adds to the last error what it looks like, if
 * anything, and what to write instead. Return `status`. */
rondo_status explain_bad_host_file(rondo_status status, const char *start_of_text);
rondo_status explain_bad_cluster_file(rondo_status status, const char *path);

#endif
