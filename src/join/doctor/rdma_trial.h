/* The doctor's test of whether cables can carry RDMA. */
#ifndef RONDO_JOIN_DOCTOR_RDMA_TRIAL_H
#define RONDO_JOIN_DOCTOR_RDMA_TRIAL_H

#include "join/connect/plan.h"

struct rdma_finding {
  enum { RDMA_ABSENT, RDMA_FAILS, RDMA_WORKS } result;
  char text[256];
};

/* Takes over a link for each cable, or NULL. A neighbour has `patience` to begin. */
rondo_status rdma_trial_run(const struct connect_plan *plan, struct link **links, double patience,
                            struct rdma_finding *findings);

#endif
