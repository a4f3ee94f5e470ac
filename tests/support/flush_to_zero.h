/* What -ffast-math does to a thread, on x86-64 and ARM64. */
#ifndef RONDO_TESTS_FLUSH_TO_ZERO_H
#define RONDO_TESTS_FLUSH_TO_ZERO_H

#include <stdbool.h>
#include <stdint.h>

static inline void flush_to_zero(bool is_on) {
#ifdef __x86_64__
  enum { FLUSH_RESULTS_AND_OPERANDS = 0x8040 };
  unsigned others = __builtin_ia32_stmxcsr() & ~FLUSH_RESULTS_AND_OPERANDS;
  __builtin_ia32_ldmxcsr(others | (is_on ? FLUSH_RESULTS_AND_OPERANDS : 0));
#else
  uint64_t control = is_on ? 1 << 24 : 0;
  __asm__ volatile("msr fpcr, %0" : : "r"(control));
#endif
}

#endif
