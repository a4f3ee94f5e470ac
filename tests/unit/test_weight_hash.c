/* The keyed hash that names blocks of weights. */
#include "cli/llama/weight_hash.h"
#include "support/test.h"

enum { LENGTH = 2 * NH_CHUNK_BYTES + 100 };

static struct weight_hasher hasher_of(unsigned char seed) {
  struct weight_hasher h;
  weight_hasher_init(&h, &(struct weight_key){{seed}});
  return h;
}

TEST(a_name_depends_on_the_key_but_not_on_the_address) {
  static unsigned char block[LENGTH + 1];
  struct weight_hasher h = hasher_of(1), same = hasher_of(1), other = hasher_of(2);
  assert_true(hash_equal(weight_hash(&h, block, LENGTH), weight_hash(&same, block + 1, LENGTH)));
  assert_false(hash_equal(weight_hash(&h, block, LENGTH), weight_hash(&other, block, LENGTH)));
}

TEST(every_bit_and_the_length_count) {
  static unsigned char block[LENGTH];
  struct weight_hasher h = hasher_of(1);
  struct hash whole = weight_hash(&h, block, LENGTH);
  for (size_t i = 0; i < LENGTH; i++) {
    assert_false(hash_equal(whole, weight_hash(&h, block, i)));
    for (int bit = 0; bit < 8; bit++) {
      block[i] = (unsigned char)(1 << bit);
      assert_false(hash_equal(whole, weight_hash(&h, block, LENGTH)));
    }
    block[i] = 0;
  }
}

TEST(the_order_of_words_and_of_chunks_counts) {
  struct weight_hasher h = hasher_of(1);
  uint64_t first[2 * NH_WORDS] = {1};
  for (size_t i = 1; i < COUNT_OF(first); i++) {
    uint64_t moved[2 * NH_WORDS] = {0};
    moved[i] = 1;
    assert_false(
        hash_equal(weight_hash(&h, first, sizeof first), weight_hash(&h, moved, sizeof moved)));
  }
}

/* A word that cancels its part of a key hides its neighbour from that pass. */
TEST(either_pass_of_nh_suffices) {
  struct weight_hasher h = hasher_of(1);
  for (size_t pass = 0; pass < COUNT_OF(h.nh); pass++) {
    uint64_t a[NH_WORDS] = {-h.nh[pass][0], 1}, b[NH_WORDS] = {-h.nh[pass][0], 2};
    assert_false(hash_equal(weight_hash(&h, a, sizeof a), weight_hash(&h, b, sizeof b)));
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(a_name_depends_on_the_key_but_not_on_the_address),
      cmocka_unit_test(every_bit_and_the_length_count),
      cmocka_unit_test(the_order_of_words_and_of_chunks_counts),
      cmocka_unit_test(either_pass_of_nh_suffices)};
  return sodium_init() < 0 ? 1 : cmocka_run_group_tests(tests, NULL, NULL);
}
