/* Proofs that a plan does its job. Each returns RONDO_FAULTY, with the fault as the last error,
 * if it does not. */
#ifndef RONDO_STUDY_PLANS_VERIFY_H
#define RONDO_STUDY_PLANS_VERIFY_H

#include "schedule/program.h"

struct schedule_verdict {
  size_t transfer; /* the first at fault, or the number of transfers if the fault is in the end */
  bool same_bits;  /* all ranks combine the contributions in one order */
};

/* Nothing is sent before it is held, and every rank ends up with its output, where each
 * contribution counts exactly once. In a barrier, at least once. A transfer can only name an arc,
 * so it uses a real cable. A call in rank order must be so, and in a weighted call each transfer
 * must state the weight of what it carries. Only the bytes in `within` are checked. */
rondo_status verify_schedule(const struct schedule *schedule, struct region within,
                             struct schedule_verdict *verdict);

/* The program sends, receives and leaves behind just what the rank's transfers say, with their
 * weights, has no two operations racing for the same memory, and cannot deadlock, even on links
 * that buffer nothing. */
rondo_status verify_program(const struct schedule *schedule, int rank, bool in_place,
                            const struct program *program);

/* Both of those, on the schedule and on the programs that all ranks would run. */
rondo_status verify_every_rank(const struct plan *plan, const struct call *call);

/* The schedule of one segment, which stands for all, since segments share no data. If the pattern
 * is symmetric, one block of it stands for all blocks. Weights are left out. */
rondo_status verify_pattern(const struct pattern *pattern, const struct call *call);

#endif
