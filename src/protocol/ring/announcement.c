/* From any of the problems A to E to any other, in at most 2n more messages and time (Bodlaender
 * 1985, Theorem 4.1).
 *
 * Where some node learns the maximum, one lap does it: each node passes MAXIMUM on once, and the
 * maximum's owner becomes the leader. Where there is only a leader, its LEADER message names it to
 * all and gathers the maximum on the way, and MAXIMUM follows if A or C is wanted. */
#include "base/util.h"
#include "protocol/ring/wrapper.h"

/* These count from the inner protocol's last kind. */
enum { LEADER, MAXIMUM, OWN_KINDS };

static int kind_of(const rondo_node *node, int kind) { return node->kinds - OWN_KINDS + kind; }

static bool inner_finds_maximum(const rondo_node *node) {
  return wrapper_inner(node)->solves & (RONDO_GOAL_A | RONDO_GOAL_B | RONDO_GOAL_C);
}

/* The state's own word has a bit for each kind. */
static bool is_first_time(struct wrapper_state *state, int kind) {
  bool first = !(state->own >> kind & 1);
  state->own |= 1U << kind;
  return first;
}

static void spread_maximum(rondo_node *node, struct wrapper_state *state, uint64_t maximum) {
  rondo_node_know_maximum(node, maximum);
  if (inner_finds_maximum(node)) {
    rondo_node_know_leader(node, maximum);
    if (maximum == rondo_node_id(node))
      rondo_node_declare_leader(node);
  }
  if (is_first_time(state, MAXIMUM))
    RONDO_SEND(node, RONDO_RIGHT, kind_of(node, MAXIMUM), maximum);
}

static void on_leader(rondo_node *node, struct wrapper_state *state, uint64_t leader,
                      uint64_t maximum) {
  uint64_t id = rondo_node_id(node);
  rondo_node_know_leader(node, leader);
  if (leader != id)
    RONDO_SEND(node, RONDO_RIGHT, kind_of(node, LEADER), leader, MAX(maximum, id));
  else if (node->protocol->solves & (RONDO_GOAL_A | RONDO_GOAL_C))
    spread_maximum(node, state, maximum);
  else if (node->protocol->solves & RONDO_GOAL_B)
    rondo_node_know_maximum(node, maximum);
}

static void on_inner_fact(rondo_node *inner, enum fact fact, uint64_t value) {
  rondo_node *node = inner->outer;
  if (inner_finds_maximum(node)) {
    if (fact == FACT_MAXIMUM)
      spread_maximum(node, inner->owner, value);
  } else if (fact == FACT_IS_LEADER && is_first_time(inner->owner, LEADER)) {
    uint64_t id = rondo_node_id(node);
    rondo_node_declare_leader(node);
    RONDO_SEND(node, RONDO_RIGHT, kind_of(node, LEADER), id, id);
  }
}

static rondo_node nest(rondo_node *node, struct wrapper_state *state) {
  rondo_node inner = ring_node_nest(node, wrapper_inner(node), state);
  inner.report = on_inner_fact;
  return inner;
}

static void start(rondo_node *node, void *memory) {
  struct wrapper_state *state = memory;
  rondo_node inner = nest(node, state);
  inner.protocol->start(&inner, state->inner);
}

static void receive(rondo_node *node, void *memory, const rondo_message *message) {
  struct wrapper_state *state = memory;
  if (message->kind == kind_of(node, MAXIMUM)) {
    spread_maximum(node, state, message->words[0]);
  } else if (message->kind == kind_of(node, LEADER)) {
    on_leader(node, state, message->words[0], message->words[1]);
  } else {
    rondo_node inner = nest(node, state);
    inner.protocol->receive(&inner, state->inner, message);
  }
}

rondo_status wrap_announcement(struct pool *pool, rondo_goal goal,
                               const rondo_protocol **protocol) {
  const rondo_protocol *inner = *protocol;
  if (inner->anonymous)
    return FAIL(RONDO_INVALID, "%s runs on an anonymous ring, which has no ids to announce",
                inner->name);
  int count = protocol_kinds(inner);
  const char **kinds = POOL_NEW(pool, const char *, count + OWN_KINDS + 1);
  struct wrapper *wrapper = wrapper_make(pool, inner, goal);
  TRY(pool_status(pool));
  for (int kind = 0; kind < count; kind++)
    kinds[kind] = inner->kinds && inner->kinds[0] ? inner->kinds[kind] : "";
  kinds[count + LEADER] = "LEADER";
  kinds[count + MAXIMUM] = "MAXIMUM";
  wrapper->protocol.kinds = kinds;
  wrapper->protocol.start = start;
  wrapper->protocol.receive = receive;
  *protocol = &wrapper->protocol;
  return RONDO_OK;
}
