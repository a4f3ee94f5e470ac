/* Seeded averages on real ranks, checked against the true mean.
 *
 * An element's inputs are one of several kinds. Where the kind has one right result, the bits must
 * be that; elsewhere the error may be that of a rounding for each rank. The reference is an
 * __int128 or a long double, in which no sum here overflows or underflows. */
#ifndef RONDO_TESTS_AVERAGES_H
#define RONDO_TESTS_AVERAGES_H

#include "support/floats.h"
#include "support/trial.h"

enum inputs { EQUAL, EXTREME, WHOLE, NOT_FINITE, NEAR_THE_TOP, NEAR_ZERO, ANY_BITS, INPUT_KINDS };

/* Rare kinds come in stretches, so that a kernel also meets long runs without them. */
static inline enum inputs inputs_at(const struct trial *t, size_t index) {
  bool is_tame = fingerprint(t->seed, index / 700) % 2;
  enum inputs kind = (enum inputs)(fingerprint(~t->seed, index) % INPUT_KINDS);
  return is_tame && kind != NEAR_ZERO ? WHOLE : kind;
}

static inline uint64_t float_input(const struct trial *t, int rank, size_t index) {
  uint64_t shared = fingerprint(t->seed + 1, index), own = fingerprint(shared, rank);
  uint64_t sign = sign_bit(t->type), infinity = infinity_bits(t->type);
  /* The sums of these stay as short as those that are promised to be exact. */
  static const uint64_t longest_sum[] = {1 << 9, 1 << 6, 1 << 20, (uint64_t)1 << 49};
  uint64_t most = longest_sum[t->type - RONDO_F16] / t->ranks;
  switch (inputs_at(t, index)) {
  case EQUAL: return (shared & sign) | shared % infinity;
  case EXTREME: return (shared & sign) | (shared % 3 == 0 ? infinity - 1 : shared % 3 - 1);
  case WHOLE: return float_bits_of(t->type, (double)(own % (2 * most + 1)) - (double)most);
  case NOT_FINITE: /* among the greatest finite values, whose sum may be the other infinity */
    return (own & sign) | (infinity - 1 + (own >> 32 & 15 ? 0 : 1 + (shared % 4 == 0)) +
                           ((size_t)rank == index % t->ranks));
  case NEAR_THE_TOP: return (shared % 2 ? own & sign : 0) | (infinity - 1 - own % 3);
  case NEAR_ZERO: return (own & sign) | own % 40;
  default: return (own & sign) | own % infinity;
  }
}

static inline uint64_t average_input(const struct trial *t, int rank, size_t index) {
  if (is_float(t->type))
    return float_input(t, rank, index);
  uint64_t shared = fingerprint(t->seed + 1, index), own = fingerprint(shared, rank);
  switch (shared % 4) {
  case 0: return shared >> 2;
  case 1: return sign_bit(t->type) - (shared >> 2) % 2;
  case 2: return -(own % 3);
  default: return own;
  }
}

static inline bool is_mean_of_integers(const struct trial *t, size_t index, uint64_t bits) {
  int unused = 64 - 8 * (int)t->size;
  bool is_signed = t->type % 2;
  __int128 sum = 0;
  for (int rank = 0; rank < t->ranks; rank++) {
    uint64_t input = average_input(t, rank, index) << unused;
    sum += is_signed ? (__int128)((int64_t)input >> unused) : (__int128)(input >> unused);
  }
  return (uint64_t)(sum / t->ranks) << unused == bits << unused;
}

static inline bool is_mean_of_floats(const struct trial *t, size_t index, uint64_t bits) {
  enum inputs kind = inputs_at(t, index);
  if (kind == EQUAL || kind == EXTREME)
    return bits == float_input(t, 0, index);
  long double sum = 0, size = 0, least = INFINITY, greatest = -INFINITY;
  for (int rank = 0; rank < t->ranks; rank++) {
    long double input = float_value(t->type, float_input(t, rank, index));
    sum += input;
    size += fabsl(input);
    least = fminl(least, input);
    greatest = fmaxl(greatest, input);
  }
  long double mean = sum / t->ranks, result = float_value(t->type, bits);
  if (!isfinite(mean))
    return isnan(mean) ? isnan(result) : result == mean;
  if (kind == WHOLE)
    return result == float_value(t->type, float_bits_of(t->type, (double)sum / t->ranks));
  long double error = 2 * size * float_epsilon(t->type) + t->ranks * float_value(t->type, 1) / 2.L;
  return result >= least && result <= greatest && fabsl(result - mean) <= error;
}

static inline void expect_same_everywhere(const struct trial *t, uint64_t digest) {
  uint64_t greatest[] = {digest, ~digest};
  EXPECT_OK(rondo_allreduce(t->comm, greatest, greatest, 2, RONDO_U64, RONDO_MAX));
  EXPECT(greatest[0] == ~greatest[1], "the ranks' averages of %zu %s differ", t->count,
         rondo_type_name(t->type));
}

static inline void check_average(struct trial *t) {
  make_buffers(t);
  for (size_t i = 0; i < t->sent; i++)
    memcpy(t->send + i * t->size, &(uint64_t){average_input(t, t->rank, i)}, t->size);
  EXPECT_OK(trial_call(t, NULL));
  size_t first = t->collective == RONDO_REDUCE_SCATTER ? block_start(t, t->rank) : 0;
  uint64_t digest = 0;
  for (size_t i = 0; i < t->received; i++) {
    uint64_t bits = 0;
    memcpy(&bits, t->recv + i * t->size, t->size);
    digest = fingerprint(digest, bits);
    EXPECT((is_float(t->type) ? is_mean_of_floats : is_mean_of_integers)(t, first + i, bits),
           "rank %d of %d: element %zu, %#llx, is not the mean after call %d of %zu %s, kind %d",
           t->rank, t->ranks, i, (unsigned long long)bits, t->kind, t->count,
           rondo_type_name(t->type), inputs_at(t, first + i));
  }
  if (t->collective == RONDO_ALLREDUCE)
    expect_same_everywhere(t, digest);
  free(t->memory);
}

/* Every call that reduces meets every type, once with a short buffer and once with a long one. */
static inline void check_averages(rondo_comm *comm, uint64_t seed, size_t largest) {
  static const int kinds[] = {RONDO_ALLREDUCE, RONDO_REDUCE, RONDO_REDUCE_SCATTER,
                              TRIAL_REDUCE_SCATTERV};
  struct random chance = {seed};
  for (int i = 0; i < 4 * 2 * (RONDO_F64 + 1); i++) {
    int kind = kinds[i % 4];
    size_t blocks = collective_of(kind) == RONDO_REDUCE_SCATTER ? rondo_size(comm) : 1;
    size_t most = i / 4 % 2 ? largest / blocks + 1 : 20;
    struct trial t;
    trial_draw(&t, comm, &chance, kind, most - random_below(&chance, most));
    t.type = (rondo_type)(RONDO_F64 - i / 8);
    t.op = RONDO_AVERAGE;
    check_average(&t);
  }
}

#endif
