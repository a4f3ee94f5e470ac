/* Higham and Przytycka (1993), with about 1.271 n log n messages.
 *
 * A message is compared with the last that its receiver sent in the same round. The smaller value
 * survives an odd round, and the larger an even one. A message moves up a round early when it is
 * sure to survive: in an odd round once it has gone a Fibonacci distance, and in an even round
 * when it passes a smaller value of the round before.
 *
 * The survivor need not be the maximum, so messages also carry the largest id that they passed.
 *
 * With that distance doubled, the constant is 1.356. That form is not theirs. It stands in for the
 * algorithm of Dolev, Klawe and Rodeh with the same constant, whose rules could not be recovered.
 */
#include "protocol/elections/elections.h"

enum { VALUE, ROUND, COUNTER, LARGEST };

struct higham_przytycka_state {
  uint64_t value, round; /* of the last message sent */
};

/* The hops after which a message of this round is promoted. */
static uint64_t distance_of(rondo_node *node, uint64_t round) {
  uint64_t stretch = rondo_node_context(node) == &late_promotion_protocol ? 2 : 1;
  return stretch * fibonacci(round + 2);
}

static void start(rondo_node *node, void *memory) {
  struct higham_przytycka_state *last = memory;
  *last = (struct higham_przytycka_state){rondo_node_id(node), 1};
  RONDO_SEND(node, RONDO_RIGHT, 0, last->value, 1, distance_of(node, 1) - 1, last->value);
}

static void receive(rondo_node *node, void *memory, const rondo_message *message) {
  struct higham_przytycka_state *last = memory;
  uint64_t value = message->words[VALUE], round = message->words[ROUND];
  uint64_t counter = message->words[COUNTER];
  uint64_t largest = MAX(message->words[LARGEST], rondo_node_id(node));
  bool odd = round % 2;
  if (round == last->round && value == last->value) {
    elect_knowing(node, largest);
    return;
  }
  if (round == last->round && (odd ? value > last->value : value < last->value))
    return;
  if (odd ? round == last->round || counter == 0 : round == last->round + 1 && value > last->value)
    counter = distance_of(node, ++round);
  *last = (struct higham_przytycka_state){value, round};
  /* Only even rounds outlast their counter, and they never read it. */
  RONDO_SEND(node, RONDO_RIGHT, 0, value, round, counter ? counter - 1 : 0, largest);
}

static double bound(size_t n) { return (double)n * (1.271 * log2((double)n) + 0.66); }

const rondo_protocol higham_przytycka_protocol = {
    .size = sizeof(rondo_protocol),
    .name = "higham-przytycka",
    .solves = ELECTED_KNOWS_MAXIMUM,
    .start = start,
    .receive = receive,
    .state_size = sizeof(struct higham_przytycka_state),
    .title = "Higham and Przytycka 1993",
    .provenance = SECONDARY,
    .bound_text = "1.271 n log n + 0.66n",
    .bound = bound,
};

static double late_bound(size_t n) {
  double each = 4;
  for (unsigned round = 3; round + 2 <= fibonacci_index(n); round += 2)
    each += 2 - (double)fibonacci(round - 1) / (double)(2 * fibonacci(round + 2));
  return (double)n * each;
}

const rondo_protocol late_promotion_protocol = {
    .size = sizeof(rondo_protocol),
    .name = "late-promotion",
    .solves = ELECTED_KNOWS_MAXIMUM,
    .start = start,
    .receive = receive,
    .state_size = sizeof(struct higham_przytycka_state),
    .context = &late_promotion_protocol,
    .title = "Late promotion",
    .provenance = "stand-in",
    .bound_text = "1.356 n log n + O(n)",
    .bound = late_bound,
};
