/* The ends of a set of ranges. Between two neighbouring cuts lies an atom, which each of the
 * ranges covers either wholly or not at all. */
#ifndef RONDO_SCHEDULE_CUTS_H
#define RONDO_SCHEDULE_CUTS_H

#include "base/pool.h"

typedef VECTOR(size_t) cuts;

void cuts_add(struct pool *pool, cuts *c, size_t start, size_t bytes);

/* Call once all ranges are in. Atom i then runs from items[i] to items[i + 1]. */
rondo_status cuts_sort(struct pool *pool, cuts *c);

/* The atom that has a byte. For a byte past all atoms, that is the number of the last cut. */
size_t cuts_atom_at(const cuts *c, size_t start);

/* The atoms of a range that was added. */
struct atom_span {
  size_t first, end;
};
struct atom_span cuts_find(const cuts *c, size_t start, size_t bytes);

static inline size_t atom_bytes(const cuts *c, size_t atom) {
  return c->items[atom + 1] - c->items[atom];
}

#endif
