#include "reference.h"

#include <math.h>

static const struct format {
  size_t width;
  bool is_signed;
  int fraction_bits, bias; /* of a float */
  unsigned largest;        /* the bits of a short float's largest finite value */
} formats[ncclNumTypes] = {
    [ncclInt8] = {1, .is_signed = true},       [ncclUint8] = {1, .is_signed = false},
    [ncclInt32] = {4, .is_signed = true},      [ncclUint32] = {4, .is_signed = false},
    [ncclInt64] = {8, .is_signed = true},      [ncclUint64] = {8, .is_signed = false},
    [ncclFloat16] = {2, true, 10, 15, 0x7bff}, [ncclFloat32] = {4, true, 23, 127, 0},
    [ncclFloat64] = {8, true, 52, 1023, 0},    [ncclBfloat16] = {2, true, 7, 127, 0x7f7f},
    [ncclFloat8e4m3] = {1, true, 3, 7, 0x7e},  [ncclFloat8e5m2] = {1, true, 2, 15, 0x7b},
};

size_t width_of(ncclDataType_t type) { return formats[type].width; }

static uint64_t top_bit(const struct format *f) { return 1ULL << (8 * f->width - 1); }

static uint64_t truncated(const struct format *f, uint64_t bits) {
  return bits & (2 * top_bit(f) - 1);
}

/* ---- Finite floats ---- */

static double value_of(const struct format *f, uint64_t bits) {
  uint64_t one = 1ULL << f->fraction_bits, fraction = bits % one;
  int exponent = (int)(bits % top_bit(f) / one);
  double size = ldexp((double)(exponent ? one + fraction : fraction),
                      (exponent ? exponent : 1) - f->bias - f->fraction_bits);
  return bits & top_bit(f) ? -size : size;
}

/* The nearest, ties to even, and at most the largest. */
static uint64_t bits_of(const struct format *f, double value) {
  int exponent = value == 0 ? 1 - f->bias : ilogb(value);
  if (exponent < 1 - f->bias)
    exponent = 1 - f->bias;
  uint64_t steps = (uint64_t)rint(ldexp(fabs(value), f->fraction_bits - exponent));
  uint64_t bits = ((uint64_t)(exponent + f->bias - 1) << f->fraction_bits) + steps;
  if (f->largest && bits > f->largest)
    bits = f->largest;
  return signbit(value) ? bits | top_bit(f) : bits;
}

static uint64_t reduce_floats(const struct format *f, ncclRedOp_t op, const uint64_t *elements,
                              const uint64_t *factors, int count) {
  double total = 0;
  for (int i = 0; i < count; i++) {
    double x = value_of(f, elements[i]) * (factors ? value_of(f, factors[i]) : 1);
    total = i == 0           ? x
            : op == ncclProd ? total * x
            : op == ncclMax  ? fmax(total, x)
            : op == ncclMin  ? fmin(total, x)
                             : total + x;
  }
  return bits_of(f, op == ncclAvg ? total / count : total);
}

/* ---- Integers, which wrap round except in a mean ---- */

static uint64_t reduce_integers(const struct format *f, ncclRedOp_t op, const uint64_t *elements,
                                const uint64_t *factors, int count) {
  __int128 total = 0;
  for (int i = 0; i < count; i++) {
    __int128 x = factors ? truncated(f, elements[i] * factors[i]) : elements[i];
    if (f->is_signed && x >= top_bit(f))
      x -= (__int128)2 * top_bit(f);
    total = i == 0           ? x
            : op == ncclProd ? (__int128)((uint64_t)total * (uint64_t)x)
            : op == ncclMax  ? (x > total ? x : total)
            : op == ncclMin  ? (x < total ? x : total)
                             : total + x;
  }
  return truncated(f, (uint64_t)(op == ncclAvg ? total / count : total));
}

uint64_t reduce_elements(ncclDataType_t type, ncclRedOp_t op, const uint64_t *elements,
                         const uint64_t *factors, int count) {
  const struct format *f = &formats[type];
  return (f->bias ? reduce_floats : reduce_integers)(f, op, elements, factors, count);
}

/* ---- Inputs ---- */

/* Every other 8-bit float is near the top of its range, where a sum saturates. */
uint64_t draw_element(ncclDataType_t type, ncclRedOp_t op, uint64_t seed, size_t place) {
  const struct format *f = &formats[type];
  uint64_t bits = mix(seed, place);
  if (!f->bias)
    return truncated(f, op == ncclProd ? bits | 1 : bits);
  if (op == ncclProd)
    return bits_of(f, ldexp(bits & 1 ? -1 : 1, (int)(bits / 2 % 3) - 1));
  double unit = f->width == 1 && place % 2 ? value_of(f, f->largest) / 7 : 0.25;
  return bits_of(f, ((int)(bits % 15) - 7) * unit);
}

uint64_t draw_factor(ncclDataType_t type, uint64_t seed) {
  static const double factors[] = {-2, -0.5, 0.5, 1.5, 2};
  const struct format *f = &formats[type];
  return f->bias ? bits_of(f, factors[seed % COUNT_OF(factors)]) : truncated(f, seed);
}
