/* A short float's exponent and fraction, shifted into the same fields of a double, give its value
 * but for a power of two. That holds for subnormal numbers too, so one conversion serves all four
 * formats. */
#include "arithmetic.h"

#include "base/float_mode.h"

#include <math.h>
#include <string.h>

struct short_float {
  int fraction_bits;
  double scale;                          /* 2 to the power of a double's bias less its own */
  unsigned sign, largest, infinity, nan; /* bits; an infinity of 0 is none */
  bool saturates;                        /* as CUDA's conversions to 8 bits do */
};

static const struct short_float f16 = {10, 0x1p1008, 0x8000, 0x7bff, 0x7c00, 0x7fff, false};
static const struct short_float bf16 = {7, 0x1p896, 0x8000, 0x7f7f, 0x7f80, 0x7fff, false};
static const struct short_float e4m3 = {3, 0x1p1016, 0x80, 0x7e, 0, 0x7f, true};
static const struct short_float e5m2 = {2, 0x1p1008, 0x80, 0x7b, 0x7c, 0x7f, true};

enum { DOUBLES_FRACTION_BITS = 52 };

union double_bits {
  uint64_t bits;
  double value;
};

static inline double decode(const struct short_float *f, unsigned bits) {
  uint64_t magnitude = bits & (f->sign - 1);
  union double_bits small = {magnitude << (DOUBLES_FRACTION_BITS - f->fraction_bits)};
  double value = magnitude <= f->largest    ? small.value * f->scale
                 : magnitude == f->infinity ? INFINITY
                                            : NAN;
  return bits & f->sign ? -value : value;
}

/* To the nearest, and on a tie to the even one. */
static inline unsigned encode(const struct short_float *f, double value) {
  if (isnan(value))
    return f->nan;
  int shift = DOUBLES_FRACTION_BITS - f->fraction_bits;
  uint64_t bits = (union double_bits){.value = fabs(value) / f->scale}.bits;
  uint64_t magnitude = (bits + (1ULL << (shift - 1)) - 1 + (bits >> shift & 1)) >> shift;
  if (magnitude > f->largest)
    magnitude = f->infinity && (isinf(value) || !f->saturates) ? f->infinity : f->largest;
  return magnitude | (signbit(value) ? f->sign : 0);
}

static const struct short_float *format_of_8_bits(ncclDataType_t type) {
  return type == ncclFloat8e4m3 ? &e4m3 : type == ncclFloat8e5m2 ? &e5m2 : NULL;
}

rondo_type type_on_cables(ncclDataType_t type) {
  static const rondo_type types[ncclNumTypes] = {
      [ncclInt8] = RONDO_I8,       [ncclUint8] = RONDO_U8,       [ncclInt32] = RONDO_I32,
      [ncclUint32] = RONDO_U32,    [ncclInt64] = RONDO_I64,      [ncclUint64] = RONDO_U64,
      [ncclFloat16] = RONDO_F16,   [ncclFloat32] = RONDO_F32,    [ncclFloat64] = RONDO_F64,
      [ncclBfloat16] = RONDO_BF16, [ncclFloat8e4m3] = RONDO_F32, [ncclFloat8e5m2] = RONDO_F32};
  return types[type];
}

size_t type_size(ncclDataType_t type) {
  return format_of_8_bits(type) ? 1 : rondo_type_size(type_on_cables(type));
}

/* ---- In place ---- */

static inline void multiply_16_bits(const struct short_float *f, uint16_t *values, size_t count,
                                    const uint16_t *factor) {
  double by = decode(f, *factor);
  for (size_t i = 0; i < count; i++)
    values[i] = encode(f, decode(f, values[i]) * by);
}

/* Signed integers wrap round as unsigned ones do. */
static void multiply(ncclDataType_t type, void *values, size_t count, const void *factor) {
  union {
    uint8_t u8;
    uint16_t u16;
    uint32_t u32;
    uint64_t u64;
    float f32;
    double f64;
  } by;
  memcpy(&by, factor, type_size(type));
#define MULTIPLY(member)             \
  for (size_t i = 0; i < count; i++) \
  ((typeof(by.member) *)values)[i] *= by.member
  switch (type) {
  case ncclFloat16: multiply_16_bits(&f16, values, count, &by.u16); break;
  case ncclBfloat16: multiply_16_bits(&bf16, values, count, &by.u16); break;
  case ncclFloat32: MULTIPLY(f32); break;
  case ncclFloat64: MULTIPLY(f64); break;
  case ncclInt64:
  case ncclUint64: MULTIPLY(u64); break;
  case ncclInt32:
  case ncclUint32: MULTIPLY(u32); break;
  default: MULTIPLY(u8);
  }
}

/* From the end, since the values grow. A product of two is exact in f32. */
static void widen(const struct short_float *f, void *values, size_t count, const uint8_t *factor) {
  double by = factor ? decode(f, *factor) : 1;
  for (size_t i = count; i-- > 0;)
    ((float *)values)[i] = decode(f, ((uint8_t *)values)[i]) * by;
}

void values_to_cables(ncclDataType_t type, void *values, size_t count, const void *factor) {
  DEFAULT_FLOAT_MODE();
  if (format_of_8_bits(type))
    widen(format_of_8_bits(type), values, count, factor);
  else if (factor)
    multiply(type, values, count, factor);
}

void values_from_cables(ncclDataType_t type, void *values, size_t count) {
  DEFAULT_FLOAT_MODE();
  const struct short_float *f = format_of_8_bits(type);
  for (size_t i = 0; f && i < count; i++)
    ((uint8_t *)values)[i] = encode(f, ((float *)values)[i]);
}
