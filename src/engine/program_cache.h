/* The routines of the latest shapes of call, so that repeating a call plans and allocates nothing.
 */
#ifndef RONDO_ENGINE_PROGRAM_CACHE_H
#define RONDO_ENGINE_PROGRAM_CACHE_H

#include "base/random.h"
#include "schedule/routine.h"

enum { CACHED_SHAPES = 256, MOST_CACHED_BYTES = 48 << 20, MOST_ON_TRIAL = 4 };

/* Start it with the builder set, and the rest zero. */
struct program_cache {
  struct routine_builder builder;
  struct cached_routine *entries[CACHED_SHAPES]; /* latest first */
  int count;
  size_t bytes;
  struct random chance;
  uint64_t tried[CACHED_SHAPES]; /* a ring: the fingerprints of the latest that were put on trial */
  size_t trials;
};

/* The routine lasts until it is released, even if the cache drops it or is cleared. */
rondo_status program_cache_get(struct program_cache *cache, const struct call *call, bool in_place,
                               struct routine **routine);

/* Holds it once more. */
void routine_hold(struct routine *routine);
void routine_release(struct routine *routine);

void program_cache_clear(struct program_cache *cache);

#endif
