/* Every collective against a plain reference, on any communicator.
 *
 * All ranks draw the same seeded cases, and each can work out every rank's input for itself. */
#ifndef RONDO_TESTS_CONFORMANCE_H
#define RONDO_TESTS_CONFORMANCE_H

#include "../../src/base/random.h"
#include "support/rank.h"

#include <math.h>
#include <stdbool.h>
#include <stdlib.h>

enum { TRIAL_ALLGATHERV = RONDO_BARRIER + 1, TRIAL_MOST_RANKS = 64, FENCE = 24, FENCE_BYTE = 0xa5 };

struct trial {
  rondo_comm *comm;
  int kind; /* a collective, or TRIAL_ALLGATHERV */
  int rank, ranks, root;
  rondo_type type;
  rondo_op op;
  size_t count, counts[TRIAL_MOST_RANKS];
  bool in_place;
  uint64_t seed;

  size_t size, sent, received; /* an element's bytes; and elements */
  char *memory, *send, *recv;
  rondo_request *request;
};

static bool is_float(rondo_type type) { return type >= RONDO_F16; }

static bool trial_reduces(const struct trial *t) {
  return t->kind == RONDO_ALLREDUCE || t->kind == RONDO_REDUCE_SCATTER || t->kind == RONDO_REDUCE;
}

/* Integers get any bits. Floats get small whole numbers, whose results are exact in any order. */
static int64_t trial_input(const struct trial *t, int rank, size_t index) {
  uint64_t bits = fingerprint(t->seed + rank, index);
  if (is_float(t->type))
    return t->op == RONDO_PRODUCT ? (bits % 2 ? -1 : 1) * (rank < 8 && bits % 3 == 0 ? 2 : 1)
                                  : (int64_t)(bits % 7) - 3;
  if (t->op >= RONDO_LAND && t->op <= RONDO_LXOR && bits % t->ranks == 0 && bits >> 63)
    return 0;
  int unused = 64 - 8 * (int)t->size;
  bool is_signed = t->type % 2;
  return is_signed ? (int64_t)(bits << unused) >> unused : (int64_t)(bits << unused >> unused);
}

static int64_t apply_op(const struct trial *t, int64_t a, int64_t b) {
  bool less = t->type == RONDO_U64 ? (uint64_t)a < (uint64_t)b : a < b;
  switch (t->op) {
  case RONDO_SUM: return (int64_t)((uint64_t)a + (uint64_t)b);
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

static uint64_t trial_bits(const struct trial *t, int64_t value) {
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

static size_t block_start(const struct trial *t, int rank) {
  size_t start = 0;
  for (int r = 0; r < rank; r++)
    start += t->counts[r];
  return start;
}

static int64_t trial_expected(const struct trial *t, size_t i) {
  if (trial_reduces(t)) {
    size_t index = i + (t->kind == RONDO_REDUCE_SCATTER ? t->rank * t->count : 0);
    int64_t value = trial_input(t, 0, index);
    for (int rank = 1; rank < t->ranks; rank++)
      value = apply_op(t, value, trial_input(t, rank, index));
    return value;
  }
  if (t->kind == RONDO_BROADCAST || t->kind == RONDO_SCATTER)
    return trial_input(t, t->root, i + (t->kind == RONDO_SCATTER ? t->rank * t->count : 0));
  int source = 0;
  for (; i >= t->counts[source]; source++)
    i -= t->counts[source];
  return trial_input(t, source, i + (t->kind == RONDO_ALLTOALL ? t->rank * t->count : 0));
}

static void size_buffers(struct trial *t) {
  size_t own = t->counts[t->rank], all = block_start(t, t->ranks);
  bool is_root = t->rank == t->root;
  t->size = rondo_type_size(t->type);
  t->sent = t->received = own;
  if (t->kind == RONDO_REDUCE_SCATTER || t->kind == RONDO_ALLTOALL || t->kind == RONDO_SCATTER)
    t->sent = all;
  if (t->kind == RONDO_ALLGATHER || t->kind == TRIAL_ALLGATHERV || t->kind == RONDO_ALLTOALL ||
      t->kind == RONDO_GATHER)
    t->received = all;
  if (!is_root && (t->kind == RONDO_SCATTER || t->kind == RONDO_BROADCAST))
    t->sent = 0;
  if (!is_root && (t->kind == RONDO_GATHER || t->kind == RONDO_REDUCE))
    t->received = 0;
}

/* One allocation: fence, send buffer, fence, receive buffer, fence; at an odd address. */
static void make_buffers(struct trial *t) {
  size_buffers(t);
  size_t bytes = (t->sent + t->received) * t->size + 3 * FENCE + 1;
  t->memory = malloc(bytes);
  EXPECT(t->memory, "out of memory");
  memset(t->memory, FENCE_BYTE, bytes);
  t->send = t->memory + FENCE + 1;
  t->recv = t->send + t->sent * t->size + FENCE;
  t->in_place = (t->in_place || t->kind == RONDO_BROADCAST) && t->kind != RONDO_ALLTOALL &&
                t->sent && t->received;
  if (t->in_place && t->sent > t->received)
    t->recv = t->send + block_start(t, t->rank) * t->size;
  else if (t->in_place)
    t->send = t->recv + (t->sent < t->received ? block_start(t, t->rank) * t->size : 0);
  for (size_t i = 0; i < t->sent; i++)
    memcpy(t->send + i * t->size, &(uint64_t){trial_bits(t, trial_input(t, t->rank, i))}, t->size);
}

/* Blocks, or with a request does not. Buffers that the rank does not use are NULL. */
static rondo_status trial_call(struct trial *t, rondo_request **request) {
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
  default: return request ? rondo_ibarrier(t->comm, request) : rondo_barrier(t->comm);
  }
#undef CALL
}

static bool holds(const struct trial *t, const char *buffer, size_t i, int64_t value) {
  return !memcmp(buffer + i * t->size, &(uint64_t){trial_bits(t, value)}, t->size);
}

static void trial_check(struct trial *t) {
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

static void trial_draw(struct trial *t, rondo_comm *comm, struct random *chance, int kind,
                       size_t count) {
  *t = (struct trial){.comm = comm,
                      .kind = kind,
                      .rank = rondo_rank(comm),
                      .ranks = rondo_size(comm),
                      .count = kind == RONDO_BARRIER ? 0 : count};
  t->root = (int)random_below(chance, t->ranks);
  t->type = (rondo_type)random_below(chance, RONDO_F64 + 1);
  t->op = (rondo_op)random_below(chance, (is_float(t->type) ? RONDO_MAX : RONDO_BXOR) + 1);
  t->seed = random_next(chance);
  t->in_place = fingerprint(t->seed, t->rank) % 3 == 0; /* ranks may differ in this */
  for (int rank = 0; rank < t->ranks; rank++)
    t->counts[rank] = kind != TRIAL_ALLGATHERV  ? t->count
                      : random_below(chance, 3) ? random_below(chance, 2 * count + 1)
                                                : 0;
}

static void trial_run(struct trial *t) {
  make_buffers(t);
  EXPECT_OK(trial_call(t, NULL));
  trial_check(t);
}

static void check_awkward_counts(rondo_comm *comm, struct random *chance, size_t largest) {
  size_t ranks = rondo_size(comm);
  for (int kind = 0; kind <= TRIAL_ALLGATHERV; kind++) {
    bool by_block = kind != RONDO_ALLREDUCE && kind != RONDO_REDUCE && kind != RONDO_BROADCAST;
    const size_t counts[] = {0,         1,    ranks - 1,
                             ranks + 1, 1021, largest / (by_block ? ranks : 1) | 1};
    for (size_t i = 0; i < sizeof counts / sizeof *counts; i++) {
      struct trial t;
      trial_draw(&t, comm, chance, kind, counts[i]);
      trial_run(&t);
    }
  }
}

static void check_every_root(rondo_comm *comm, struct random *chance) {
  static const int kinds[] = {RONDO_BROADCAST, RONDO_REDUCE, RONDO_GATHER, RONDO_SCATTER};
  for (int i = 0; i < 4 * rondo_size(comm); i++) {
    struct trial t;
    trial_draw(&t, comm, chance, kinds[i % 4], 2);
    t.root = i / 4;
    trial_run(&t);
  }
}

/* Several at once, with a blocking call among them, ended last to first. */
static void check_requests(rondo_comm *comm, struct random *chance) {
  struct trial trials[TRIAL_ALLGATHERV + 1];
  for (int kind = 0; kind <= TRIAL_ALLGATHERV; kind++) {
    trial_draw(&trials[kind], comm, chance, kind, random_below(chance, 700));
    make_buffers(&trials[kind]);
    EXPECT_OK(trial_call(&trials[kind], &trials[kind].request));
    if (kind == RONDO_REDUCE_SCATTER)
      EXPECT_OK(rondo_barrier(comm));
  }
  for (int kind = TRIAL_ALLGATHERV; kind >= 0; kind--) {
    if (rondo_rank(comm) % 2)
      EXPECT_OK(rondo_wait(&trials[kind].request));
    for (int done = 0; !done; usleep(done ? 0 : 50))
      EXPECT_OK(rondo_test(&trials[kind].request, &done));
    trial_check(&trials[kind]);
  }
}

/* Sums of floats that do round: the same bits on every rank, and again on a second call. */
static void check_same_bits(rondo_comm *comm, size_t count) {
  float *in = calloc(3 * count, sizeof *in);
  EXPECT(in, "out of memory");
  void *first = in + count, *second = in + 2 * count;
  for (size_t i = 0; i < count; i++)
    in[i] = (float)(random_unit(&(struct random){fingerprint(rondo_rank(comm), i)}) - 0.3);
  EXPECT_OK(rondo_allreduce(comm, in, first, count, RONDO_F32, RONDO_SUM));
  EXPECT_OK(rondo_allreduce(comm, in, second, count, RONDO_F32, RONDO_SUM));
  EXPECT_OK(rondo_broadcast(comm, second, count, RONDO_F32, 0));
  EXPECT(!memcmp(first, second, count * sizeof *in), "rank %d has other bits", rondo_rank(comm));
  free(in);
}

struct bid {
  int32_t amount, rank, bidders;
};

static void keep_best_bid(const void *left, const void *right, void *result, size_t count,
                          void *context) {
  const struct bid *a = left, *b = right;
  for (size_t i = 0; i < count; i++) {
    struct bid best = a[i].amount > b[i].amount ? a[i] : b[i];
    best.bidders = a[i].bidders + b[i].bidders + *(int *)context;
    ((struct bid *)result)[i] = best;
  }
}

static void check_user_op(rondo_comm *comm, size_t count) {
  int fee = 10, rank = rondo_rank(comm), ranks = rondo_size(comm);
  rondo_op op;
  EXPECT_OK(rondo_op_create(comm, keep_best_bid, &fee, sizeof(struct bid), &op));
  struct bid *bids = calloc(count, sizeof *bids);
  EXPECT(bids, "out of memory");
  for (size_t i = 0; i < count; i++)
    bids[i] = (struct bid){(int32_t)((rank + i) % ranks), rank, 1};
  EXPECT_ERROR(rondo_allreduce(comm, bids, bids, 2, RONDO_I32, op), RONDO_INVALID, "records");
  EXPECT_OK(rondo_allreduce(comm, bids, bids, 3 * count, RONDO_I32, op));
  for (size_t i = 0; i < count; i++)
    EXPECT(bids[i].amount == ranks - 1 && (bids[i].rank + i + 1) % ranks == 0 &&
               bids[i].bidders == ranks + fee * (ranks - 1),
           "record %zu is wrong", i);
  EXPECT_OK(rondo_op_free(comm, op));
  EXPECT_ERROR(rondo_allreduce(comm, bids, bids, 3, RONDO_I32, op), RONDO_INVALID,
               "not a rondo_op");
  free(bids);
}

/* `largest` is the number of elements in the largest buffers. */
static inline void check_conformance(rondo_comm *comm, uint64_t seed, size_t largest) {
  EXPECT(rondo_size(comm) <= TRIAL_MOST_RANKS, "too many ranks");
  struct random chance = {seed};
  check_awkward_counts(comm, &chance, largest);
  check_every_root(comm, &chance);
  check_requests(comm, &chance);
  check_same_bits(comm, 7);
  check_same_bits(comm, largest);
  check_user_op(comm, largest / 3 + 1);
}

#endif
