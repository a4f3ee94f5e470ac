/* The named arrangements of the ids 1 to n. */
#ifndef RONDO_STUDY_RING_SHAPES_H
#define RONDO_STUDY_RING_SHAPES_H

#include "base/pool.h"
#include "base/random.h"

/* Fails for an empty ring, or one past the limit. */
rondo_status ring_check_size(size_t nodes);

bool ring_shape_is_random(const char *shape);

/* `*nodes` may be 0 if the shape implies it. */
rondo_status ring_shape_build(struct pool *pool, const char *shape, struct random *random,
                              size_t *nodes, uint64_t **ids);

#endif
