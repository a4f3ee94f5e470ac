#include "engine/reduce.h"

#include "base/copy.h"
#include "base/util.h"
#include "engine/average.h"
#include "engine/mean.h"

#include <assert.h>
#include <string.h>

enum { HALF_BATCH = 256, MEAN_BATCH = 256, FLOAT_OP_COUNT = RONDO_MAX + 1 };

/* An average's loop is too long for the processor to run far enough ahead of it by itself. */
enum { PREFETCH_BYTES = 2048, CACHE_LINE = 64 };

#define CONVERSIONS(name)                                                                  \
  TARGET static void NAME(widen_##name)(const half *from, float *to, size_t count) {       \
    _Pragma("omp simd") for (size_t i = 0; i < count; i++) to[i] = name##_to_f32(from[i]); \
  }                                                                                        \
  TARGET static void NAME(narrow_##name)(const float *from, half *to, size_t count) {      \
    _Pragma("omp simd") for (size_t i = 0; i < count; i++) to[i] = f32_to_##name(from[i]); \
  }

#define NAME(x) x##_baseline
#define TARGET
CONVERSIONS(f16)
#include "engine/reduce_kernels.h"

#ifdef __x86_64__
#include <immintrin.h>

#define NAME(x) x##_avx2
#define TARGET __attribute__((target("avx2,f16c")))

TARGET static void widen_f16_avx2(const half *from, float *to, size_t count) {
  size_t i = 0;
  for (; i + 8 <= count; i += 8)
    _mm256_storeu_ps(to + i, _mm256_cvtph_ps(_mm_loadu_si128((const void *)(from + i))));
  widen_f16_baseline(from + i, to + i, count - i);
}

TARGET static void narrow_f16_avx2(const float *from, half *to, size_t count) {
  size_t i = 0;
  for (; i + 8 <= count; i += 8)
    _mm_storeu_si128((void *)(to + i),
                     _mm256_cvtps_ph(_mm256_loadu_ps(from + i), _MM_FROUND_TO_NEAREST_INT));
  narrow_f16_baseline(from + i, to + i, count - i);
}

#include "engine/reduce_kernels.h"

#define NAME(x) x##_avx512
#define TARGET __attribute__((target("avx512f,avx512bw,avx512dq,avx512vl,f16c")))
#define widen_f16_avx512 widen_f16_avx2
#define narrow_f16_avx512 narrow_f16_avx2
#include "engine/reduce_kernels.h"

/* Every processor with AVX2 has F16C. */
enum instruction_set best_instruction_set(void) {
  if (__builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
      __builtin_cpu_supports("avx512vl"))
    return ISA_AVX512;
  return __builtin_cpu_supports("avx2") ? ISA_AVX2 : ISA_BASELINE;
}

static rondo_op_function *const (*const kernels[])[OP_COUNT] = {kernels_baseline, kernels_avx2,
                                                                kernels_avx512};
static const struct half_kernels (*const folds[])[FLOAT_OP_COUNT] = {folds_baseline, folds_avx2,
                                                                     folds_avx512};
static const struct average_kernels *const averages[] = {averages_baseline, averages_avx2,
                                                         averages_avx512};
#else
enum instruction_set best_instruction_set(void) { return ISA_BASELINE; }

static rondo_op_function *const (*const kernels[])[OP_COUNT] = {kernels_baseline};
static const struct half_kernels (*const folds[])[FLOAT_OP_COUNT] = {folds_baseline};
static const struct average_kernels *const averages[] = {averages_baseline};
#endif

rondo_op_function *reduce_kernel(enum instruction_set isa, rondo_type type, rondo_op op) {
  return kernels[isa][type][op];
}

const struct half_kernels *half_kernels(enum instruction_set isa, rondo_type type, rondo_op op) {
  return type == RONDO_F16 || type == RONDO_BF16 ? &folds[isa][type - RONDO_F16][op] : NULL;
}

const struct average_kernels *average_kernels(enum instruction_set isa, rondo_type type) {
  return &averages[isa][type];
}
