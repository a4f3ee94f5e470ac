/* Dolev, Klawe and Rodeh (1982), the basic form. An active node passes on its own value and then
 * its predecessor's, so it sees three in a row, and takes over the middle one if that is the
 * largest. Each phase keeps the maximum, and at most half of the values. */
#include "protocol/elections/elections.h"

enum { FIRST, SECOND };
static const char *const kinds[] = {"FIRST", "SECOND", NULL};

struct dkr_basic_state {
  uint64_t value, middle;
  bool passive;
};

static void start(rondo_node *node, void *memory) {
  struct dkr_basic_state *state = memory;
  state->value = rondo_node_id(node);
  RONDO_SEND(node, RONDO_RIGHT, FIRST, state->value);
}

static void receive(rondo_node *node, void *memory, const rondo_message *message) {
  struct dkr_basic_state *state = memory;
  uint64_t value = message->words[0];
  if (state->passive) {
    rondo_node_forward(node, message);
  } else if (message->kind == FIRST && value == state->value) {
    elect_knowing(node, value);
  } else if (message->kind == FIRST) {
    state->middle = value;
    RONDO_SEND(node, RONDO_RIGHT, SECOND, value);
  } else if (state->middle > state->value && state->middle > value) {
    state->value = state->middle;
    RONDO_SEND(node, RONDO_RIGHT, FIRST, state->value);
  } else {
    state->passive = true;
  }
}

const rondo_protocol dkr_basic_protocol = {
    .size = sizeof(rondo_protocol),
    .name = "dkr-basic",
    .solves = ELECTED_KNOWS_MAXIMUM,
    .start = start,
    .receive = receive,
    .state_size = sizeof(struct dkr_basic_state),
    .kinds = kinds,
    .title = "Dolev, Klawe and Rodeh 1982, basic",
    .provenance = SECONDARY,
    .bound_text = "2n floor(log n) + n",
    .bound = halving_bound,
    .bound_is_proved = true,
};
