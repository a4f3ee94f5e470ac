#include "protocol/elections/elections.h"

#include "base/ascii.h"
#include "protocol/ring/ring_node.h"

#include <rondo/election.h>

static const rondo_protocol *const protocols[] = {
#define PROTOCOL(name) &name##_protocol,
#include "protocol/elections/elections.def"
#undef PROTOCOL
    NULL};

const rondo_protocol *rondo_protocol_at(size_t index) {
  const rondo_protocol *const *each = protocols;
  for (; *each && index > 0; index--)
    each++;
  return *each;
}

rondo_status rondo_protocol_find(const char *name, const rondo_protocol **protocol) {
  NEED(name, protocol);
  static const struct {
    const char *name, *instead;
  } absent[] = {{"burns", "alternating-probes"},
                {"moran-shalom-zaks", "van-leeuwen-tan"},
                {"dkr-1.356", "late-promotion"}};
  for (const rondo_protocol *const *each = protocols; *each; each++)
    if (same_word(name, (*each)->name)) {
      *protocol = *each;
      return RONDO_OK;
    }
  for (size_t i = 0; i < COUNT_OF(absent); i++)
    if (same_word(name, absent[i].name))
      return FAIL(RONDO_INVALID, "the rules of %s could not be recovered; %s serves instead",
                  absent[i].name, absent[i].instead);
  return FAIL(RONDO_INVALID, "unknown algorithm '%s'; 'rondo elect --list' names them", name);
}

bool both_sides_heard(rondo_node *node, struct both_sides *pair, const rondo_message *message) {
  if (pair->heard[message->from]) {
    rondo_node_hold(node);
    return false;
  }
  rondo_side other = rondo_opposite(message->from);
  bool completed = pair->heard[other];
  pair->value[message->from] = message->words[0];
  pair->heard[message->from] = !completed;
  pair->heard[other] = false;
  return completed;
}

uint64_t fibonacci(unsigned index) {
  uint64_t current = 0, next = 1;
  while (index--) {
    next += current;
    current = next - current;
  }
  return current;
}

unsigned fibonacci_index(size_t n) {
  unsigned index = 2;
  while (fibonacci(index + 1) <= n)
    index++;
  return index;
}

double triangular_bound(size_t n) { return (double)n * ((double)n + 1) / 2; }

double halving_bound(size_t n) { return (double)n * (2 * floor(log2((double)n)) + 1); }

double deadlock_chance(size_t nodes, double epsilon) {
  return chance_of_no_contender(nodes, expected_contenders(nodes, epsilon));
}
