/* Peterson (1982), the 1.44 n log n form. A value survives an odd round if it beats the value
 * before it, and an even round if it beats the one after it, whose node it then moves to. The
 * values of one round are at least as many as those of the next two together, so their number falls
 * as the Fibonacci numbers do. A round costs exactly n messages. */
#include "protocol/elections/elections.h"

struct peterson_state {
  uint64_t value;
  enum { ODD_ROUND, EVEN_ROUND, PASSIVE } step;
};

static void start(rondo_node *node, void *memory) {
  struct peterson_state *state = memory;
  state->value = rondo_node_id(node);
  RONDO_SEND(node, RONDO_RIGHT, 0, state->value);
}

static void receive(rondo_node *node, void *memory, const rondo_message *message) {
  struct peterson_state *state = memory;
  uint64_t value = message->words[0];
  if (state->step == PASSIVE) {
    rondo_node_forward(node, message);
  } else if (value == state->value) {
    elect_knowing(node, value);
  } else if (state->step == ODD_ROUND ? value > state->value : value < state->value) {
    state->step = PASSIVE;
  } else {
    state->value = MAX(state->value, value);
    state->step = state->step == ODD_ROUND ? EVEN_ROUND : ODD_ROUND;
    RONDO_SEND(node, RONDO_RIGHT, 0, state->value);
  }
}

static double bound(size_t n) { return (double)n * (fibonacci_index(n) - 1); }

const rondo_protocol peterson_protocol = {
    .size = sizeof(rondo_protocol),
    .name = "peterson",
    .solves = ELECTED_KNOWS_MAXIMUM,
    .start = start,
    .receive = receive,
    .state_size = sizeof(struct peterson_state),
    .title = "Peterson 1982, 1.44",
    .provenance = RECONSTRUCTED,
    .bound_text = "n(J-1)",
    .bound = bound,
    .bound_is_proved = true,
};
