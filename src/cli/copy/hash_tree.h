/* Finds where each rank's row of hashes equals the root's, without sending the row.
 *
 * Each row is the leaves of a Merkle tree. From the top down, the root sends the nodes that are in
 * doubt, and the ranks say which differ from theirs. The children of those are in doubt next. So
 * one difference costs a few dozen hashes for each level.
 *
 * Invariant: a rank takes a leaf for equal only if it has itself seen that the leaf, or a node
 * above it, equals the root's. */
#ifndef RONDO_CLI_COPY_HASH_TREE_H
#define RONDO_CLI_COPY_HASH_TREE_H

#include "exchange.h"

/* `roots` counts only on the root, which may have a row of its `own` too. Adds to `differing` those
 * of the `wanted` leaves that differ or are not known. */
problem hash_tree_compare(const struct exchange *x, const struct hash *roots,
                          const struct hash *own, struct bitmap wanted, struct bitmap differing);

#endif
