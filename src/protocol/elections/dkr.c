/* Dolev, Klawe and Rodeh (1982), their Algorithm B, with about 1.5 n log n messages.
 *
 * As in the basic form, a value survives if it beats both its neighbours, but SECOND is sent only
 * when it can matter, and has less far to go: in phase p, FIRST leaves its value waiting at the
 * node 2^p links on. */
#include "protocol/elections/elections.h"

enum { FIRST, SECOND };
enum { VALUE, PHASE, COUNTER };
static const char *const kinds[] = {"FIRST", "SECOND", NULL};

struct dkr_state {
  uint64_t value;
  unsigned phase;
  enum { ACTIVE, WAITING, PASSIVE } step;
};

static void begin_phase(rondo_node *node, struct dkr_state *state) {
  state->step = ACTIVE;
  RONDO_SEND(node, RONDO_RIGHT, FIRST, state->value, state->phase, (uint64_t)1 << state->phase);
}

static void start(rondo_node *node, void *memory) {
  struct dkr_state *state = memory;
  state->value = rondo_node_id(node);
  begin_phase(node, state);
}

static void relay_first(rondo_node *node, struct dkr_state *state, const uint64_t *words) {
  bool counts = words[VALUE] >= state->value && words[COUNTER] >= 1;
  state->step = PASSIVE;
  if (counts)
    state->value = words[VALUE];
  if (counts && words[COUNTER] == 1) {
    state->step = WAITING;
    state->phase = words[PHASE];
  }
  RONDO_SEND(node, RONDO_RIGHT, FIRST, words[VALUE], words[PHASE], counts ? words[COUNTER] - 1 : 0);
}

static void receive(rondo_node *node, void *memory, const rondo_message *message) {
  struct dkr_state *state = memory;
  uint64_t value = message->words[VALUE];
  if (value == rondo_node_id(node)) {
    elect_knowing(node, value);
  } else if (state->step == ACTIVE && value > state->value) {
    state->value = value;
    state->step = WAITING;
  } else if (state->step == ACTIVE) {
    state->step = PASSIVE;
    RONDO_SEND(node, RONDO_RIGHT, SECOND, state->value);
  } else if (message->kind == FIRST) {
    relay_first(node, state, message->words);
  } else if (state->step == WAITING) {
    state->phase++;
    begin_phase(node, state);
  } else if (value >= state->value) {
    rondo_node_forward(node, message);
  }
}

static double bound(size_t n) { return (double)n * (1.5 * log2((double)n) + 0.25); }

const rondo_protocol dkr_protocol = {
    .size = sizeof(rondo_protocol),
    .name = "dkr",
    .solves = ELECTED_OWNS_MAXIMUM,
    .start = start,
    .receive = receive,
    .state_size = sizeof(struct dkr_state),
    .kinds = kinds,
    .title = "Dolev, Klawe and Rodeh 1982, 1.5",
    .provenance = SECONDARY,
    .bound_text = "1.5 n log n + 0.25n",
    .bound = bound,
};
