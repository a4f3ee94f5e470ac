/* Records what the nodes claim, and judges a run against its goals. */
#ifndef RONDO_STUDY_RING_CHECKER_H
#define RONDO_STUDY_RING_CHECKER_H

#include "study/ring/setup.h"

/* Whole words only, and no pointers: the search copies and hashes it. */
struct ring_checker {
  uint64_t maximum, value;                      /* the truth */
  uint64_t tally[FACT_COUNT];                   /* how many nodes have reported each fact */
  uint64_t least[FACT_COUNT], most[FACT_COUNT]; /* the values reported, or else the nodes' ids */
  uint64_t maximum_knows;
  uint64_t contender_ids; /* their exclusive or, which is the last one's id in the end */
};

void checker_begin(struct ring_checker *checker, const struct setup *setup);
void checker_record(struct ring_checker *checker, struct ring_node_memory *node, enum fact fact,
                    uint64_t value);

/* Adds what another checker has recorded, from other nodes. */
void checker_merge(struct ring_checker *checker, const struct ring_checker *other);

static inline uint64_t checker_contenders(const struct ring_checker *checker) {
  return checker->tally[FACT_CONTENDS] - checker->tally[FACT_WITHDRAWS];
}

/* Fills in the rest of an outcome that has its counts. */
void checker_judge(const struct ring_checker *checker, const struct setup *setup, bool ended,
                   rondo_outcome *outcome);

#endif
