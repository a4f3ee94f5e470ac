/* The weight of a value in a reduction is the number of ranks whose inputs it combines. */
#ifndef RONDO_SCHEDULE_WEIGHTS_H
#define RONDO_SCHEDULE_WEIGHTS_H

#include "schedule/pattern.h"

/* Copies a finished pattern, and gives each move of the copy the weight of what it carries. A move
 * whose share has several weights becomes a move for each. The copy's pool needs freeing. */
rondo_status pattern_with_weights(const struct pattern *pattern, struct pattern *weighted);

#endif
