/* Takes over what interrupted copies have left. Nothing of it is trusted: it is only a basis, whose
 * blocks are read and compared with the source's. */
#ifndef RONDO_CLI_COPY_RESUME_H
#define RONDO_CLI_COPY_RESUME_H

#include "destination.h"

/* Moves the leftovers' files that this copy has too into its staging folders, as their parts. */
void resume_collect(struct copy_destination *d);

/* Once every machine that may share the leftovers has collected. */
void resume_discard_rest(const struct copy_destination *d);

#endif
