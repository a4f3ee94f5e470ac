/* Gives every rank the root's manifest, and sends only the parts that some rank has not seen.
 *
 * A listing is a manifest as records that do not depend on their positions. It is cut into chunks,
 * each ending at a record that is chosen by its path alone. So a new or changed entry changes one
 * chunk, and moves no other's ends. Each rank keeps the last listing for a destination in its
 * cache. The root sends the hashes of its chunks, and then the chunks that any rank lacks.
 *
 * Invariant: a rank uses a chunk only under that chunk's hash, so a stale cache cannot mislead. */
#ifndef RONDO_CLI_COPY_LISTING_H
#define RONDO_CLI_COPY_LISTING_H

#include "exchange.h"
#include "manifest.h"

/* Fills `m` on all ranks but the root. `destination` names the listing in the cache. */
problem listing_share(const struct exchange *x, struct manifest *m, const char *destination);

void listing_save(const struct manifest *m, const char *destination);

#endif
