/* A slice runs from the moment that an operation had nothing left to wait for, to its end. So a
 * receive includes the wait for its sender, and a send ends when the link has taken the bytes. */
#include "engine/trace.h"

#include "base/util.h"
#include "os/system.h"

void trace_call(struct trace *trace, const struct program *program) {
  double now = clock_now() - trace->origin;
  trace->free_at.count = 0;
  for (int i = 0; i < program->op_count; i++)
    VECTOR_PUSH(&trace->pool, &trace->free_at, now);
}

void trace_op(struct trace *trace, const struct program *program, int index) {
  trace->has_overflowed = trace->slices.count == TRACE_MOST_SLICES;
  if (trace->pool.failed || trace->has_overflowed)
    return;
  const struct op *op = &program->ops[index];
  double now = clock_now() - trace->origin, *free_at = trace->free_at.items;
  double start = free_at[index];
  if (op->port == NO_PORT) {
    start = MAX(start, trace->computed_at);
    trace->computed_at = now;
  } else if (op->next != NO_OP) {
    free_at[op->next] = now;
  }
  for (int i = op->first_successor; i < op[1].first_successor; i++)
    free_at[program->successors[i]] = now;
  VECTOR_PUSH(&trace->pool, &trace->slices,
              (struct slice){start, now, op->bytes, trace->rank, op->port, op->step, op->kind});
}

void trace_free(struct trace *trace) {
  if (trace)
    pool_free(&trace->pool);
}
