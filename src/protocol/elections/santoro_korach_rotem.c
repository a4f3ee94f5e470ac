/* Santoro, Korach and Rotem (1982): stages with feedback, and about 1.89 n log n messages.
 *
 * A candidate votes for the larger of its two rivals, if that beats it, and needs the votes of both
 * to go on. Survivors are then at least three candidates apart, and a stage costs at most 3n.
 * Refusals are never sent: a loser finds out when the next stage's ID reaches it. */
#include "protocol/elections/elections.h"

enum { ID, YES };
static const char *const kinds[] = {"ID", "YES", NULL};

struct santoro_korach_rotem_state {
  struct both_sides heard;
  enum { VOTING, WAITING, PASSIVE } step;
};

static void begin_stage(rondo_node *node, void *memory) {
  struct santoro_korach_rotem_state *state = memory;
  state->step = VOTING;
  send_both_ways(node, ID, rondo_node_id(node));
}

static void vote(rondo_node *node, struct santoro_korach_rotem_state *state) {
  uint64_t id = rondo_node_id(node), rival = both_sides_larger(&state->heard);
  if (rival == id)
    elect_knowing(node, id);
  for (rondo_side side = RONDO_LEFT; side <= RONDO_RIGHT; side++)
    if (rival > id && state->heard.value[side] == rival)
      RONDO_SEND(node, side, YES, rival);
  state->step = WAITING;
}

static void receive(rondo_node *node, void *memory, const rondo_message *message) {
  struct santoro_korach_rotem_state *state = memory;
  if (state->step == WAITING && message->kind == ID && !state->heard.heard[message->from])
    state->step = PASSIVE;
  if (state->step == PASSIVE) {
    if (message->kind == ID || message->words[0] != rondo_node_id(node))
      rondo_node_forward(node, message);
  } else if (both_sides_heard(node, &state->heard, message)) {
    if (state->step == VOTING)
      vote(node, state);
    else
      begin_stage(node, state);
  }
}

static double bound(size_t n) {
  double per_node = 5;
  for (size_t left = n; left >= 3; left /= 3)
    per_node += 3;
  return per_node * (double)n;
}

const rondo_protocol santoro_korach_rotem_protocol = {
    .size = sizeof(rondo_protocol),
    .name = "santoro-korach-rotem",
    .solves = ELECTED_OWNS_MAXIMUM,
    .start = begin_stage,
    .receive = receive,
    .state_size = sizeof(struct santoro_korach_rotem_state),
    .kinds = kinds,
    .bidirectional = true,
    .title = "Santoro, Korach and Rotem 1982",
    .provenance = SECONDARY,
    .bound_text = "3n floor(log3 n) + 5n",
    .bound = bound,
    .bound_is_proved = true,
};
