/* Van Leeuwen and Tan (1985), with about 1.44 n log n messages. A value travels until it meets the
 * track of another in the same phase. If it is the larger, it turns back in the next phase, and
 * otherwise it stops. One that meets its own track has been all the way round.
 *
 * The survivor need not be the maximum, so messages also carry the largest id that they passed. */
#include "protocol/elections/elections.h"

enum { VALUE, PHASE, LARGEST };

struct van_leeuwen_tan_state {
  uint64_t value, phase; /* of the last message sent */
};

static void send(rondo_node *node, struct van_leeuwen_tan_state *last, rondo_side to,
                 struct van_leeuwen_tan_state next, uint64_t largest) {
  *last = next;
  RONDO_SEND(node, to, 0, next.value, next.phase, largest);
}

static void start(rondo_node *node, void *state) {
  uint64_t id = rondo_node_id(node);
  send(node, state, rondo_node_coin(node) ? RONDO_RIGHT : RONDO_LEFT,
       (struct van_leeuwen_tan_state){id, 1}, id);
}

static void receive(rondo_node *node, void *memory, const rondo_message *message) {
  struct van_leeuwen_tan_state *last = memory;
  uint64_t value = message->words[VALUE], phase = message->words[PHASE];
  uint64_t largest = MAX(message->words[LARGEST], rondo_node_id(node));
  if (phase > last->phase)
    send(node, last, rondo_opposite(message->from), (struct van_leeuwen_tan_state){value, phase},
         largest);
  else if (phase == last->phase && value > last->value)
    send(node, last, message->from, (struct van_leeuwen_tan_state){value, phase + 1}, largest);
  else if (phase == last->phase && value == last->value)
    elect_knowing(node, largest);
}

/* A node sends once a phase at most, and the values of a phase are at least as many as those of the
 * next two together. */
static double bound(size_t n) { return (double)n * (fibonacci_index(n) - 1); }

const rondo_protocol van_leeuwen_tan_protocol = {
    .size = sizeof(rondo_protocol),
    .name = "van-leeuwen-tan",
    .solves = ELECTED_KNOWS_MAXIMUM,
    .start = start,
    .receive = receive,
    .state_size = sizeof(struct van_leeuwen_tan_state),
    .bidirectional = true,
    .randomized = true,
    .title = "Van Leeuwen and Tan 1985",
    .provenance = RECONSTRUCTED,
    .bound_text = "n(J-1)",
    .bound = bound,
    .bound_is_proved = true,
};
