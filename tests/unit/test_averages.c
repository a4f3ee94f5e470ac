/* What real ranks cannot show of averages: a thousand of them, and the other instruction sets. */
#include "support/floats.h"
#include "support/networks.h"

#include "base/util.h"
#include "engine/average.h"
#include "study/plans/verify.h"

enum { MOST_RANKS = 1024, COUNT = 600, ROOM = COUNT * sizeof(double) };

static struct random chance = {22};

/* By rank, and then by operand. */
static char values[MOST_RANKS][ROOM];
static int weights[MOST_RANKS];

static void put(rondo_type type, void *buffer, size_t index, uint64_t bits) {
  memcpy((char *)buffer + index * rondo_type_size(type), &bits, rondo_type_size(type));
}

static uint64_t get(rondo_type type, const void *buffer, size_t index) {
  uint64_t bits = 0;
  memcpy(&bits, (const char *)buffer + index * rondo_type_size(type), rondo_type_size(type));
  return bits;
}

static void fold(enum instruction_set isa, rondo_type type, int terms, const int *of_terms,
                 size_t first, size_t count, char *result) {
  place places[MOST_RANKS];
  size_t offset = first * rondo_type_size(type);
  for (int term = 0; term < terms; term++)
    places[term] = term * ROOM + offset;
  struct terms all = {(char *[]){(char *)values}, places, terms};
  average_kernels(isa, type)->of_terms(all, result + offset, count, of_terms);
}

enum order { CHAIN, RANDOM_TREE, ONE_FOLD, ORDERS };

/* Leaves the ranks' average in values[0]. */
static void average(rondo_type type, int ranks, enum order order) {
  if (order == ONE_FOLD) {
    fold(best_instruction_set(), type, ranks, NULL, 0, COUNT, values[0]);
    return;
  }
  for (int rank = 0; rank < ranks; rank++)
    weights[rank] = 1;
  for (int child = ranks - 1; child > 0; child--) {
    int parent = order == CHAIN ? child - 1 : (int)random_below(&chance, child);
    average_kernels(best_instruction_set(), type)
        ->of_two(values[parent], values[child], values[parent], COUNT,
                 (int[]){weights[parent], weights[child]});
    weights[parent] += weights[child];
  }
}

TEST(the_average_of_equal_values_is_exactly_that_value) {
  static const int sizes[] = {3, 49, 257, 1000, MOST_RANKS};
  for (rondo_type type = RONDO_U8; type <= RONDO_F64; type++)
    for (size_t i = 0; i < ORDERS * COUNT_OF(sizes); i++) {
      uint64_t sign = sign_bit(type), top = type_is_float(type) ? infinity_bits(type) : sign;
      const uint64_t extremes[] = {0, 1, top - 1, top, float_bits_of(type, 1)};
      char input[ROOM];
      for (size_t at = 0; at < COUNT; at++) {
        uint64_t size = at / 2 < COUNT_OF(extremes) ? extremes[at / 2] : random_next(&chance) % top;
        put(type, input, at, (at % 2 ? sign : 0) | size);
      }
      for (int rank = 0; rank < sizes[i / ORDERS]; rank++)
        memcpy(values[rank], input, ROOM);
      average(type, sizes[i / ORDERS], type_is_float(type) ? i % ORDERS : ONE_FOLD);
      assert_memory_equal(values[0], input, COUNT * rondo_type_size(type));
    }
}

/* Each element spreads a whole number over the ranks, so no partial sum is greater than that. */
TEST(short_sums_are_divided_once) {
  static const uint64_t greatest[] = {1 << 9, 1 << 6, 1 << 20, (uint64_t)1 << 49};
  for (int i = 0; i < 4 * 30; i++) {
    rondo_type type = RONDO_F16 + i % 4;
    int ranks = i < 8 ? MOST_RANKS - i : 2 + (int)random_below(&chance, 60);
    char expected[ROOM];
    for (size_t at = 0; at < COUNT; at++) {
      uint64_t left = random_below(&chance, greatest[i % 4] + 1);
      put(type, expected, at, float_bits_of(type, (double)left / ranks));
      for (int rank = 0; rank < ranks; rank++) {
        uint64_t part = rank == ranks - 1 ? left : random_below(&chance, left / 2 + 1);
        put(type, values[ranks - 1 - rank], at, float_bits_of(type, (double)part));
        left -= part;
      }
    }
    average(type, ranks, i / 4 % ORDERS);
    assert_memory_equal(values[0], expected, COUNT * rondo_type_size(type));
  }
}

/* In the first half of the buffer, nothing is so great that it leaves a kernel's quick path. */
static void draw_terms(rondo_type type, int terms) {
  uint64_t sign = sign_bit(type), infinity = infinity_bits(type);
  for (int term = 0; term < terms; term++) {
    weights[term] = 1 + (int)random_below(&chance, (uint64_t)1 << random_below(&chance, 9));
    for (size_t at = 0; at < COUNT; at++) {
      uint64_t bits = random_next(&chance), near_one = float_bits_of(type, 1) + bits % 999;
      const uint64_t sizes[] = {bits % 9, near_one, bits % (infinity / 2), infinity - 3 + bits % 7};
      put(type, values[term], at, (bits & sign) | sizes[random_below(&chance, 3 + 2 * at / COUNT)]);
    }
  }
}

TEST(the_bits_depend_on_neither_the_kernel_nor_the_length) {
  for (int i = 0; i < 4 * 60; i++) {
    rondo_type type = RONDO_F16 + i % 4;
    int terms = i / 4 % 5 ? 2 : 5;
    size_t bytes = COUNT * rondo_type_size(type);
    char singly[ROOM], whole[ROOM];
    draw_terms(type, terms);
    for (size_t at = 0; at < COUNT; at++)
      fold(ISA_BASELINE, type, terms, weights, at, 1, singly);
    for (enum instruction_set isa = ISA_BASELINE; isa <= best_instruction_set(); isa++) {
      fold(isa, type, terms, weights, 0, COUNT, whole);
      assert_memory_equal(whole, singly, bytes);
      for (size_t piece = 1; terms == 2 && piece <= COUNT; piece *= COUNT) {
        for (size_t at = 0; at < bytes; at += piece * rondo_type_size(type))
          average_kernels(isa, type)->of_two(values[0] + at, values[1] + at, whole + at, piece,
                                             weights);
        assert_memory_equal(whole, singly, bytes);
      }
    }
  }
}

/* Inputs from 1 to 2, whose errors cannot cancel. The sum is rounded at each rank of a chain. */
TEST(an_average_is_about_as_accurate_as_a_sum) {
  static const int sizes[] = {3, 4, 8, 24, 200};
  for (size_t i = 0; i < 3 * COUNT_OF(sizes); i++) {
    rondo_type type = RONDO_F16 + i % 3;
    int ranks = sizes[i / 3];
    double exact[COUNT] = {0}, rounded[COUNT] = {0}, squares = 0, squares_of_sum = 0;
    for (int rank = 0; rank < ranks; rank++)
      for (size_t at = 0; at < COUNT; at++) {
        put(type, values[rank], at, float_bits_of(type, 1 + random_unit(&chance)));
        double input = float_value(type, get(type, values[rank], at));
        exact[at] += input;
        rounded[at] = float_value(type, float_bits_of(type, rounded[at] + input));
      }
    average(type, ranks, CHAIN);
    for (size_t at = 0; at < COUNT; at++) {
      double mean = exact[at] / ranks;
      squares += pow(float_value(type, get(type, values[0], at)) - mean, 2);
      squares_of_sum += pow(float_value(type, float_bits_of(type, rounded[at] / ranks)) - mean, 2);
    }
    double ratio = sqrt(squares / squares_of_sum);
    require(ratio < 2, "on %d ranks, %s has %.2f times the error", ranks, rondo_type_name(type),
            ratio);
  }
}

TEST(a_thousand_ranks_have_the_right_weights) {
  static const char *const plans[][2] = {{"ring:1024", "tree"},
                                         {"hyperring:1000", "recursive-doubling"},
                                         {"mesh:16x16", "dimensions"}};
  for (size_t i = 0; i < COUNT_OF(plans); i++) {
    struct bench b;
    struct plan plan;
    bench_on(&b, shape(plans[i][0]), false);
    struct call call = call_on_buffer(RONDO_ALLREDUCE, b.topology->nodes, 0, 8, 2);
    call.is_weighted = true;
    assert_ok(planner_plan(&b.planner, &call, plans[i][1], &plan));
    assert_ok(verify_every_rank(&plan, &call));
    bench_free(&b);
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(the_average_of_equal_values_is_exactly_that_value),
      cmocka_unit_test(short_sums_are_divided_once),
      cmocka_unit_test(the_bits_depend_on_neither_the_kernel_nor_the_length),
      cmocka_unit_test(an_average_is_about_as_accurate_as_a_sum),
      cmocka_unit_test(a_thousand_ranks_have_the_right_weights)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
