/* Franklin (1982). Each round, an active node compares its id with those of the nearest active
 * nodes on both sides, and stays if it is the largest. At most half do. A round costs exactly 2n
 * messages. */
#include "protocol/elections/elections.h"

struct franklin_state {
  struct both_sides rivals;
  bool passive;
};

static void start(rondo_node *node, void *state) {
  (void)state;
  send_both_ways(node, 0, rondo_node_id(node));
}

static void receive(rondo_node *node, void *memory, const rondo_message *message) {
  struct franklin_state *state = memory;
  uint64_t id = rondo_node_id(node);
  if (state->passive) {
    rondo_node_forward(node, message);
  } else if (both_sides_heard(node, &state->rivals, message)) {
    uint64_t rival = both_sides_larger(&state->rivals);
    if (rival == id)
      elect_knowing(node, id);
    else if (rival > id)
      state->passive = true;
    else
      send_both_ways(node, 0, id);
  }
}

static double bound(size_t n) { return halving_bound(n) + (double)n; }

const rondo_protocol franklin_protocol = {
    .size = sizeof(rondo_protocol),
    .name = "franklin",
    .solves = ELECTED_OWNS_MAXIMUM,
    .start = start,
    .receive = receive,
    .state_size = sizeof(struct franklin_state),
    .bidirectional = true,
    .title = "Franklin 1982",
    .provenance = RECONSTRUCTED,
    .bound_text = "2n floor(log n) + 2n",
    .bound = bound,
    .bound_is_proved = true,
};
