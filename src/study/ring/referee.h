/* Hears what the nodes claim, and judges a run against its goals. */
#ifndef RONDO_STUDY_RING_REFEREE_H
#define RONDO_STUDY_RING_REFEREE_H

#include "study/ring/setup.h"

/* Whole words only, and no pointers: the search copies and hashes it. */
struct referee {
  uint64_t maximum, value;                      /* the truth */
  uint64_t tally[FACT_COUNT];                   /* how many nodes have reported each fact */
  uint64_t least[FACT_COUNT], most[FACT_COUNT]; /* the values reported, or else the nodes' ids */
  uint64_t maximum_knows;
  uint64_t contender_ids; /* their exclusive or, which is the last one's id in the end */
};

void referee_begin(struct referee *referee, const struct setup *setup);
void referee_hear(struct referee *referee, struct ring_node_memory *node, enum fact fact,
                  uint64_t value);

/* Adds what another referee has heard, from other nodes. */
void referee_merge(struct referee *referee, const struct referee *other);

static inline uint64_t referee_contenders(const struct referee *referee) {
  return referee->tally[FACT_CONTENDS] - referee->tally[FACT_WITHDRAWS];
}

/* Fills in the rest of an outcome that has its counts. */
void referee_judge(const struct referee *referee, const struct setup *setup, bool ended,
                   rondo_outcome *outcome);

#endif
