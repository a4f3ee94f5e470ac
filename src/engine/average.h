/* The second half of RONDO_AVERAGE, whose first is a sum. */
#ifndef RONDO_ENGINE_AVERAGE_H
#define RONDO_ENGINE_AVERAGE_H

#include <rondo.h>

/* Divides each element in place. Integers round towards zero. The buffer needs no alignment. */
void average_divide(rondo_type type, void *sums, size_t count, int ranks);

#endif
