/* Combines several buffers as a plain loop over them would, from the first to the last. */
#ifndef RONDO_ENGINE_FOLD_H
#define RONDO_ENGINE_FOLD_H

#include "engine/reduce.h"
#include "schedule/program.h"

/* At least two. */
struct terms {
  char *const *buffers; /* by enum buffer */
  const place *places;
  size_t count;
};

static inline const void *term_at(struct terms terms, size_t index, size_t offset) {
  place where = terms.places[index];
  return terms.buffers[place_buffer(where)] + place_offset(where) + offset;
}

/* A multiple of 64. */
size_t fold_spare_bytes(const struct reducer *reducer);

/* `result` may be one of the terms. 16-bit floats are combined as f32, and rounded at the end. */
void fold_terms(const struct reducer *reducer, struct terms terms, size_t bytes, char *result,
                char *spare);

#endif
