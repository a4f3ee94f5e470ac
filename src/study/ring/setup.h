/* A rondo_election, checked and made ready to run. */
#ifndef RONDO_STUDY_RING_SETUP_H
#define RONDO_STUDY_RING_SETUP_H

#include "base/random.h"
#include "protocol/ring/ring_node.h"

#include <rondo/election.h>

/* No run may send more than this. The built-in algorithms stay under it, or are refused first. */
#define MOST_MESSAGES ((uint64_t)1 << 32)

/* It must not move once it is prepared. */
struct setup {
  rondo_election election;        /* the caller's, with `nodes` filled in */
  rondo_protocol algorithm;       /* the caller's */
  const rondo_protocol *protocol; /* that, wrapped as the goal requires */
  unsigned goals;
  struct run_parameters given;
  uint64_t *ids;
  const bool *starts; /* by position; NULL if all do */
  bool is_lock_step;  /* a simultaneous start and unit delays */
};

/* Independent streams of randomness from a run's seed. The nodes have their own. */
enum seed_use { SEED_RING = 1, SEED_CONTENDERS, SEED_SCHEDULE };
static inline uint64_t seed_for(uint64_t seed, enum seed_use use) {
  return fingerprint(~seed, use);
}

rondo_status setup_prepare(struct pool *pool, const rondo_election *election, struct setup *setup);

/* Fails unless that many runs on a ring of this size are within the limit. */
rondo_status check_runs(uint64_t runs, size_t nodes);

#endif
