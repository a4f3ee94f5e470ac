/* The averages of one float type, for one instruction set, by the rules in mean.h.
 * average_kernels.h includes this once for each type, having defined:
 *
 *   TYPED(x)        x with the suffixes of the type and the set
 *   FORMAT          the type's struct mean_format
 *   STORED          an element in a buffer
 *   REAL, WORD      the type that it is computed in, and an integer of that size
 *   ARITHMETIC(x)   mean.h's function x for a REAL
 *   WIDEN, NARROW   conversions of arrays, from STORED to REAL and back
 *   NARROW_FINITE   a NARROW that need not look for NaNs */

typedef REAL TYPED(real) __attribute__((aligned(1), may_alias));

/* A batch of a term as REALs. Only the 16-bit types need converting. */
TARGET static inline const TYPED(real) * TYPED(read)(const void *term, REAL *spare, size_t count) {
  if (sizeof(STORED) > 2)
    return term;
  WIDEN(term, spare, count);
  return spare;
}

/* ---- Any number of terms ---- */

struct TYPED(batch) {
  size_t offset, count; /* in bytes, and in elements */
  _Alignas(64) REAL total[MEAN_BATCH], least[MEAN_BATCH], greatest[MEAN_BATCH], spare[MEAN_BATCH];
};

TARGET static void TYPED(add_term)(struct TYPED(batch) * b, const void *term, int weight) {
  const TYPED(real) *means = TYPED(read)(term, b->spare, b->count);
  size_t count = b->count;
  REAL factor = (REAL)weight;
#pragma omp simd
  for (size_t i = 0; i < count; i++) {
    REAL mean = means[i], least = b->least[i], greatest = b->greatest[i];
    b->least[i] = MIN(least, mean);
    b->greatest[i] = MAX(greatest, mean);
  }
  if (weight_rounds(weight)) {
#pragma omp simd
    for (size_t i = 0; i < count; i++)
      b->total[i] += ARITHMETIC(sum_behind)(&FORMAT, means[i], factor);
    return;
  }
#pragma omp simd
  for (size_t i = 0; i < count; i++)
    b->total[i] += means[i] * factor;
}

/* Rule 1. Of two NaNs, that of the earlier term wins. */
TARGET static void TYPED(mend_totals)(struct TYPED(batch) * b, struct terms terms,
                                      const int *weights, REAL all) {
  REAL sums[MEAN_BATCH];
  size_t count = b->count;
  for (size_t term = 0; term < terms.count; term++) {
    const TYPED(real) *means = TYPED(read)(term_at(terms, term, b->offset), b->spare, count);
    REAL part = (REAL)weight_of_term(weights, term) / all;
#pragma omp simd
    for (size_t i = 0; i < count; i++) {
      REAL sum = term == 0 ? (REAL)-0.0 : sums[i];
      sums[i] = sum + (sum != sum ? sum : means[i] * part);
    }
  }
  for (size_t i = 0; i < count; i++)
    if (!isfinite(b->total[i]))
      b->total[i] = sums[i];
}

/* A batch goes through all terms before any of its result is written. */
TARGET static void TYPED(mean_of_terms)(struct terms terms, void *result, size_t count,
                                        const int *weights) {
  REAL all = 0;
  for (size_t term = 0; term < terms.count; term++)
    all += (REAL)weight_of_term(weights, term);
  struct TYPED(batch) b;
  for (size_t done = 0; done < count; done += MEAN_BATCH) {
    size_t batch = b.count = MIN(count - done, MEAN_BATCH);
    b.offset = done * sizeof(STORED);
#pragma omp simd
    for (size_t i = 0; i < batch; i++) {
      b.total[i] = (REAL)-0.0; /* which changes no term, as +0 would change -0 */
      b.least[i] = INFINITY;
      b.greatest[i] = -INFINITY;
    }
    for (size_t term = 0; term < terms.count; term++)
      TYPED(add_term)(&b, term_at(terms, term, b.offset), weight_of_term(weights, term));
    WORD not_finite = 0;
#pragma omp simd reduction(| : not_finite)
    for (size_t i = 0; i < batch; i++) {
      b.total[i] /= all;
      not_finite |= ARITHMETIC(unless_finite)(b.total[i]);
    }
    if (not_finite)
      TYPED(mend_totals)(&b, terms, weights, all);
#pragma omp simd
    for (size_t i = 0; i < batch; i++)
      b.total[i] = ARITHMETIC(between)(b.total[i], b.least[i], b.greatest[i]);
    NARROW(b.total, (void *)((char *)result + b.offset), batch);
  }
}

/* ---- Two terms: the same bits, in one pass ---- */

/* Each caller names one `pairing`, so that its loop has no branch. Fails unless all is finite. */
TARGET static inline __attribute__((always_inline)) bool
TYPED(pair_up)(enum pairing pairing, const TYPED(real) * left, const TYPED(real) * right,
               TYPED(real) * means, size_t count, REAL left_weight, REAL right_weight) {
  WORD not_finite = 0;
#pragma omp simd reduction(| : not_finite)
  for (size_t i = 0; i < count; i++) {
    REAL a = left[i], b = right[i];
    REAL sum_a =
        pairing >= LEFT_ROUNDS ? ARITHMETIC(sum_behind)(&FORMAT, a, left_weight) : a * left_weight;
    REAL sum_b =
        pairing == BOTH_ROUND ? ARITHMETIC(sum_behind)(&FORMAT, b, right_weight) : b * right_weight;
    REAL mean = pairing == HALVES ? (a + b) / 2 : (sum_a + sum_b) / (left_weight + right_weight);
    not_finite |= ARITHMETIC(unless_finite)(mean);
    means[i] = pairing == HALVES ? mean : ARITHMETIC(between)(mean, MIN(a, b), MAX(a, b));
  }
  return !not_finite;
}

/* If only one weight rounds, it is the left one. */
TARGET static bool TYPED(try_two)(const void *left, const void *right, void *result, size_t count,
                                  int left_weight, int right_weight) {
  _Alignas(64) REAL spare[2][MEAN_BATCH];
  const TYPED(real) *a = TYPED(read)(left, spare[0], count);
  const TYPED(real) *b = TYPED(read)(right, spare[1], count);
  /* A failure must leave the operands whole. Other results are written in the same pass, so that
   * their cache misses overlap with those of the operands. */
  bool writes_at_once = sizeof(STORED) > 2 && result != left && result != right;
  TYPED(real) *means = writes_at_once ? result : spare[0];
  REAL of_a = (REAL)left_weight, of_b = (REAL)right_weight;
  bool is_finite;
  if (weight_rounds(right_weight))
    is_finite = TYPED(pair_up)(BOTH_ROUND, a, b, means, count, of_a, of_b);
  else if (weight_rounds(left_weight))
    is_finite = TYPED(pair_up)(LEFT_ROUNDS, a, b, means, count, of_a, of_b);
  else if (left_weight != right_weight)
    is_finite = TYPED(pair_up)(NEITHER_ROUNDS, a, b, means, count, of_a, of_b);
  else
    is_finite = TYPED(pair_up)(HALVES, a, b, means, count, of_a, of_b);
  if (is_finite && !writes_at_once)
    NARROW_FINITE(spare[0], result, count);
  return is_finite;
}

TARGET static void TYPED(mean_of_two)(const void *left, const void *right, void *result,
                                      size_t count, const int weights[2]) {
  char *const operands[] = {(char *)left, (char *)right};
  int first = weight_rounds(weights[1]), second = !first;
  for (size_t done = 0; done < count; done += MEAN_BATCH) {
    size_t batch = MIN(count - done, MEAN_BATCH), at = done * sizeof(STORED);
    size_t ahead = MIN(at + PREFETCH_BYTES + batch * sizeof(STORED), count * sizeof(STORED));
    for (size_t line = at + PREFETCH_BYTES; line < ahead; line += CACHE_LINE) {
      __builtin_prefetch(operands[0] + line);
      __builtin_prefetch(operands[1] + line);
    }
    const place places[] = {place_in(0, at), place_in(1, at)};
    if (!TYPED(try_two)(operands[first] + at, operands[second] + at, (char *)result + at, batch,
                        weights[first], weights[second]))
      TYPED(mean_of_terms)
    ((struct terms){operands, places, 2}, (char *)result + at, batch, weights);
  }
}

#undef TYPED
#undef FORMAT
#undef STORED
#undef WIDEN
#undef NARROW
#undef NARROW_FINITE
