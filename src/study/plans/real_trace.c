/* Collects what the engines of a real job recorded, and exports it as a simulation's trace is. */
#include "comm/request.h"
#include "os/system.h"
#include "study/plans/perfetto.h"

/* Gives the engine a trace or NULL, and returns the one that it had. */
static struct trace *swap_trace(rondo_comm *comm, struct trace *trace) {
  comm_lock(comm);
  struct trace *old = comm->client.engine.trace;
  comm->client.engine.trace = trace;
  client_unlock(&comm->client);
  return old;
}

rondo_status rondo_trace_start(rondo_comm *comm) {
  TRY(request_run(comm, &(struct arguments){RONDO_BARRIER, .purpose = CALL_TRACE}));
  SCOPED_POOL(pool);
  struct trace *trace = POOL_NEW(&pool, struct trace, 1);
  if (!trace)
    return comm_fail(comm, FAIL_NO_MEMORY());
  *trace = (struct trace){pool_take(&pool), rondo_rank(comm), node_epoch(comm->node),
                          .origin = clock_now()};
  trace_free(swap_trace(comm, trace));
  return RONDO_OK;
}

static rondo_status broadcast(rondo_comm *comm, void *bytes, size_t count, int root) {
  return request_run(comm, &(struct arguments){RONDO_BROADCAST, bytes, bytes, count, .root = root,
                                               .purpose = CALL_TRACE});
}

/* A rank at a time, so that nobody needs room for the whole. */
static rondo_status collect(rondo_comm *comm, const struct trace *trace, FILE *file) {
  if (file)
    perfetto_begin(file, comm->topology);
  bool has_overflowed = false;
  for (int rank = 0; rank < rondo_size(comm); rank++) {
    uint64_t heading[] = {trace->slices.count, trace->has_overflowed};
    TRY(broadcast(comm, heading, sizeof heading, rank));
    uint64_t count = heading[0];
    has_overflowed |= heading[1];
    SCOPED_POOL(pool);
    struct slice *slices =
        rank == trace->rank ? trace->slices.items : POOL_NEW(&pool, struct slice, count);
    if (pool.failed || trace->pool.failed)
      return comm_fail(comm, FAIL_NO_MEMORY());
    TRY(broadcast(comm, slices, count * sizeof *slices, rank));
    for (size_t i = 0; file && i < count; i++)
      perfetto_slice(file, &slices[i]);
  }
  if (file)
    TRY(perfetto_end(file));
  if (has_overflowed)
    return FAIL(RONDO_TOO_LARGE, "the trace stops at the limit of %d events a rank; trace less",
                TRACE_MOST_SLICES);
  return RONDO_OK;
}

rondo_status rondo_trace_stop(rondo_comm *comm, FILE *file) {
  struct trace *trace = comm ? comm->client.engine.trace : NULL;
  if (!trace || trace->epoch != node_epoch(comm->node))
    return FAIL(RONDO_INVALID, "no trace has been started since the job's start or its last change "
                               "of ranks; call rondo_trace_start first");
  swap_trace(comm, NULL);
  rondo_status status = collect(comm, trace, file);
  trace_free(trace);
  return status;
}
