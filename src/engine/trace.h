/* A record of when each operation of a rank's calls finished. */
#ifndef RONDO_ENGINE_TRACE_H
#define RONDO_ENGINE_TRACE_H

#include "schedule/program.h"

enum { TRACE_MOST_SLICES = 1 << 19 };

struct slice {
  double start, end; /* seconds */
  size_t bytes;
  int rank, port, step;
  enum op_kind kind;
};

struct trace {
  struct pool pool;
  int rank;
  uint32_t epoch;
  double origin; /* on this rank's clock, a moment that all ranks share */
  VECTOR(struct slice) slices;
  bool has_overflowed;
  VECTOR(double) free_at; /* by operation of the call in hand: when its last wait ended */
  double computed_at;     /* when the latest local operation finished */
};

void trace_call(struct trace *trace, const struct program *program);
void trace_op(struct trace *trace, const struct program *program, int index);

/* Accepts NULL. */
void trace_free(struct trace *trace);

#endif
