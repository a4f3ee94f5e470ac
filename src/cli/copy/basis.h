/* What a machine already has of each file, and so what it needs and which step it takes.
 *
 * A file's basis is what an interrupted copy has left of it, and beyond that the old file in its
 * place. Blocks are compared by their hashes, each with the source's block at the same offset.
 *
 * Invariant: a block is left out only if its hash is the source's, and that hash was either just
 * computed from the machine's own bytes or is in the cache for the file as it now is. */
#ifndef RONDO_CLI_COPY_BASIS_H
#define RONDO_CLI_COPY_BASIS_H

#include "destination.h"
#include "exchange.h"
#include "hash_cache.h"

struct basis {
  struct copy_destination *destination;
  struct hash *hashes;  /* by block: of the basis, and later of what arrives */
  struct bitmap needed; /* the blocks that this machine must be sent */
  struct hash_cache cache;
  struct texts spared; /* the paths in the copy of the spared files that differ */
  uid_t user;
  double opened_at;
};

/* Once the staging folders are made. */
void basis_open(struct basis *b, struct copy_destination *d);

bool basis_exists(const struct basis *b, size_t index);

/* What cannot be read is no failure, but is needed. */
problem basis_hash(struct basis *b, size_t index);

/* All ranks call this, the root with the source's hashes. It finds the needed blocks, and gives
 * each file and link that is there the least step that makes it right. */
problem basis_compare(struct basis *b, const struct exchange *x, const struct hash *source);

/* Fails if a file that is to stay where it is has changed since it was looked at. With `spares`, so
 * does one that is to be replaced, since a job may have written it. */
problem basis_verify(const struct basis *b, bool spares);

problem basis_changed(const char *path);

#endif
