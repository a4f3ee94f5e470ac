/* A collective as a list of transfers: byte ranges of the logical vector, step by step.
 *
 * A transfer reads what its sender held before its step, and the transfers of a step land in their
 * order. A reduction's left operand is the value from the rank that comes first in the topology's
 * order. The transfers on one arc in one step form one message. */
#ifndef RONDO_SCHEDULE_SCHEDULE_H
#define RONDO_SCHEDULE_SCHEDULE_H

#include "schedule/planner.h"

enum { EVERY_RANK = -1, SCHEDULE_MAX_TRANSFERS = 1 << 23 };

struct transfer {
  size_t offset, bytes;
  int step;
  int arc;
  struct lanes lanes;
  enum action action;
};

struct schedule {
  const rondo_topology *topology;
  struct call call;
  VECTOR(struct transfer) transfers; /* by step */
  VECTOR(int) weights; /* by transfer, of what it carries; empty unless the call is weighted */
};

/* The most transfers that a plan's whole schedule can have. */
double schedule_size(const struct plan *plan);

/* Lists the transfers that one rank takes part in, or EVERY_RANK. */
rondo_status schedule_build(struct pool *pool, const struct plan *plan, const struct call *call,
                            int rank, struct schedule *schedule);

/* Lanes lie one after another, so that one number names a byte of any of them. */
static inline size_t transfer_source(const struct schedule *s, const struct transfer *transfer) {
  return transfer->lanes.from * call_extent(&s->call) + transfer->offset;
}
static inline size_t transfer_target(const struct schedule *s, const struct transfer *transfer) {
  return transfer->lanes.to * call_extent(&s->call) + transfer->offset;
}

/* Whether what a reduction's transfer carries is the left operand. */
static inline bool transfer_goes_left(const struct schedule *s, const struct transfer *transfer) {
  const rondo_topology *t = s->topology;
  int origin = transfer->lanes.from ? transfer->lanes.from - 1 : arc_tail(t, transfer->arc);
  return topology_place_of(t, origin) < topology_place_of(t, arc_head(t, transfer->arc));
}

/* Where the step that starts at `first` ends. */
static inline size_t schedule_step_end(const struct schedule *s, size_t first) {
  size_t end = first;
  while (end < s->transfers.count && s->transfers.items[end].step == s->transfers.items[first].step)
    end++;
  return end;
}

#endif
