/* Itai and Rodeh (1981), for anonymous rings of known size. Each round, the active nodes draw ids
 * from 1 to n and run Chang and Roberts on them. A message knows that it is home by its count of
 * hops, and notes on the way whether another node drew the same. Those that tie go on. */
#include "protocol/elections/elections.h"

enum { ROUND, DRAW, HOPS, UNIQUE };

struct itai_rodeh_state {
  uint64_t round, draw;
  bool active;
};

static void begin_round(rondo_node *node, struct itai_rodeh_state *state) {
  state->round++;
  state->draw = 1 + rondo_node_draw(node, rondo_node_ring_size(node));
  RONDO_SEND(node, RONDO_RIGHT, 0, state->round, state->draw, 1, true);
}

static void start(rondo_node *node, void *memory) {
  struct itai_rodeh_state *state = memory;
  state->active = rondo_node_contends(node);
  if (state->active)
    begin_round(node, state);
}

static void receive(rondo_node *node, void *memory, const rondo_message *message) {
  struct itai_rodeh_state *state = memory;
  const uint64_t *words = message->words;
  if (state->active && words[HOPS] == rondo_node_ring_size(node)) {
    if (words[UNIQUE])
      rondo_node_declare_leader(node);
    else
      begin_round(node, state);
    return;
  }
  int order = words[ROUND] != state->round ? COMPARE(words[ROUND], state->round)
                                           : COMPARE(words[DRAW], state->draw);
  if (state->active && order < 0)
    return;
  if (state->active && order > 0) {
    state->active = false;
    rondo_node_withdraw(node);
  }
  RONDO_SEND(node, RONDO_RIGHT, 0, words[ROUND], words[DRAW], words[HOPS] + 1,
             words[UNIQUE] && !state->active);
}

const rondo_protocol itai_rodeh_protocol = {
    .size = sizeof(rondo_protocol),
    .name = "itai-rodeh",
    .solves = RONDO_GOAL_D,
    .start = start,
    .receive = receive,
    .state_size = sizeof(struct itai_rodeh_state),
    .anonymous = true,
    .knows_size = true,
    .randomized = true,
    .title = "Itai and Rodeh 1981",
    .provenance = RECONSTRUCTED,
    .bound_text = "O(n log n) expected",
    .epsilon_limit = 1,
    .deadlock_chance = deadlock_chance,
};
