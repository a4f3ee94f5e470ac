/* Extras are the entries in a machine's copied folders that the source lacks. A copy never removes
 * them, since they may be the user's only checkpoints. But a stale one can change what a program
 * does, so each is counted. */
#ifndef RONDO_CLI_COPY_EXTRAS_H
#define RONDO_CLI_COPY_EXTRAS_H

#include "destination.h"

/* It starts zeroed. */
struct extras {
  uint64_t count;     /* an extra folder is one, whatever it holds */
  struct texts paths; /* of the first hundred */
};

/* Lists each copied folder that was there before. It goes on past one that it cannot list, and
 * returns the first such problem. */
problem extras_find(const struct copy_destination *d, struct extras *found);

#endif
