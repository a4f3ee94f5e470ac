/* Makes one allocation of the process fail: in any thread, and inside the libraries too.
 * A program includes this once. Leaks are left to AddressSanitizer to find. */
#ifndef RONDO_TESTS_SCARCITY_H
#define RONDO_TESTS_SCARCITY_H

#include <errno.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>

static atomic_long allocations_to_failure;
static _Thread_local long allocations_by_thread, failure_in_thread;

/* The allocation numbered `n` from now, counted from 1, will fail. */
static inline void scarcity_begin(long n) { allocations_to_failure = n; }

/* Likewise, but only the calling thread's allocations count. */
static inline void scarcity_begin_here(long n) { failure_in_thread = allocations_by_thread + n; }

/* Returns whether the first kind of failure came. */
static inline bool scarcity_end(void) { return atomic_exchange(&allocations_to_failure, -1) <= 0; }

/* These run before the sanitizers have started. */
#define UNSANITIZED __attribute__((no_sanitize("address", "thread", "undefined")))

UNSANITIZED static bool is_refused(void) {
#ifdef __SANITIZE_ADDRESS__
  static _Thread_local int made; /* a thread's first few are the sanitizer's own */
  if (made++ < 4)
    return false;
#endif
  allocations_by_thread++;
  if (--allocations_to_failure != 0 && allocations_by_thread != failure_in_thread)
    return false;
  errno = ENOMEM;
  return true;
}

/* Passes the call on to a sanitizer's allocator, or else to glibc's. */
#define SCARCE(name, in_glibc, parameters, ...)                                              \
  void *sanitizer_##name parameters __asm__("__interceptor_" #name) __attribute__((weak));   \
  void *plain_##name parameters __asm__("__libc_" #in_glibc);                                \
  UNSANITIZED __attribute__((visibility("default"))) void *name parameters {                 \
    return is_refused() ? NULL                                                               \
                        : (sanitizer_##name ? sanitizer_##name : plain_##name)(__VA_ARGS__); \
  }

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name) */
SCARCE(malloc, malloc, (size_t bytes), bytes)
SCARCE(calloc, calloc, (size_t count, size_t bytes), count, bytes)
SCARCE(realloc, realloc, (void *old, size_t bytes), old, bytes)
SCARCE(aligned_alloc, memalign, (size_t alignment, size_t bytes), alignment, bytes)
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */

#endif
