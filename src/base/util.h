/* Small helpers that every layer needs. */
#ifndef RONDO_BASE_UTIL_H
#define RONDO_BASE_UTIL_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/param.h> /* MIN and MAX */

#define COUNT_OF(array) (sizeof(array) / sizeof *(array))

/* The struct of which `pointer` is a member. */
#define CONTAINER_OF(pointer, type, member) \
  ((type *)(void *)((char *)(pointer)-offsetof(type, member)))

/* -1, 0 or 1, as qsort wants. */
#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

/* For a queue with `first` and `last`, of items with `next`. It starts zeroed. Popping gives NULL
 * if it is empty. */
#define QUEUE_PUSH(queue, item)                                                              \
  ((item)->next = NULL, *((queue)->first ? &(queue)->last->next : &(queue)->first) = (item), \
   (queue)->last = (item))
#define QUEUE_POP(queue)                            \
  ({                                                \
    typeof((queue)->first) popped = (queue)->first; \
    if (popped)                                     \
      (queue)->first = popped->next;                \
    popped;                                         \
  })

static inline size_t divide_up(size_t a, size_t b) { return a / b + (a % b != 0); }

static inline bool is_power_of_two(uint64_t n) { return n && (n & (n - 1)) == 0; }

/* The least k with 2^k >= n. */
static inline int log2_up(uint64_t n) { return n <= 1 ? 0 : 64 - __builtin_clzll(n - 1); }

/* value * numerator / denominator, rounded down, without overflow in between. */
static inline uint64_t scale(uint64_t value, uint64_t numerator, uint64_t denominator) {
  uint64_t product;
  if (!__builtin_mul_overflow(value, numerator, &product))
    return product / denominator;
  return (uint64_t)((unsigned __int128)value * numerator / denominator);
}

#endif
