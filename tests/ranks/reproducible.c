/* Usage: rank-reproducible SEED LARGEST_COUNT [groups|recovery]
 *
 * Float reductions whose results do depend on the order, bit for bit against a plain loop. */
#include "support/floats.h"
#include "support/trial.h"

#include <signal.h>

/* Sums of these round, cancel and overflow an f16. Zeros and NaNs come with either sign. */
static double draw_value(const struct trial *t, int rank, size_t index) {
  struct random chance = {fingerprint(t->seed + rank, index)};
  double sign = random_below(&chance, 2) ? 1 : -1;
  switch (fingerprint(t->seed, index) % 8) {
  case 0: return sign * 40000;
  case 1: return sign * 0.0;
  case 2: return copysign(random_below(&chance, 2) ? NAN : INFINITY, sign);
  default: return sign * ldexp(random_unit(&chance), (int)random_below(&chance, 8) - 3);
  }
}

static double input(const struct trial *t, int rank, size_t index) {
  return float_value(t->type, float_bits_of(t->type, draw_value(t, rank, index)));
}

static double combine(rondo_op op, double total, double next) {
  if (isnan(total))
    return total;
  switch (op) {
  case RONDO_PRODUCT: return total * next;
  case RONDO_MIN: return total < next ? total : next;
  case RONDO_MAX: return total > next ? total : next;
  default: return total + next;
  }
}

/* A double has over twice an f32's digits, so rounding to an f32 after it is an f32's arithmetic.
 */
static double plain_loop(const struct trial *t, size_t index) {
  double total = input(t, 0, index);
  for (int rank = 1; rank < t->ranks; rank++) {
    total = combine(t->op, total, input(t, rank, index));
    if (t->type != RONDO_F64)
      total = (float)total;
  }
  return t->op == RONDO_AVERAGE ? total / t->ranks : total;
}

static void check_trial(struct trial *t) {
  make_buffers(t);
  for (size_t i = 0; i < t->sent; i++)
    memcpy(t->send + i * t->size, &(uint64_t){float_bits_of(t->type, input(t, t->rank, i))},
           t->size);
  rondo_request *request;
  EXPECT_OK(trial_call(t, &request));
  EXPECT_OK(rondo_wait(&request));
  size_t first = t->collective == RONDO_REDUCE_SCATTER ? block_start(t, t->rank) : 0;
  for (size_t i = 0; i < t->received; i++) {
    uint64_t expected = float_bits_of(t->type, plain_loop(t, first + i));
    EXPECT(!memcmp(t->recv + i * t->size, &expected, t->size),
           "rank %d of %d: element %zu differs from a plain loop after call %d of %zu %s, %s",
           t->rank, t->ranks, i, t->kind, t->count, rondo_type_name(t->type), rondo_op_name(t->op));
  }
  free(t->memory);
}

static void check_floats(rondo_comm *comm, struct random *chance, size_t largest) {
  static const int kinds[] = {RONDO_ALLREDUCE, RONDO_REDUCE, RONDO_REDUCE_SCATTER,
                              TRIAL_REDUCE_SCATTERV};
  static const rondo_op ops[] = {RONDO_SUM, RONDO_AVERAGE, RONDO_PRODUCT, RONDO_MIN, RONDO_MAX};
  /* Every kind, type and operation comes together once, and each kind once at its largest. */
  for (int i = 0; i < 4 * 4 * 5; i++) {
    int kind = kinds[i % 4];
    size_t most =
        collective_of(kind) == RONDO_REDUCE_SCATTER ? largest / rondo_size(comm) : largest;
    size_t count = i % 21 == 0 ? most : random_below(chance, 2 << random_below(chance, 11));
    struct trial t;
    trial_draw(&t, comm, chance, kind, count);
    t.type = (rondo_type)(RONDO_F16 + i / 4 % 4);
    t.op = ops[i / 16];
    check_trial(&t);
  }
}

/* Neither associative nor commutative. The context is the words in a record. */
static void chain(const void *left, const void *right, void *result, size_t count, void *context) {
  for (size_t i = 0; i < count * *(size_t *)context; i++)
    ((uint64_t *)result)[i] =
        fingerprint(((const uint64_t *)left)[i], ((const uint64_t *)right)[i]);
}

static void check_users_op(rondo_comm *comm, size_t records, size_t words) {
  rondo_op op;
  size_t count = records * words;
  uint64_t *values = calloc(count, sizeof *values);
  EXPECT(values, "out of memory");
  for (size_t i = 0; i < count; i++)
    values[i] = fingerprint(rondo_rank(comm), i);
  EXPECT_OK(rondo_op_create(comm, chain, &words, words * sizeof *values, &op));
  EXPECT_OK(rondo_allreduce(comm, values, values, count, RONDO_U64, op));
  for (size_t i = 0; i < count; i++) {
    uint64_t total = fingerprint(0, i);
    for (int rank = 1; rank < rondo_size(comm); rank++)
      total = fingerprint(total, fingerprint(rank, i));
    EXPECT(values[i] == total, "word %zu of records of %zu differs from a plain loop", i, words);
  }
  EXPECT_OK(rondo_op_free(comm, op));
  free(values);
}

static void check(rondo_comm *comm, uint64_t seed, size_t largest) {
  check_floats(comm, &(struct random){seed}, largest);
  check_users_op(comm, largest / 4, 3);
  check_users_op(comm, 5, 1001);
}

/* The ranks of one parity, in reverse: an order that is neither the job's nor the cables'. */
static void check_groups(rondo_comm *comm, uint64_t seed, size_t largest) {
  rondo_comm *group;
  EXPECT_OK(rondo_split(comm, rondo_rank(comm) % 2, -rondo_rank(comm), &group));
  check(group, seed, largest);
  EXPECT_OK(rondo_finalize(group));
}

static void lose_rank_1(rondo_comm *comm) {
  if (rondo_rank(comm) == 1)
    raise(SIGKILL);
  EXPECT_ERROR(rondo_barrier(comm), RONDO_PEER_FAILED, "");
  EXPECT_OK(rondo_recover(comm, NULL));
}

int main(int argc, char **argv) {
  EXPECT(argc >= 3, "usage: %s SEED LARGEST_COUNT [groups|recovery]", argv[0]);
  uint64_t seed = strtoull(argv[1], NULL, 10);
  size_t largest = strtoull(argv[2], NULL, 10);
  const char *twist = argc > 3 ? argv[3] : "";
  rondo_comm *comm;
  EXPECT_OK(rondo_init(NULL, &comm));
  if (!strcmp(twist, "recovery"))
    lose_rank_1(comm);
  if (!strcmp(twist, "groups"))
    check_groups(comm, seed, largest);
  check(comm, seed, largest);
  if (rondo_rank(comm) == 0)
    printf("%d ranks equal a plain loop\n", rondo_size(comm));
  EXPECT_OK(rondo_finalize(comm));
  return 0;
}
