/* The host program may have chosen another rounding mode, flush-to-zero or traps, and not on all
 * ranks alike. Whatever ranks must compute alike runs in the default mode. */
#ifndef RONDO_BASE_FLOAT_MODE_H
#define RONDO_BASE_FLOAT_MODE_H

#include <fenv.h>
#include <stdbool.h>
#include <stdint.h>

struct float_mode {
  bool is_saved;
  fenv_t callers;
};

/* Much cheaper than fegetenv, which a short call would feel. */
static inline bool float_mode_is_default(void) {
#if defined(__x86_64__)
  enum { STATUS_FLAGS = 0x3f, DEFAULT_CONTROL = 0x1f80 };
  return (__builtin_ia32_stmxcsr() & ~STATUS_FLAGS) == DEFAULT_CONTROL;
#elif defined(__aarch64__)
  uint64_t control;
  __asm__ volatile("mrs %0, fpcr" : "=r"(control));
  return control == 0;
#else
  return false;
#endif
}

static inline void float_mode_enter(struct float_mode *mode) {
  mode->is_saved = !float_mode_is_default();
  if (mode->is_saved) {
    fegetenv(&mode->callers);
    fesetenv(FE_DFL_ENV);
  }
}

static inline void float_mode_leave(const struct float_mode *mode) {
  if (mode->is_saved)
    fesetenv(&mode->callers);
}

/* The default mode holds from here to the end of the scope, and in threads started meanwhile. */
#define DEFAULT_FLOAT_MODE()                                               \
  __attribute__((cleanup(float_mode_leave))) struct float_mode float_mode; \
  float_mode_enter(&float_mode)

#endif
