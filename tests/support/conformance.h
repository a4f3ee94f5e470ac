/* Every collective against a plain reference, on any communicator. */
#ifndef RONDO_TESTS_CONFORMANCE_H
#define RONDO_TESTS_CONFORMANCE_H

#include "support/trial.h"

static void check_awkward_counts(rondo_comm *comm, struct random *chance, size_t largest) {
  size_t ranks = rondo_size(comm);
  for (int kind = 0; kind < TRIAL_KINDS; kind++) {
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
  struct trial trials[TRIAL_KINDS];
  for (int kind = 0; kind < TRIAL_KINDS; kind++) {
    trial_draw(&trials[kind], comm, chance, kind, random_below(chance, 700));
    make_buffers(&trials[kind]);
    EXPECT_OK(trial_call(&trials[kind], &trials[kind].request));
    if (kind == RONDO_REDUCE_SCATTER)
      EXPECT_OK(rondo_barrier(comm));
  }
  for (int kind = TRIAL_KINDS - 1; kind >= 0; kind--) {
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
