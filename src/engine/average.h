/* RONDO_AVERAGE. Every operand is the mean of some ranks' inputs, whose number is its weight. */
#ifndef RONDO_ENGINE_AVERAGE_H
#define RONDO_ENGINE_AVERAGE_H

#include "engine/fold.h"

/* The kernels keep no state, and each element's bits depend on its own operands alone. `result` may
 * be an operand, and no buffer needs alignment. */
struct average_kernels {
  /* NULL for integers, whose mean cannot be rounded on the way. */
  void (*of_two)(const void *left, const void *right, void *result, size_t count,
                 const int weights[2]);
  /* `weights` is NULL if all are 1, as they must be for integers. */
  void (*of_terms)(struct terms terms, void *result, size_t count, const int *weights);
};

const struct average_kernels *average_kernels(enum instruction_set isa, rondo_type type);

#endif
