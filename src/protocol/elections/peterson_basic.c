/* Peterson (1982), the basic form. An active node learns the values of the two active nodes before
 * it, and takes over the nearer one if that is the largest of the three. So each phase keeps the
 * maximum, and at most half of the values. */
#include "protocol/elections/elections.h"

struct peterson_basic_state {
  uint64_t value, nearer;
  enum { AWAITS_FIRST, AWAITS_SECOND, PASSIVE, ELECTED } step;
};

static void start(rondo_node *node, void *memory) {
  struct peterson_basic_state *state = memory;
  state->value = rondo_node_id(node);
  RONDO_SEND(node, RONDO_RIGHT, 0, state->value);
}

static void receive(rondo_node *node, void *memory, const rondo_message *message) {
  struct peterson_basic_state *state = memory;
  uint64_t value = message->words[0];
  if (state->step == ELECTED)
    return;
  if (value == rondo_node_id(node)) {
    state->step = ELECTED;
    elect_knowing(node, value);
  } else if (state->step == PASSIVE) {
    rondo_node_forward(node, message);
  } else if (state->step == AWAITS_FIRST) {
    state->nearer = value;
    state->step = AWAITS_SECOND;
    RONDO_SEND(node, RONDO_RIGHT, 0, MAX(state->value, value));
  } else if (state->nearer >= state->value && state->nearer >= value) {
    state->value = state->nearer;
    state->step = AWAITS_FIRST;
    RONDO_SEND(node, RONDO_RIGHT, 0, state->value);
  } else {
    state->step = PASSIVE;
  }
}

const rondo_protocol peterson_basic_protocol = {
    .size = sizeof(rondo_protocol),
    .name = "peterson-basic",
    .solves = ELECTED_OWNS_MAXIMUM,
    .start = start,
    .receive = receive,
    .state_size = sizeof(struct peterson_basic_state),
    .title = "Peterson 1982, basic",
    .provenance = SECONDARY,
    .bound_text = "2n floor(log n) + n",
    .bound = halving_bound,
    .bound_is_proved = true,
};
