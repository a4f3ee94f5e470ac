/* Planning stays cheap: very large calls run in rounds, fresh counts borrow the even call's
 * pattern, and the cache keeps most of a loop that is too long for it. */
#include "support/averages.h"
#include "support/conformance.h"
#include "support/networks.h"

#include "base/util.h"
#include "comm/comm.h"
#include "schedule/planner.h"
#include "study/plans/verify.h"

#include <pthread.h>

static struct random chance = {5};

/* ---- Rounds, on real ranks ---- */

enum { MOST_RANKS = 6 };

struct rank {
  pthread_t thread;
  rondo_options options;
  size_t rounds; /* of its last call */
};

static void *run_rank(void *data) {
  struct rank *r = data;
  rondo_comm *comm;
  EXPECT_OK(rondo_init(&r->options, &comm));
  comm->programs.builder.most_pieces = 1;
  check_conformance(comm, r->options.ranks, 5000);
  check_averages(comm, r->options.ranks, 2000);

  struct routine *routine;
  struct call call = call_on_buffer(RONDO_ALLTOALL, r->options.ranks, 0, 6000, 4);
  EXPECT_OK(program_cache_get(&comm->programs, &call, false, &routine));
  r->rounds = routine->rounds;
  routine_release(routine);
  EXPECT_OK(rondo_finalize(comm));
  return NULL;
}

/* Cables this slow make even small calls long pipelines, which a tiny limit cuts into rounds. */
static size_t conform_in_rounds(const char *topology, int count, rondo_options options) {
  char job[64];
  snprintf(job, sizeof job, "rounds %d %s", getpid(), topology);
  options.size = sizeof options;
  options.ranks = count;
  options.topology = topology;
  options.job = job;
  options.latency = 1e-7;
  options.bandwidth = 1e6;
  struct rank ranks[MOST_RANKS];
  for (int i = 0; i < count; i++) {
    options.rank = i;
    ranks[i].options = options;
    assert_int_equal(pthread_create(&ranks[i].thread, NULL, run_rank, &ranks[i]), 0);
  }
  for (int i = 0; i < count; i++)
    pthread_join(ranks[i].thread, NULL);
  return ranks[0].rounds;
}

TEST(every_collective_is_right_in_rounds) {
  assert_true(conform_in_rounds("line:4", 4, (rondo_options){0}) > 2);
  assert_true(conform_in_rounds("mesh:2x3", 6, (rondo_options){.reproducible = 1}) > 2);
  conform_in_rounds("ring:5", 5, (rondo_options){.algorithm = "trees"});
}

/* ---- Rounds, at the limit ---- */

/* The rounds' outputs add up to the receive buffer, and the last of them ends where it does. */
static void assert_fills_output(struct routine *routine, size_t output_bytes) {
  size_t written = 0, round = 0, end = 0;
  for (const struct routine_stage *stage = &routine->first; stage; stage = stage->next) {
    round += stage->rounds;
    const struct program *last = routine_program(routine, round - 1);
    written += stage->rounds * last->output_bytes;
    for (const struct op *op = last->ops; op < last->ops + last->op_count; op++)
      if (op->kind != OP_SEND && place_buffer(op->target) == BUFFER_RECEIVE)
        end = MAX(end, place_offset(op->target) + op->bytes);
  }
  assert_int_equal(written, output_bytes);
  assert_int_equal(end, output_bytes);
}

static void assert_small_routine(struct routine_builder *builder, const struct call *call) {
  struct routine routine;
  assert_ok(routine_build(builder, call, false, &routine));
  size_t bytes = routine_bytes(&routine) + routine.first.program.scratch_bytes;
  require(routine.rounds > 1 && bytes < 56 << 20, "%s on %s takes %zu bytes",
          rondo_collective_name(call->collective), builder->planner.network->topology->name, bytes);
  assert_fills_output(&routine, call_output_bytes(call, builder->rank));
  routine_free(&routine);
}

static const size_t *random_starts(struct pool *pool, struct call *call, size_t most) {
  size_t *starts = POOL_NEW(pool, size_t, call_blocks(call) + 1);
  for (int64_t block = 0; block < call_blocks(call); block++)
    starts[block + 1] = starts[block] + random_below(&chance, most);
  call->elements = starts[call_blocks(call)];
  return starts;
}

TEST(the_largest_calls_have_small_programs) {
  static const char *const names[] = {"ring:1", "ring:2", "torus:4x4", "mesh:2x3"};
  for (size_t i = 0; i < COUNT_OF(names); i++) {
    struct bench b;
    bench_on(&b, shape(names[i]), false);
    int ranks = b.topology->nodes;
    struct routine_builder builder = {.planner.network = &b.network, .rank = ranks - 1};
    for (rondo_collective c = 0; c < RONDO_BARRIER; c++) {
      SCOPED_POOL(pool);
      size_t block = CALL_MAX_BYTES / 4 / ranks - 1;
      struct call call = call_on_buffer(c, ranks, ranks - 1, block * ranks, 4);
      if (collective_counts_blocks(c) && i % 2)
        call.starts = random_starts(&pool, &call, block);
      assert_small_routine(&builder, &call);
    }
    planner_clear(&builder.planner);
    bench_free(&b);
  }
}

TEST(every_algorithm_can_run_in_rounds) {
  struct bench b;
  bench_on(&b, shape("torus:2x4"), false);
  struct routine_builder builder = {.planner.network = &b.network, .most_pieces = 1000};
  for (const struct algorithm *a = algorithms; a->name; a++)
    for (rondo_collective c = 0; c < RONDO_BARRIER; c++) {
      if (!(a->serves & SERVES(c)))
        continue;
      struct call call = call_on_buffer(c, 8, 0, 8 * (size_t)1000000007, 4);
      call.in_rank_order = a->traits & IN_RANK_ORDER;
      builder.algorithm = a->name;
      assert_small_routine(&builder, &call);
    }
  planner_clear(&builder.planner);
  bench_free(&b);
}

/* ---- Fresh counts ---- */

TEST(short_uneven_calls_borrow_the_even_pattern) {
  struct bench b;
  bench_on(&b, shuffled(&chance, "torus:3x4", 1), false);
  for (int round = 0; round < 4 * RONDO_BARRIER; round++) {
    SCOPED_POOL(pool);
    struct call even = call_on_buffer(round / 4, 12, 5, 0, 4), call = even;
    if (!collective_counts_blocks(call.collective))
      continue;
    call.starts = random_starts(&pool, &call, 1 << 3 * (round % 4));
    even.elements = call.elements;
    struct plan plan, even_plan;
    assert_ok(planner_plan(&b.planner, &even, NULL, &even_plan));
    assert_ok(plan_uneven(&b.planner, &call, NULL, &plan));
    assert_ptr_equal(plan.pattern, even_plan.pattern);
    assert_ok(verify_every_rank(&plan, &call));
  }
  bench_free(&b);
}

/* One block of 16 MiB spreads over its rank's four cables. The even call's pattern would use one.
 */
TEST(long_lopsided_calls_get_their_own_pattern) {
  struct bench b;
  bench_on(&b, shape("torus:3x3"), false);
  for (rondo_collective c = 0; c < RONDO_BARRIER; c++) {
    if (!collective_counts_blocks(c))
      continue;
    size_t starts[9 * 9 + 1] = {0};
    struct call call = {c, 9, .elements = 16 << 20, .element_size = 1, .starts = starts};
    for (int64_t block = 4; block < call_blocks(&call); block++)
      starts[block + 1] = call.elements;
    struct plan plan;
    assert_ok(plan_uneven(&b.planner, &call, NULL, &plan));
    double ratio = plan.estimate / ((double)call.elements / 4 / TEST_RATE);
    require(ratio > 1 && ratio < (c == RONDO_ALLGATHER || c == RONDO_REDUCE_SCATTER ? 2.5 : 1.2),
            "%s takes %.2f", rondo_collective_name(c), ratio);
    assert_ok(verify_every_rank(&plan, &call));
  }
  bench_free(&b);
}

/* ---- The cache ---- */

/* Whether the cache had this call's routine. One that was built for it has no mark yet. */
static bool finds(struct program_cache *cache, const struct call *call) {
  struct routine *routine;
  assert_ok(program_cache_get(cache, call, false, &routine));
  bool found = routine->first.program.fingerprint == 0;
  routine->first.program.fingerprint = 0;
  routine_release(routine);
  return found;
}

/* The part of its calls that found their routine, in the last of some loops over these sizes. */
static double hit_rate(struct program_cache *cache, size_t first_size, int sizes) {
  enum { LOOPS = 12 };
  int hits = 0;
  for (int i = 0; i < LOOPS * sizes; i++) {
    struct call call = call_on_buffer(RONDO_ALLREDUCE, 9, 0, first_size + i % sizes, 4);
    bool found = finds(cache, &call);
    hits += i >= (LOOPS - 1) * sizes && found;
    assert_true(cache->bytes <= MOST_CACHED_BYTES);
  }
  return (double)hits / sizes;
}

TEST(a_loop_of_shapes_does_not_thrash_the_cache) {
  struct bench b;
  bench_on(&b, shape("mesh:3x3"), false);
  struct program_cache cache = {.builder = {.planner.network = &b.network, .rank = 4}};
  assert_true(hit_rate(&cache, 1 << 19, 80) == 1);
  assert_true(hit_rate(&cache, 100, CACHED_SHAPES * 5 / 4) > 0.55);
  assert_true(hit_rate(&cache, 1000, 80) > 0.95);
  program_cache_clear(&cache);
  bench_free(&b);
}

/* Whether an alltoallv found its routine. Each `number` has counts of its own. */
static bool finds_counts(struct program_cache *cache, size_t number) {
  size_t starts[9 * 9 + 1] = {0};
  for (int block = 0; block < 9 * 9; block++)
    starts[block + 1] = starts[block] + 1 + (block == 1 ? number : 0);
  struct call call = {RONDO_ALLTOALL, 9, .elements = starts[9 * 9], .element_size = 4,
                      .starts = starts};
  return finds(cache, &call);
}

static int count_found(struct program_cache *cache, size_t first_number, int calls) {
  int found = 0;
  for (int i = 0; i < calls; i++)
    found += finds_counts(cache, first_number + i);
  return found;
}

TEST(only_counts_that_come_again_are_kept) {
  enum { SHORT_LOOP = 100, LONG_LOOP = 200, FRESH = 1000 };
  struct bench b;
  bench_on(&b, shape("torus:3x3"), false);
  struct program_cache cache = {.builder = {.planner.network = &b.network, .rank = 4}};
  assert_int_equal(count_found(&cache, SHORT_LOOP, MOST_ON_TRIAL), 0);
  assert_int_equal(count_found(&cache, SHORT_LOOP, MOST_ON_TRIAL), MOST_ON_TRIAL);
  count_found(&cache, LONG_LOOP, 80);
  count_found(&cache, LONG_LOOP, 80);
  assert_int_equal(count_found(&cache, LONG_LOOP, 80), 80);

  int kept = cache.count;
  assert_int_equal(count_found(&cache, FRESH, 2 * CACHED_SHAPES), 0);
  assert_int_equal(cache.count, kept + MOST_ON_TRIAL);
  assert_int_equal(count_found(&cache, SHORT_LOOP, MOST_ON_TRIAL), MOST_ON_TRIAL);
  assert_int_equal(count_found(&cache, LONG_LOOP, 80), 80);
  program_cache_clear(&cache);
  bench_free(&b);
}

int main(void) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(every_collective_is_right_in_rounds),
                                     cmocka_unit_test(the_largest_calls_have_small_programs),
                                     cmocka_unit_test(every_algorithm_can_run_in_rounds),
                                     cmocka_unit_test(short_uneven_calls_borrow_the_even_pattern),
                                     cmocka_unit_test(long_lopsided_calls_get_their_own_pattern),
                                     cmocka_unit_test(a_loop_of_shapes_does_not_thrash_the_cache),
                                     cmocka_unit_test(only_counts_that_come_again_are_kept)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
