/* A trace that has lost events says so. */
#include "support/rank.h"

enum { MOST_EVENTS = 1 << 19 };

static rondo_status trace_calls(rondo_comm *comm, int calls) {
  EXPECT_OK(rondo_trace_start(comm));
  for (int call = 0, sum; call < calls; call++)
    EXPECT_OK(rondo_allreduce(comm, &call, &sum, 1, RONDO_I32, RONDO_SUM));
  return rondo_trace_stop(comm, NULL);
}

int main(void) {
  rondo_comm *comm;
  EXPECT_OK(rondo_init(NULL, &comm));
  EXPECT_ERROR(trace_calls(comm, MOST_EVENTS + 1), RONDO_TOO_LARGE, "limit of 524288");
  EXPECT_OK(trace_calls(comm, 1));
  EXPECT_OK(rondo_finalize(comm));
  return 0;
}
