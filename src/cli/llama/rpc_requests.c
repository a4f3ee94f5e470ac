#include "rpc_requests.h"

#include "base/util.h"

#include <string.h>

#define END_OF_NAME ".weight"

enum { ALLOCATE = 0, FREE = 4, COMPUTE = 10 };  /* commands */
enum { ALLOCATE_BODY = 12, ALLOCATE_SIZE = 4 }; /* a device, and then a size */
enum { FEWEST_WEIGHTS = 32 << 10 };             /* that are worth a file */

static uint64_t number_at(const char *bytes) {
  uint64_t number;
  memcpy(&number, bytes, sizeof number);
  return number;
}

static uint64_t body_length(const struct request_scanner *s) { return number_at(s->head + 1); }

static size_t head_wanted(const struct request_scanner *s) {
  if (s->head_length < REQUEST_PREFIX)
    return REQUEST_PREFIX;
  return REQUEST_PREFIX + MIN(body_length(s), REQUEST_HEAD - REQUEST_PREFIX);
}

static void read_head(struct request_scanner *s) {
  const char *body = s->head + REQUEST_PREFIX;
  size_t length = s->head_length - REQUEST_PREFIX;
  uint64_t rest = body_length(s) - length;
  s->head_length = 0;
  bool names_weights = memmem(body, length, END_OF_NAME, sizeof END_OF_NAME);
  if (rest >= FEWEST_WEIGHTS && names_weights && s->head[0] != COMPUTE) { /* as a graph may too */
    s->weights_left = rest;
    s->loading += s->allocated;
    s->allocated = 0;
    return;
  }
  s->plain_left = rest;
  if (s->head[0] == ALLOCATE && length == ALLOCATE_BODY) {
    s->allocated += number_at(body + ALLOCATE_SIZE);
    s->loading = 0;
  } else if (s->head[0] == FREE) {
    s->allocated = 0;
  }
}

static size_t take_head(struct request_scanner *s, const char *bytes, size_t length) {
  length = MIN(length, head_wanted(s) - s->head_length);
  memcpy(s->head + s->head_length, bytes, length);
  s->head_length += length;
  if (s->head_length == head_wanted(s))
    read_head(s);
  return length;
}

size_t scanner_take_plain(struct request_scanner *s, const char *bytes, size_t length) {
  size_t taken = 0;
  while (taken < length && s->weights_left == 0) {
    size_t skipped = MIN(s->plain_left, length - taken);
    s->plain_left -= skipped;
    taken += skipped > 0 ? skipped : take_head(s, bytes + taken, length - taken);
  }
  return taken;
}

/* Equal parts, so that no block is tiny. */
size_t scanner_take_block(struct request_scanner *s) {
  if (s->weights_left == 0)
    return 0;
  size_t length = divide_up(s->weights_left, divide_up(s->weights_left, MOST_BLOCK_BYTES));
  s->weights_left -= length;
  return length;
}
