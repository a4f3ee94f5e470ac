/* Gallager, Humblet and Spira (1983): their minimum spanning tree, built on a ring.
 *
 * A link weighs (the larger id at its ends, the smaller). Fragments of the tree grow by joining
 * over their lightest outgoing link. Two of one level make a fragment of the next, named after that
 * link, so one of level L has at least 2^L nodes. When no outgoing link is left, the two ends of
 * the last such link halt, and the larger is elected. */
#include "protocol/elections/elections.h"

enum { HELLO, CONNECT, INITIATE, TEST, ACCEPT, REJECT, REPORT, CHANGEROOT };
static const char *const kinds[] = {"HELLO",  "CONNECT", "INITIATE",   "TEST", "ACCEPT",
                                    "REJECT", "REPORT",  "CHANGEROOT", NULL};

/* A link's larger end is never 0, so all zeros can stand for infinity, and take few bits. */
struct weight {
  uint64_t larger, smaller;
};

enum mark { BASIC, BRANCH, REJECTED };

struct ghs_state {
  struct both_sides neighbours;
  struct weight name, best;
  uint8_t mark[2];
  uint8_t level, awaited;
  uint8_t parent, best_side, tested_side;
  bool introduced, finding, testing;
};

static bool is_infinite(struct weight weight) { return weight.larger == 0; }

static bool is_lighter(struct weight a, struct weight b) {
  if (is_infinite(a) || is_infinite(b))
    return !is_infinite(a);
  return a.larger != b.larger ? a.larger < b.larger : a.smaller < b.smaller;
}

static struct weight weight_of(rondo_node *node, const struct ghs_state *state, rondo_side side) {
  uint64_t id = rondo_node_id(node), other = state->neighbours.value[side];
  return (struct weight){MAX(id, other), MIN(id, other)};
}

static rondo_side lighter_side(const struct ghs_state *state) {
  const uint64_t *ids = state->neighbours.value;
  return ids[RONDO_LEFT] < ids[RONDO_RIGHT] ? RONDO_LEFT : RONDO_RIGHT;
}

static void consider(struct ghs_state *state, struct weight weight, rondo_side side) {
  if (is_lighter(weight, state->best)) {
    state->best = weight;
    state->best_side = side;
  }
}

static void report(rondo_node *node, struct ghs_state *state) {
  if (state->testing || state->awaited)
    return;
  state->finding = false;
  RONDO_SEND(node, state->parent, REPORT, state->best.larger, state->best.smaller);
}

static void test(rondo_node *node, struct ghs_state *state) {
  rondo_side side = lighter_side(state);
  state->tested_side = state->mark[side] == BASIC ? side : rondo_opposite(side);
  state->testing = state->mark[state->tested_side] == BASIC;
  if (state->testing)
    RONDO_SEND(node, state->tested_side, TEST, state->level, state->name.larger,
               state->name.smaller);
  else
    report(node, state);
}

static void connect(rondo_node *node, struct ghs_state *state, rondo_side side) {
  state->mark[side] = BRANCH;
  RONDO_SEND(node, side, CONNECT, state->level);
}

static void change_root(rondo_node *node, struct ghs_state *state) {
  if (state->mark[state->best_side] == BRANCH)
    rondo_node_send(node, state->best_side, CHANGEROOT, NULL, 0);
  else
    connect(node, state, state->best_side);
}

/* Tells the neighbour on a branch that it is in this node's fragment. */
static void enlist(rondo_node *node, struct ghs_state *state, rondo_side side) {
  RONDO_SEND(node, side, INITIATE, state->level, state->name.larger, state->name.smaller,
             state->finding);
  state->awaited += state->finding;
}

static void reject(struct ghs_state *state, rondo_side side) {
  if (state->mark[side] == BASIC)
    state->mark[side] = REJECTED;
}

static void on_connect(rondo_node *node, struct ghs_state *state, rondo_side side, uint64_t level) {
  if (level < state->level) {
    state->mark[side] = BRANCH;
    enlist(node, state, side);
  } else if (state->mark[side] == BASIC) {
    rondo_node_hold(node);
  } else {
    struct weight name = weight_of(node, state, side);
    RONDO_SEND(node, side, INITIATE, state->level + 1, name.larger, name.smaller, true);
  }
}

static void on_initiate(rondo_node *node, struct ghs_state *state, rondo_side side,
                        const uint64_t *words) {
  state->level = words[0];
  state->name = (struct weight){words[1], words[2]};
  state->finding = words[3];
  state->parent = side;
  state->best = (struct weight){0};
  if (state->mark[rondo_opposite(side)] == BRANCH)
    enlist(node, state, rondo_opposite(side));
  if (state->finding)
    test(node, state);
}

static void on_test(rondo_node *node, struct ghs_state *state, rondo_side side,
                    const uint64_t *words) {
  if (words[0] > state->level) {
    rondo_node_hold(node);
  } else if (words[1] != state->name.larger || words[2] != state->name.smaller) {
    rondo_node_send(node, side, ACCEPT, NULL, 0);
  } else {
    reject(state, side);
    if (state->testing && state->tested_side == side)
      test(node, state);
    else
      rondo_node_send(node, side, REJECT, NULL, 0);
  }
}

static void on_report(rondo_node *node, struct ghs_state *state, rondo_side side,
                      struct weight weight) {
  if (side != state->parent) {
    state->awaited--;
    consider(state, weight, side);
    report(node, state);
  } else if (state->finding) {
    rondo_node_hold(node);
  } else if (is_lighter(state->best, weight)) {
    change_root(node, state);
  } else if (is_infinite(weight) && rondo_node_id(node) > state->neighbours.value[side]) {
    rondo_node_declare_leader(node);
  }
}

static void start(rondo_node *node, void *state) {
  (void)state;
  send_both_ways(node, HELLO, rondo_node_id(node));
}

static void receive(rondo_node *node, void *memory, const rondo_message *message) {
  struct ghs_state *state = memory;
  rondo_side side = message->from;
  const uint64_t *words = message->words;
  if (!state->introduced && message->kind != HELLO) {
    rondo_node_hold(node);
    return;
  }
  switch (message->kind) {
  case HELLO:
    state->introduced = both_sides_heard(node, &state->neighbours, message);
    if (state->introduced)
      connect(node, state, lighter_side(state));
    break;
  case CONNECT: on_connect(node, state, side, words[0]); break;
  case INITIATE: on_initiate(node, state, side, words); break;
  case TEST: on_test(node, state, side, words); break;
  case ACCEPT:
    state->testing = false;
    consider(state, weight_of(node, state, side), side);
    report(node, state);
    break;
  case REJECT:
    reject(state, side);
    test(node, state);
    break;
  case REPORT: on_report(node, state, side, (struct weight){words[0], words[1]}); break;
  default: change_root(node, state);
  }
}

static double bound(size_t n) { return (double)n * (5 * log2((double)n) + 4); }

const rondo_protocol ghs_protocol = {
    .size = sizeof(rondo_protocol),
    .name = "ghs",
    .solves = RONDO_GOAL_D,
    .start = start,
    .receive = receive,
    .state_size = sizeof(struct ghs_state),
    .kinds = kinds,
    .bidirectional = true,
    .least_nodes = 3,
    .title = "Gallager, Humblet and Spira 1983",
    .provenance = RECONSTRUCTED,
    .bound_text = "5 n log n + 4n",
    .bound = bound,
    .bound_is_proved = true,
};
