/* One seeded collective, and the plain reference that it is checked against.
 *
 * All ranks draw the same case, and each can work out every rank's input for itself. */
#ifndef RONDO_TESTS_TRIAL_H
#define RONDO_TESTS_TRIAL_H

#include "../../src/base/random.h"
#include "support/rank.h"

#include <math.h>
#include <stdbool.h>
#include <stdlib.h>

/* The kinds of call are the collectives, and then their uneven forms. */
enum {
  TRIAL_ALLGATHERV = RONDO_BARRIER + 1,
  TRIAL_REDUCE_SCATTERV,
  TRIAL_GATHERV,
  TRIAL_SCATTERV,
  TRIAL_ALLTOALLV,
  TRIAL_KINDS
};

enum { TRIAL_MOST_RANKS = 64, FENCE = 24, FENCE_BYTE = 0xa5 };

struct trial {
  rondo_comm *comm;
  int kind;
  rondo_collective collective;
  int rank, ranks, root;
  rondo_type type;
  rondo_op op;
  bool in_place;
  size_t count, counts[TRIAL_MOST_RANKS]; /* in an all-to-all, those that this rank receives */
  size_t send_counts[TRIAL_MOST_RANKS];   /* in an all-to-all */
  uint64_t seed;

  size_t size, sent, received; /* an element's bytes; and elements */
  char *memory, *send, *recv;
  rondo_request *request;
};

static inline bool is_float(rondo_type type) { return type >= RONDO_F16; }

static inline bool trial_reduces(const struct trial *t) {
  return t->collective == RONDO_ALLREDUCE || t->collective == RONDO_REDUCE_SCATTER ||
         t->collective == RONDO_REDUCE;
}

/* Integers get any bits. Floats get small whole numbers, whose results are exact in any order. */
static inline int64_t trial_input(const struct trial *t, int rank, size_t index) {
  uint64_t bits = fingerprint(t->seed + rank, index);
  if (t->op == RONDO_AVERAGE) /* only one rank gives more than 0, and the mean is whole */
    return (size_t)rank == index % t->ranks ? t->ranks * (int64_t)(bits % 2) : 0;
  if (is_float(t->type))
    return t->op == RONDO_PRODUCT ? (bits % 2 ? -1 : 1) * (rank < 8 && bits % 3 == 0 ? 2 : 1)
                                  : (int64_t)(bits % 7) - 3;
  if (t->op >= RONDO_LAND && t->op <= RONDO_LXOR && bits % t->ranks == 0 && bits >> 63)
    return 0;
  int unused = 64 - 8 * (int)t->size;
  bool is_signed = t->type % 2;
  return is_signed ? (int64_t)(bits << unused) >> unused : (int64_t)(bits << unused >> unused);
}

static inline int64_t apply_op(const struct trial *t, int64_t a, int64_t b) {
  bool less = t->type == RONDO_U64 ? (uint64_t)a < (uint64_t)b : a < b;
  switch (t->op) {
  case RONDO_SUM:
  case RONDO_AVERAGE: return (int64_t)((uint64_t)a + (uint64_t)b);
  case RONDO_PRODUCT: return (int64_t)((uint64_t)a * (uint64_t)b);
  case RONDO_MIN: return less ? a : b;
  case RONDO_MAX: return less ? b : a;
  case RONDO_LAND: return a && b;
  case RONDO_LOR: return a || b;
  case RONDO_LXOR: return !a != !b;
  case RONDO_BAND: return a & b;
  case RONDO_BOR: return a | b;
  default: return a ^ b;
  }
}

static inline uint64_t trial_bits(const struct trial *t, int64_t value) {
  if (!is_float(t->type) || value == 0)
    return (uint64_t)value;
  static const int exponent_bits[] = {5, 8, 8, 11};
  int exponent_width = exponent_bits[t->type - RONDO_F16], exponent;
  int digits = 8 * (int)t->size - 1 - exponent_width;
  double fraction = 2 * frexp(fabs((double)value), &exponent) - 1;
  uint64_t head =
      (uint64_t)(value < 0) << exponent_width | (exponent - 2 + (1 << (exponent_width - 1)));
  return head << digits | (uint64_t)ldexp(fraction, digits);
}

static inline size_t block_start(const struct trial *t, int rank) {
  size_t start = 0;
  for (int r = 0; r < rank; r++)
    start += t->counts[r];
  return start;
}

/* What one rank sends another in an all-to-all. */
static inline size_t pair_count(const struct trial *t, int from, int to) {
  if (t->kind != TRIAL_ALLTOALLV)
    return t->count;
  uint64_t bits = fingerprint(t->seed, from * TRIAL_MOST_RANKS + to);
  return bits % 3 ? (bits >> 8) % (2 * t->count + 1) : 0;
}

static inline size_t pair_start(const struct trial *t, int from, int to) {
  size_t start = 0;
  for (int before = 0; before < to; before++)
    start += pair_count(t, from, before);
  return start;
}

static inline int64_t trial_combination(const struct trial *t, size_t index) {
  int64_t value = trial_input(t, 0, index);
  for (int rank = 1; rank < t->ranks; rank++)
    value = apply_op(t, value, trial_input(t, rank, index));
  if (t->op == RONDO_LAND || t->op == RONDO_LOR || t->op == RONDO_LXOR)
    return value != 0;
  return t->op == RONDO_AVERAGE ? value / t->ranks : value;
}

static inline int64_t trial_expected(const struct trial *t, size_t i) {
  if (t->collective == RONDO_REDUCE_SCATTER || t->collective == RONDO_SCATTER)
    i += block_start(t, t->rank);
  if (trial_reduces(t))
    return trial_combination(t, i);
  if (t->collective == RONDO_BROADCAST || t->collective == RONDO_SCATTER)
    return trial_input(t, t->root, i);
  int source = 0;
  for (; i >= t->counts[source]; source++)
    i -= t->counts[source];
  if (t->collective == RONDO_ALLTOALL)
    i += pair_start(t, source, t->rank);
  return trial_input(t, source, i);
}

static inline void size_buffers(struct trial *t) {
  size_t own = t->counts[t->rank], all = block_start(t, t->ranks);
  rondo_collective collective = t->collective;
  bool is_root = t->rank == t->root;
  t->size = rondo_type_size(t->type);
  t->sent = t->received = own;
  if (collective == RONDO_REDUCE_SCATTER || collective == RONDO_SCATTER)
    t->sent = all;
  if (collective == RONDO_ALLTOALL)
    t->sent = pair_start(t, t->rank, t->ranks);
  if (collective == RONDO_ALLGATHER || collective == RONDO_ALLTOALL || collective == RONDO_GATHER)
    t->received = all;
  if (!is_root && (collective == RONDO_SCATTER || collective == RONDO_BROADCAST))
    t->sent = 0;
  if (!is_root && (collective == RONDO_GATHER || collective == RONDO_REDUCE))
    t->received = 0;
}

/* One allocation: fence, send buffer, fence, receive buffer, fence; at an odd address. */
static inline void make_buffers(struct trial *t) {
  size_buffers(t);
  size_t bytes = (t->sent + t->received) * t->size + 3 * FENCE + 1;
  t->memory = malloc(bytes);
  EXPECT(t->memory, "out of memory");
  memset(t->memory, FENCE_BYTE, bytes);
  t->send = t->memory + FENCE + 1;
  t->recv = t->send + t->sent * t->size + FENCE;
  t->in_place = (t->in_place || t->kind == RONDO_BROADCAST) && t->collective != RONDO_ALLTOALL &&
                t->sent && t->received;
  if (t->in_place && t->sent > t->received)
    t->recv = t->send + block_start(t, t->rank) * t->size;
  else if (t->in_place)
    t->send = t->recv + (t->sent < t->received ? block_start(t, t->rank) * t->size : 0);
  for (size_t i = 0; i < t->sent; i++)
    memcpy(t->send + i * t->size, &(uint64_t){trial_bits(t, trial_input(t, t->rank, i))}, t->size);
}

/* Blocks, or with a request does not. Buffers that the rank does not use are NULL. */
static inline rondo_status trial_call(struct trial *t, rondo_request **request) {
  const char *send = t->sent ? t->send : NULL;
  char *recv = t->received ? t->recv : NULL;
#define CALL(name, ...) \
  (request ? rondo_i##name(t->comm, __VA_ARGS__, request) : rondo_##name(t->comm, __VA_ARGS__))
  switch (t->kind) {
  case RONDO_ALLREDUCE: return CALL(allreduce, send, recv, t->count, t->type, t->op);
  case RONDO_REDUCE_SCATTER: return CALL(reduce_scatter, send, recv, t->count, t->type, t->op);
  case RONDO_REDUCE: return CALL(reduce, send, recv, t->count, t->type, t->op, t->root);
  case RONDO_ALLGATHER: return CALL(allgather, send, recv, t->count, t->type);
  case TRIAL_ALLGATHERV: return CALL(allgatherv, send, recv, t->counts, t->type);
  case RONDO_ALLTOALL: return CALL(alltoall, send, recv, t->count, t->type);
  case RONDO_BROADCAST: return CALL(broadcast, recv, t->count, t->type, t->root);
  case RONDO_GATHER: return CALL(gather, send, recv, t->count, t->type, t->root);
  case RONDO_SCATTER: return CALL(scatter, send, recv, t->count, t->type, t->root);
  case TRIAL_REDUCE_SCATTERV: return CALL(reduce_scatterv, send, recv, t->counts, t->type, t->op);
  case TRIAL_GATHERV: return CALL(gatherv, send, recv, t->counts, t->type, t->root);
  case TRIAL_SCATTERV: return CALL(scatterv, send, recv, t->counts, t->type, t->root);
  case TRIAL_ALLTOALLV: return CALL(alltoallv, send, t->send_counts, recv, t->counts, t->type);
  default: return request ? rondo_ibarrier(t->comm, request) : rondo_barrier(t->comm);
  }
#undef CALL
}

static inline bool holds(const struct trial *t, const char *buffer, size_t i, int64_t value) {
  return !memcmp(buffer + i * t->size, &(uint64_t){trial_bits(t, value)}, t->size);
}

static inline void trial_check(struct trial *t) {
  for (size_t i = 0; i < t->received; i++)
    EXPECT(holds(t, t->recv, i, trial_expected(t, i)),
           "rank %d of %d: element %zu is wrong after call %d of %zu %s, %s, root %d, in place %d",
           t->rank, t->ranks, i, t->kind, t->count, rondo_type_name(t->type), rondo_op_name(t->op),
           t->root, t->in_place);
  for (size_t i = 0; i < t->sent && !t->in_place; i++)
    EXPECT(holds(t, t->send, i, trial_input(t, t->rank, i)), "call %d changed its input", t->kind);
  const char *fence = t->memory + 1;
  const size_t after_fence[] = {t->sent * t->size, t->received * t->size, 0};
  for (int f = 0; f < 3; fence += FENCE + after_fence[f++])
    for (int i = 0; i < FENCE; i++)
      EXPECT(fence[i] == (char)FENCE_BYTE, "call %d wrote outside its buffers", t->kind);
  free(t->memory);
}

static inline rondo_collective collective_of(int kind) {
  switch (kind) {
  case TRIAL_ALLGATHERV: return RONDO_ALLGATHER;
  case TRIAL_REDUCE_SCATTERV: return RONDO_REDUCE_SCATTER;
  case TRIAL_GATHERV: return RONDO_GATHER;
  case TRIAL_SCATTERV: return RONDO_SCATTER;
  case TRIAL_ALLTOALLV: return RONDO_ALLTOALL;
  default: return (rondo_collective)kind;
  }
}

static inline void draw_counts(struct trial *t, struct random *chance) {
  for (int rank = 0; rank < t->ranks; rank++) {
    t->send_counts[rank] = pair_count(t, t->rank, rank);
    if (t->collective == RONDO_ALLTOALL)
      t->counts[rank] = pair_count(t, rank, t->rank);
    else if (t->kind < TRIAL_ALLGATHERV)
      t->counts[rank] = t->count;
    else if (random_below(chance, 3))
      t->counts[rank] = random_below(chance, 2 * t->count + 1);
  }
}

static inline void trial_draw(struct trial *t, rondo_comm *comm, struct random *chance, int kind,
                              size_t count) {
  *t = (struct trial){.comm = comm,
                      .kind = kind,
                      .collective = collective_of(kind),
                      .rank = rondo_rank(comm),
                      .ranks = rondo_size(comm),
                      .count = kind == RONDO_BARRIER ? 0 : count};
  t->root = (int)random_below(chance, t->ranks);
  t->type = (rondo_type)random_below(chance, RONDO_F64 + 1);
  t->op = (rondo_op)random_below(chance, (is_float(t->type) ? RONDO_MAX : RONDO_BXOR) + 1);
  if (trial_reduces(t) && random_below(chance, 8) == 0)
    t->op = RONDO_AVERAGE;
  t->seed = random_next(chance);
  t->in_place = fingerprint(t->seed, t->rank) % 3 == 0; /* ranks may differ in this */
  draw_counts(t, chance);
}

static inline void trial_run(struct trial *t) {
  make_buffers(t);
  EXPECT_OK(trial_call(t, NULL));
  trial_check(t);
}

#endif
