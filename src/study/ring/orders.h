/* Going through every order of delivery on one ring. */
#ifndef RONDO_STUDY_RING_ORDERS_H
#define RONDO_STUDY_RING_ORDERS_H

#include "study/ring/setup.h"

enum { ORDERS_MOST_NODES = 32 };

struct orders_result {
  bool faulty;
  uint64_t messages; /* the most that any order costs */
  uint64_t states;
  char *order; /* for rondo_election: one that shows the fault, or else costs that much */
};

/* Whether there is more than one order to follow. */
static inline bool orders_branch(const struct setup *setup) {
  return setup->protocol->bidirectional || (setup->goals & RONDO_GOAL_ATTRITION);
}

/* `order` is allocated from the pool. Without `reduce`, orders that cannot differ in their result
 * are followed too, which serves to test the reduction. */
rondo_status orders_explore(struct pool *pool, const struct setup *setup, bool reduce,
                            struct orders_result *result);

#endif
