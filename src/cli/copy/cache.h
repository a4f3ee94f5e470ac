/* What `rondo cp` remembers from one copy to the next, in ~/.cache/rondo/cp. Nothing here can fail:
 * a record that is missing, damaged or from another version reads as empty, which only costs time.
 */
#ifndef RONDO_CLI_COPY_CACHE_H
#define RONDO_CLI_COPY_CACHE_H

#include "cli/queue.h"

/* A record is named by its kind and by the path that it is about. */
struct byte_queue cache_load(const char *kind, const char *path);

/* Also removes the records that have gone unused longest, to keep the cache within its bounds. */
void cache_save(const char *kind, const char *path, const struct byte_queue *record);

#endif
