/* The built-in ring algorithms, and what their files share. */
#ifndef RONDO_PROTOCOL_ELECTIONS_ELECTIONS_H
#define RONDO_PROTOCOL_ELECTIONS_ELECTIONS_H

#include "base/util.h"

#include <rondo/protocol.h>

#include <math.h>

#define PROTOCOL(name) extern const rondo_protocol name##_protocol;
#include "protocol/elections/elections.def"
#undef PROTOCOL

/* No original publication was at hand. */
#define SECONDARY "secondary"         /* the rules follow someone else's account */
#define RECONSTRUCTED "reconstructed" /* they may differ in detail from the publication */

enum {
  ELECTED_KNOWS_MAXIMUM = RONDO_GOAL_B | RONDO_GOAL_D,
  ELECTED_OWNS_MAXIMUM = ELECTED_KNOWS_MAXIMUM | RONDO_GOAL_C,
};

static inline void elect_knowing(rondo_node *node, uint64_t maximum) {
  rondo_node_know_maximum(node, maximum);
  rondo_node_declare_leader(node);
}

static inline void send_both_ways(rondo_node *node, int kind, uint64_t word) {
  RONDO_SEND(node, RONDO_LEFT, kind, word);
  RONDO_SEND(node, RONDO_RIGHT, kind, word);
}

/* One value from each side. It starts zeroed. */
struct both_sides {
  uint64_t value[2];
  bool heard[2];
};

/* Takes a message's first word, or holds the message if its side has been heard. Returns true when
 * both values are in, and is then ready for the next two. */
bool both_sides_heard(rondo_node *node, struct both_sides *pair, const rondo_message *message);

static inline uint64_t both_sides_larger(const struct both_sides *pair) {
  return MAX(pair->value[RONDO_LEFT], pair->value[RONDO_RIGHT]);
}

/* F(1) = F(2) = 1. */
uint64_t fibonacci(unsigned index);

/* The largest j with F(j) <= n. */
unsigned fibonacci_index(size_t n);

/* n(n + 1)/2. */
double triangular_bound(size_t n);

/* 2n floor(log n) + n. */
double halving_bound(size_t n);

/* For an algorithm that fails only if rondo_node_contends finds nobody. */
double deadlock_chance(size_t nodes, double epsilon);

/* The states of the protocols that others nest. */
struct attrition_state {
  bool contends, coin;
};
struct evaluation_state {
  struct attrition_state attrition;
  bool leads;
};

#endif
