/* A schedule turned sideways: for each atom of the vector, the transfers that carry it. */
#ifndef RONDO_STUDY_PLANS_COVERS_H
#define RONDO_STUDY_PLANS_COVERS_H

#include "schedule/cuts.h"
#include "schedule/schedule.h"

struct covers {
  cuts cuts;
  size_t *first;       /* by atom, and one more: where its transfers start */
  uint32_t *transfers; /* in the schedule's order */
};

/* `covers` starts zeroed, but for any further cuts that the caller wants. */
rondo_status covers_build(struct pool *pool, const struct schedule *schedule,
                          struct covers *covers);

#endif
