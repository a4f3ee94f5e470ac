/* Lets the files that a copy has written go into the cache without being read again.
 *
 * Installing a file sets its ctime, and a change just after that might get the same one. So the
 * files are watched, from when they are still private until their ctimes' tick is over.
 *
 * Invariant: a file is cached only if no other program opened or changed it in that time. */
#ifndef RONDO_CLI_COPY_INSTALL_WATCH_H
#define RONDO_CLI_COPY_INSTALL_WATCH_H

#include "basis.h"

struct install_watch {
  struct basis *basis;
  int watcher;            /* inotify's descriptor; or -1, and then nothing is cached */
  VECTOR(size_t) entries; /* by watch */
};

/* Just before installing, and after. */
void install_watch_begin(struct install_watch *w, struct basis *b);
void install_watch_end(struct install_watch *w);

#endif
