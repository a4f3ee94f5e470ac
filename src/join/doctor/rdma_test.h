/* The doctor's test of whether cables can carry RDMA. */
#ifndef RONDO_JOIN_DOCTOR_RDMA_TEST_H
#define RONDO_JOIN_DOCTOR_RDMA_TEST_H

#include "join/connect/plan.h"

struct rdma_finding {
  enum { RDMA_ABSENT, RDMA_FAILS, RDMA_WORKS } result;
  char text[256];
};

/* Takes over a link for each cable, or NULL. A neighbour has `timeout` to begin. */
rondo_status rdma_test_run(const struct connect_plan *plan, struct link **links, double timeout,
                           struct rdma_finding *findings);

#endif
