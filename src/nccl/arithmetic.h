/* What NCCL's reductions have beyond rondo's own: floats of 8 bits, and a factor for the inputs. */
#ifndef RONDO_NCCL_ARITHMETIC_H
#define RONDO_NCCL_ARITHMETIC_H

#include "operation.h"

/* The bytes of an element on the GPU. */
size_t type_size(ncclDataType_t type);

/* The type in which it travels and is reduced. That is f32 for the floats of 8 bits. */
rondo_type type_on_cables(ncclDataType_t type);

/* These convert from the first to the second and back, in place. `factor` is an element, or NULL.
 */
void values_to_cables(ncclDataType_t type, void *values, size_t count, const void *factor);
void values_from_cables(ncclDataType_t type, void *values, size_t count);

#endif
