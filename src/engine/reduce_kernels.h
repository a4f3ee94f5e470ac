/* Every kernel, for one instruction set. reduce.c includes this once for each, having defined:
 *
 *   NAME(x)      x with the set's suffix
 *   TARGET       the attribute that allows the set
 *   NAME(widen_f16) and NAME(narrow_f16), the array conversions */

/* The pragma lets the compiler vectorise although `result` may be an input. */
#define KERNEL(name, type, expression)                                                           \
  TARGET static void NAME(name)(const void *left, const void *right, void *result, size_t count, \
                                __attribute__((unused)) void *context) {                         \
    typedef type element __attribute__((aligned(1), may_alias));                                 \
    _Pragma("omp simd") for (size_t i = 0; i < count; i++) {                                     \
      type a = ((const element *)left)[i];                                                       \
      type b = ((const element *)right)[i];                                                      \
      ((element *)result)[i] = (type)(expression);                                               \
    }                                                                                            \
  }

/* Only order depends on the sign. `1u *` keeps 16-bit products from overflowing an int. */
#define INTEGER_KERNELS(bits)                              \
  KERNEL(sum_##bits, uint##bits##_t, a + b)                \
  KERNEL(product_##bits, uint##bits##_t, 1u * a * b)       \
  KERNEL(min_u##bits, uint##bits##_t, a < b ? a : b)       \
  KERNEL(max_u##bits, uint##bits##_t, a > b ? a : b)       \
  KERNEL(min_i##bits, int##bits##_t, a < b ? a : b)        \
  KERNEL(max_i##bits, int##bits##_t, a > b ? a : b)        \
  KERNEL(land_##bits, uint##bits##_t, (a != 0) & (b != 0)) \
  KERNEL(lor_##bits, uint##bits##_t, (a | b) != 0)         \
  KERNEL(lxor_##bits, uint##bits##_t, (a != 0) ^ (b != 0)) \
  KERNEL(band_##bits, uint##bits##_t, (a & b))             \
  KERNEL(bor_##bits, uint##bits##_t, a | b)                \
  KERNEL(bxor_##bits, uint##bits##_t, a ^ b)

/* Of two NaNs, a processor keeps the one in the first register, and the compiler may put either
 * there. Ranks that each compute a result would then differ, so no kernel lets two meet. */
#define FLOAT_KERNELS(name, type)                        \
  KERNEL(sum_##name, type, a + (a != a ? a : b))         \
  KERNEL(product_##name, type, (a * (a != a ? a : b)))   \
  KERNEL(min_##name, type, ((a < b) | (a != a)) ? a : b) \
  KERNEL(max_##name, type, ((a > b) | (a != a)) ? a : b)

/* An f32 has over twice the digits of a 16-bit float, so rounding twice changes nothing. */
#define HALF_KERNEL(op, name)                                                             \
  TARGET static void NAME(op##_##name)(const void *left, const void *right, void *result, \
                                       size_t count, void *context) {                     \
    for (size_t done = 0; done < count; done += HALF_BATCH) {                             \
      float a[HALF_BATCH], b[HALF_BATCH];                                                 \
      size_t batch = MIN(count - done, HALF_BATCH);                                       \
      NAME(widen_##name)((const half *)left + done, a, batch);                            \
      NAME(widen_##name)((const half *)right + done, b, batch);                           \
      NAME(op##_f32)(a, b, a, batch, context);                                            \
      NAME(narrow_##name)(a, (half *)result + done, batch);                               \
    }                                                                                     \
  }
#define HALF_KERNELS(name) \
  HALF_KERNEL(sum, name) HALF_KERNEL(product, name) HALF_KERNEL(min, name) HALF_KERNEL(max, name)

INTEGER_KERNELS(8)
INTEGER_KERNELS(16)
INTEGER_KERNELS(32)
INTEGER_KERNELS(64)
FLOAT_KERNELS(f32, float)
FLOAT_KERNELS(f64, double)
CONVERSIONS(bf16)
HALF_KERNELS(f16)
HALF_KERNELS(bf16)

#define INTEGER_ROW(sign, bits)                                                             \
  {                                                                                         \
    NAME(sum_##bits), NAME(product_##bits), NAME(min_##sign##bits), NAME(max_##sign##bits), \
        NAME(land_##bits), NAME(lor_##bits), NAME(lxor_##bits), NAME(band_##bits),          \
        NAME(bor_##bits), NAME(bxor_##bits)                                                 \
  }
#define FLOAT_ROW(name) \
  { NAME(sum_##name), NAME(product_##name), NAME(min_##name), NAME(max_##name) }

static rondo_op_function *const NAME(kernels)[TYPE_COUNT][OP_COUNT] = {
    INTEGER_ROW(u, 8),  INTEGER_ROW(i, 8),  INTEGER_ROW(u, 16), INTEGER_ROW(i, 16),
    INTEGER_ROW(u, 32), INTEGER_ROW(i, 32), INTEGER_ROW(u, 64), INTEGER_ROW(i, 64),
    FLOAT_ROW(f16),     FLOAT_ROW(bf16),    FLOAT_ROW(f32),     FLOAT_ROW(f64)};

#define FOLD_OF(op, name) \
  { NAME(op##_f32), NAME(widen_##name), NAME(narrow_##name) }
#define FOLD_ROW(name) \
  { FOLD_OF(sum, name), FOLD_OF(product, name), FOLD_OF(min, name), FOLD_OF(max, name) }

static const struct half_kernels NAME(folds)[][FLOAT_OP_COUNT] = {FOLD_ROW(f16), FOLD_ROW(bf16)};

#include "engine/average_kernels.h"

#undef NAME
#undef TARGET
