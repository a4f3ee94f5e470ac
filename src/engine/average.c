#include "engine/average.h"

#include "engine/half.h"

/* `quotient` is in terms of `sum`. A true division, unlike a product with 1 / N, rounds once. */
#define DIVIDE(type, quotient)                                   \
  do {                                                           \
    typedef type element __attribute__((aligned(1), may_alias)); \
    _Pragma("omp simd") for (size_t i = 0; i < count; i++) {     \
      type sum = ((element *)sums)[i];                           \
      ((element *)sums)[i] = (type)(quotient);                   \
    }                                                            \
  } while (0)

void average_divide(rondo_type type, void *sums, size_t count, int ranks) {
  switch (type) {
  case RONDO_U8: DIVIDE(uint8_t, sum / ranks); break;
  case RONDO_I8: DIVIDE(int8_t, sum / ranks); break;
  case RONDO_U16: DIVIDE(uint16_t, sum / ranks); break;
  case RONDO_I16: DIVIDE(int16_t, sum / ranks); break;
  case RONDO_U32: DIVIDE(uint32_t, sum / (uint32_t)ranks); break;
  case RONDO_I32: DIVIDE(int32_t, sum / ranks); break;
  case RONDO_U64: DIVIDE(uint64_t, sum / (uint64_t)ranks); break;
  case RONDO_I64: DIVIDE(int64_t, sum / ranks); break;
  case RONDO_F16: DIVIDE(uint16_t, f32_to_f16(f16_to_f32(sum) / (float)ranks)); break;
  case RONDO_BF16: DIVIDE(uint16_t, f32_to_bf16(bf16_to_f32(sum) / (float)ranks)); break;
  case RONDO_F32: DIVIDE(float, sum / (float)ranks); break;
  case RONDO_F64: DIVIDE(double, sum / ranks); break;
  }
}
