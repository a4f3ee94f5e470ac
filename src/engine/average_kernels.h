/* The averages, for one instruction set. reduce_kernels.h includes this. */

TARGET static void NAME(narrow_finite_bf16)(const float *from, half *to, size_t count) {
#pragma omp simd
  for (size_t i = 0; i < count; i++)
    to[i] = (uint16_t)shift_to_even(bits_of(from[i]), 16);
}

#define REAL float
#define WORD uint32_t
#define ARITHMETIC(x) float_##x

#define TYPED(x) NAME(x##_f16)
#define FORMAT f16_means
#define STORED half
#define WIDEN NAME(widen_f16)
#define NARROW NAME(narrow_f16)
#define NARROW_FINITE NAME(narrow_f16)
#include "engine/mean_kernels.h"

#define TYPED(x) NAME(x##_bf16)
#define FORMAT bf16_means
#define STORED half
#define WIDEN NAME(widen_bf16)
#define NARROW NAME(narrow_bf16)
#define NARROW_FINITE NAME(narrow_finite_bf16)
#include "engine/mean_kernels.h"

#define COPY_REALS(from, to, count) \
  copy_bytes((char *)(to), (const char *)(from), (count) * sizeof(REAL))

#define TYPED(x) NAME(x##_f32)
#define FORMAT f32_means
#define STORED float
#define WIDEN COPY_REALS
#define NARROW COPY_REALS
#define NARROW_FINITE COPY_REALS
#include "engine/mean_kernels.h"

#undef REAL
#undef WORD
#undef ARITHMETIC
#define REAL double
#define WORD uint64_t
#define ARITHMETIC(x) double_##x

#define TYPED(x) NAME(x##_f64)
#define FORMAT f64_means
#define STORED double
#define WIDEN COPY_REALS
#define NARROW COPY_REALS
#define NARROW_FINITE COPY_REALS
#include "engine/mean_kernels.h"

#undef REAL
#undef WORD
#undef ARITHMETIC

#define VECTOR_FOR _Pragma("omp simd") for

/* A `wide` holds the sum of as many terms as a fold can have, and C cuts a fraction off towards
 * zero. A double has digits enough beyond 32 that no quotient rounds to the next whole number. */
/* clang-format off */
#define MEAN_OF_INTEGERS(name, type, wide, FOR)                                   \
  TARGET static void NAME(name)(struct terms terms, void *result, size_t count,   \
                                __attribute__((unused)) const int *weights) {     \
    typedef type element __attribute__((aligned(1), may_alias));                  \
    assert(!weights && terms.count <= GRAPH_MAX_NODES);                           \
    for (size_t done = 0; done < count; done += MEAN_BATCH) {                     \
      wide total[MEAN_BATCH];                                                     \
      size_t batch = MIN(count - done, MEAN_BATCH);                               \
      memset(total, 0, batch * sizeof *total);                                    \
      for (size_t term = 0; term < terms.count; term++) {                         \
        const element *inputs = term_at(terms, term, done * sizeof(type));        \
        FOR (size_t i = 0; i < batch; i++)                                        \
          total[i] += inputs[i];                                                  \
      }                                                                           \
      FOR (size_t i = 0; i < batch; i++)                                          \
        ((element *)result)[done + i] = (type)(total[i] / (wide)terms.count);     \
    }                                                                             \
  }
/* clang-format on */

MEAN_OF_INTEGERS(mean_of_u8, uint8_t, double, VECTOR_FOR)
MEAN_OF_INTEGERS(mean_of_i8, int8_t, double, VECTOR_FOR)
MEAN_OF_INTEGERS(mean_of_u16, uint16_t, double, VECTOR_FOR)
MEAN_OF_INTEGERS(mean_of_i16, int16_t, double, VECTOR_FOR)
MEAN_OF_INTEGERS(mean_of_u32, uint32_t, double, VECTOR_FOR)
MEAN_OF_INTEGERS(mean_of_i32, int32_t, double, VECTOR_FOR)
MEAN_OF_INTEGERS(mean_of_u64, uint64_t, unsigned __int128, for)
MEAN_OF_INTEGERS(mean_of_i64, int64_t, __int128, for)

#define INTEGER_MEANS(name) \
  { NULL, NAME(mean_of_##name) }
#define FLOAT_MEANS(name) \
  { NAME(mean_of_two_##name), NAME(mean_of_terms_##name) }

static const struct average_kernels NAME(averages)[TYPE_COUNT] = {
    INTEGER_MEANS(u8),  INTEGER_MEANS(i8),  INTEGER_MEANS(u16), INTEGER_MEANS(i16),
    INTEGER_MEANS(u32), INTEGER_MEANS(i32), INTEGER_MEANS(u64), INTEGER_MEANS(i64),
    FLOAT_MEANS(f16),   FLOAT_MEANS(bf16),  FLOAT_MEANS(f32),   FLOAT_MEANS(f64)};
