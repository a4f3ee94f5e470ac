/* Inputs that any rank can work out, and their reductions. It shares no code with rondo.
 * An element is its bits, in the low end of 64. */
#ifndef RONDO_TESTS_NCCL_REFERENCE_H
#define RONDO_TESTS_NCCL_REFERENCE_H

#include "harness.h"

size_t width_of(ncclDataType_t type);

/* Floats are chosen so that no order of the operations rounds, except at the end. Their scale
 * depends on `place` alone, so all ranks' elements at a place share it. */
uint64_t draw_element(ncclDataType_t type, ncclRedOp_t op, uint64_t seed, size_t place);
uint64_t draw_factor(ncclDataType_t type, uint64_t seed);

/* `factors` may be NULL. */
uint64_t reduce_elements(ncclDataType_t type, ncclRedOp_t op, const uint64_t *elements,
                         const uint64_t *factors, int count);

#endif
