/* Bodlaender and van Leeuwen (1985): Korach, Rotem and Santoro's algorithm without the coins.
 * Neighbours exchange ids, and only a local maximum sends its own, towards its smaller neighbour.
 */
#include "protocol/elections/elections.h"

enum { HELLO, CANDIDATE };
static const char *const kinds[] = {"HELLO", "CANDIDATE", NULL};

struct bodlaender_van_leeuwen_state {
  struct both_sides neighbours;
  uint64_t largest;
  bool introduced;
};

static void start(rondo_node *node, void *state) {
  (void)state;
  send_both_ways(node, HELLO, rondo_node_id(node));
}

static void receive(rondo_node *node, void *memory, const rondo_message *message) {
  struct bodlaender_van_leeuwen_state *state = memory;
  uint64_t id = rondo_node_id(node), value = message->words[0];
  if (!state->introduced) {
    if (!both_sides_heard(node, &state->neighbours, message))
      return;
    const uint64_t *ids = state->neighbours.value;
    state->introduced = true;
    state->largest = MAX(id, both_sides_larger(&state->neighbours));
    if (state->largest == id)
      RONDO_SEND(node, ids[RONDO_LEFT] < ids[RONDO_RIGHT] ? RONDO_LEFT : RONDO_RIGHT, CANDIDATE,
                 id);
  } else if (value == id) {
    elect_knowing(node, id);
  } else if (value >= state->largest) { /* a candidate's neighbours have seen its id already */
    state->largest = value;
    rondo_node_forward(node, message);
  }
}

static double bound(size_t n) { return (double)n * ((double)n / 4 + 2.5); }

const rondo_protocol bodlaender_van_leeuwen_protocol = {
    .size = sizeof(rondo_protocol),
    .name = "bodlaender-van-leeuwen",
    .solves = ELECTED_OWNS_MAXIMUM,
    .start = start,
    .receive = receive,
    .state_size = sizeof(struct bodlaender_van_leeuwen_state),
    .kinds = kinds,
    .bidirectional = true,
    .title = "Bodlaender and van Leeuwen 1985",
    .provenance = RECONSTRUCTED,
    .bound_text = "n^2/4 + 2.5n",
    .bound = bound,
};
