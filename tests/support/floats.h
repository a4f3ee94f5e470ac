/* The four float types, as bits and as doubles. */
#ifndef RONDO_TESTS_FLOATS_H
#define RONDO_TESTS_FLOATS_H

#include "../../src/engine/half.h"

#include <rondo.h>

#include <math.h>
#include <string.h>

static inline uint64_t float_bits_of(rondo_type type, double value) {
  uint64_t bits;
  memcpy(&bits, &value, sizeof bits);
  switch (type) {
  case RONDO_F16: return f32_to_f16((float)value);
  case RONDO_BF16: return f32_to_bf16((float)value);
  case RONDO_F32: return bits_of((float)value);
  default: return bits;
  }
}

static inline double float_value(rondo_type type, uint64_t bits) {
  double value;
  memcpy(&value, &bits, sizeof value);
  switch (type) {
  case RONDO_F16: return f16_to_f32((uint16_t)bits);
  case RONDO_BF16: return bf16_to_f32((uint16_t)bits);
  case RONDO_F32: return float_of((uint32_t)bits);
  default: return value;
  }
}

/* Of an integer type too. */
static inline uint64_t sign_bit(rondo_type type) {
  return (uint64_t)1 << (8 * rondo_type_size(type) - 1);
}

static inline uint64_t infinity_bits(rondo_type type) { return float_bits_of(type, INFINITY); }

/* From 1 to the next value. */
static inline double float_epsilon(rondo_type type) {
  return float_value(type, float_bits_of(type, 1) + 1) - 1;
}

#endif
