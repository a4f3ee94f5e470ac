/* Finding the weights among llama.cpp's requests, however the bytes arrive. */
#include "base/random.h"
#include "base/util.h"
#include "cli/llama/rpc_requests.h"
#include "support/test.h"

#include <string.h>

enum { SEEDS = 30, STREAM_BYTES = 16 << 20, NAME_AT = 228 };
enum { ALLOCATE = 0, FREE = 4, SET_TENSOR = 6, COMPUTE = 10 };

static struct {
  char bytes[STREAM_BYTES];
  size_t length;
} stream;

/* Returns where its body starts. */
static size_t add_request(char command, uint64_t length, const char *name) {
  char *request = stream.bytes + stream.length;
  memset(request, 1, REQUEST_PREFIX + length);
  request[0] = command;
  memcpy(request + 1, &length, sizeof length);
  if (name)
    memcpy(request + REQUEST_PREFIX + NAME_AT, name, strlen(name) + 1);
  stream.length += REQUEST_PREFIX + length;
  return stream.length - length;
}

static void add_allocation(uint64_t bytes) {
  memcpy(stream.bytes + add_request(ALLOCATE, 12, NULL) + 4, &bytes, sizeof bytes);
}

struct found_blocks {
  size_t count;
  struct {
    size_t start, length;
  } items[16];
};

static struct found_blocks scan(struct request_scanner *s, uint64_t seed) {
  struct found_blocks found = {0};
  struct random random = {seed};
  for (size_t at = 0; at < stream.length;) {
    size_t length = scanner_take_block(s);
    if (length > 0) {
      found.items[found.count].start = at;
      found.items[found.count++].length = length;
    } else {
      size_t arrived = 1 + random_next(&random) % (seed % 2 ? 20 : 40000);
      length = scanner_take_plain(s, stream.bytes + at, MIN(arrived, stream.length - at));
      assert_true(length > 0);
    }
    at += length;
    assert_true(at <= stream.length);
  }
  return found;
}

static void only_weights_become_blocks(__attribute__((unused)) void **state) {
  enum { HEAD = REQUEST_HEAD - REQUEST_PREFIX, THIRD = MOST_BLOCK_BYTES - 5, SMALL = 50000 };
  stream.length = 0;
  add_request(15, 0, NULL);
  size_t large = add_request(SET_TENSOR, HEAD + 3 * THIRD, "blk.0.ffn_up.weight");
  add_request(SET_TENSOR, 3000, "blk.0.attn_norm.weight");
  add_request(SET_TENSOR, 100000, "inp_embd");
  add_request(SET_TENSOR, 100000, "blk.0.ffn_up.weight (view)");
  add_request(COMPUTE, 100000, "blk.0.ffn_up.weight");
  size_t small = add_request(18, HEAD + SMALL, "output.weight");
  add_request(15, 0, NULL);
  struct found_blocks expected = {4,
                                  {{large + HEAD, THIRD},
                                   {large + HEAD + THIRD, THIRD},
                                   {large + HEAD + 2 * THIRD, THIRD},
                                   {small + HEAD, SMALL}}};
  for (int seed = 0; seed < SEEDS; seed++) {
    struct found_blocks found = scan(&(struct request_scanner){0}, seed);
    assert_memory_equal(&found, &expected, sizeof found);
  }
}

static void a_load_is_as_large_as_the_allocations_before_it(__attribute__((unused)) void **state) {
  struct request_scanner s = {0};
  stream.length = 0;
  add_allocation(7);
  add_request(FREE, 8, NULL);
  add_allocation(100000);
  add_allocation(20000);
  add_request(SET_TENSOR, 60000, "a.weight");
  add_request(SET_TENSOR, 60000, "b.weight");
  scan(&s, 1);
  assert_int_equal(s.loading, 120000);
  stream.length = 0;
  add_allocation(5);
  scan(&s, 1);
  assert_int_equal(s.loading, 0);
}

static void another_protocol_passes_as_it_is(__attribute__((unused)) void **state) {
  struct random random = {1};
  for (int seed = 0; seed < SEEDS; seed++) {
    for (stream.length = 0; stream.length < 100000; stream.length++)
      stream.bytes[stream.length] = (char)(random_next(&random) % 4 ? 0 : random_next(&random));
    assert_int_equal(scan(&(struct request_scanner){0}, seed).count, 0);
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(only_weights_become_blocks),
      cmocka_unit_test(a_load_is_as_large_as_the_allocations_before_it),
      cmocka_unit_test(another_protocol_passes_as_it_is)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
