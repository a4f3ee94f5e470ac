/* The arithmetic of an average of floats, for one element.
 *
 * A partial average travels as a mean, in the call's own type. A sum could overflow that type, or
 * grow until further inputs no longer changed it, and inputs divided beforehand could underflow.
 * Means are combined by turning each back into its sum, adding those, and dividing by the total
 * weight. Three rules make that safe:
 *
 * 1. Where that total is not finite, each mean is multiplied by its part of the weight instead.
 * 2. The result is kept between the least and the greatest mean. So the average of equal values is
 *    exactly that value, and rounding never carries a finite result to infinity.
 * 3. A mean such as 7 / 3 was rounded, so three times it need not be 7. Several sums give that same
 *    mean, but at most one of them is short, and that one is taken. So small whole numbers get the
 *    result of adding first and dividing once.
 *
 * Invariant: every step is one IEEE operation, and two NaNs never meet in one whose result is kept.
 * So the bits are the same for every instruction set. */
#ifndef RONDO_ENGINE_MEAN_H
#define RONDO_ENGINE_MEAN_H

#include "base/util.h"
#include "engine/half.h"

#include <float.h>
#include <math.h>

struct mean_format {
  int short_digits; /* the most binary digits of a short sum */
  double slack;     /* how far from its sum a mean of 1 to 2 may lead, for each unit of weight */
};

/* The 16-bit types are computed in f32, where a product is exact and the slack is half of their
 * last digit. A rounded product needs twice that. Longer short sums would be found more often where
 * there was none, which adds to the rounding error. */
static const struct mean_format f16_means = {9, 0x1p-11}, bf16_means = {6, 0x1p-8},
                                f32_means = {20, 0x1p-23}, f64_means = {49, 0x1p-52};

union f64_bits {
  double value;
  uint64_t bits;
};

static inline uint32_t float_bits(float value) { return bits_of(value); }
static inline uint64_t double_bits(double value) { return (union f64_bits){.value = value}.bits; }
static inline double double_of(uint64_t bits) { return (union f64_bits){.bits = bits}.value; }

/* Dividing by a power of two does not round. */
static inline bool weight_rounds(int weight) { return !is_power_of_two(weight); }

static inline int weight_of_term(const int *weights, size_t term) {
  return weights ? weights[term] : 1;
}

/* The weights of two means. HALVES are equal, and do not round. */
enum pairing { HALVES, NEITHER_ROUNDS, LEFT_ROUNDS, BOTH_ROUND };

#define MEAN_ARITHMETIC(real, word, DIGITS, absolute)                                              \
  /* Rule 3, for a weight that rounds. */                                                          \
  static inline real real##_sum_behind(const struct mean_format *format, real mean, real weight) { \
    word unit = (word)1 << ((DIGITS)-format->short_digits);                                        \
    real product = mean * weight;                                                                  \
    real short_sum = real##_of((real##_bits(product) + unit / 2) & -unit);                         \
    real power_of_two = real##_of(real##_bits(mean) & real##_bits(INFINITY));                      \
    real slack = power_of_two * (weight * (real)format->slack);                                    \
    return absolute(short_sum - product) <= slack ? short_sum : product;                           \
  }                                                                                                \
                                                                                                   \
  /* Rule 2. A NaN stays. */                                                                       \
  static inline real real##_between(real mean, real least, real greatest) {                        \
    mean = least > mean ? least : mean;                                                            \
    return greatest < mean ? greatest : mean;                                                      \
  }                                                                                                \
                                                                                                   \
  /* Zero for a finite value. A loop can `or` these more cheaply than it can compare. */           \
  static inline word real##_unless_finite(real value) { return real##_bits(value - value); }

MEAN_ARITHMETIC(float, uint32_t, FLT_MANT_DIG, fabsf)
MEAN_ARITHMETIC(double, uint64_t, DBL_MANT_DIG, fabs)

#endif
