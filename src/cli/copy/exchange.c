#include "exchange.h"

#include "cli/cli.h"

const char call_failed[] = "a call of the library failed";

static problem broadcast(const struct exchange *x, void *bytes, size_t length) {
  return call_problem(rondo_broadcast(x->comm, bytes, length, RONDO_U8, x->root));
}

problem exchange_check(const struct exchange *x, struct hash own) {
  struct hash roots = own;
  problem why = broadcast(x, &roots, sizeof roots);
  if (why || hash_equal(roots, own))
    return why;
  return "the checksum differs: the data was damaged on the way here";
}

problem exchange_share(const struct exchange *x, struct byte_queue *q) {
  size_t length = queue_length(q);
  problem why = broadcast(x, &length, sizeof length);
  why = why ? why : exchange_check(x, (struct hash){.low = length});
  if (why || length == 0)
    return why;
  if (!exchange_is_root(x))
    *q = (struct byte_queue){cli_alloc(length, 1), .end = length, .capacity = length};
  why = broadcast(x, q->memory + q->start, length);
  return why ? why : exchange_check(x, hash_bytes(queue_front(q), length));
}

struct bitmap bitmap_new(size_t count) {
  return (struct bitmap){lasting_alloc(count / 8 + 1, 1), count};
}

problem exchange_unite(const struct exchange *x, struct bitmap set) {
  size_t length = set.count / 8 + 1;
  problem why =
      call_problem(rondo_allreduce(x->comm, set.bytes, set.bytes, length, RONDO_U8, RONDO_BOR));
  return why ? why : exchange_check(x, hash_bytes(set.bytes, length));
}
