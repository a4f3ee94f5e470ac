/* The library's side of <rondo/protocol.h>.
 *
 * A host is whatever runs nodes: the simulator, or a real process. It points `position` and
 * `memory` at one node, and calls ring_node_start or ring_node_deliver. What the node sends and
 * finds out comes back through two functions. A protocol that wraps another runs it on a copy of
 * its own rondo_node, with those two functions replaced. */
#ifndef RONDO_PROTOCOL_RING_RING_NODE_H
#define RONDO_PROTOCOL_RING_RING_NODE_H

#include "protocol/ring/envelope.h"

enum fact {
  FACT_IS_LEADER,
  FACT_MAXIMUM,
  FACT_LEADER,
  FACT_ANSWER,
  FACT_CONTENDS,
  FACT_WITHDRAWS,
  FACT_COUNT
};

/* What is fixed before a run starts. The arrays are by position, and may be NULL. */
struct run_parameters {
  size_t nodes;
  uint64_t seed;
  double epsilon;
  const char *coins;
  const bool *contenders;
  const uint64_t *inputs;
};

/* All that a node remembers. It starts zeroed, but for the id. */
struct ring_node_memory {
  uint64_t id;
  struct envelope *held;
  uint32_t clock; /* the host's */
  uint32_t draws : 24, started : 1, facts : 7;
  uint64_t state[];
};

static inline size_t ring_node_memory_size(const rondo_protocol *protocol) {
  return sizeof(struct ring_node_memory) + (protocol->state_size + 7) / 8 * 8;
}

struct ring_node_host {
  struct run_parameters given;
  struct envelope_store store;
  size_t position;
  struct ring_node_memory *memory;
  bool holds;         /* the message in hand */
  const char *misuse; /* the rule that a node broke, after which the run means nothing */
};

/* `message->from` is the side from which it will arrive. */
typedef void ring_sender(rondo_node *node, const rondo_message *message);
typedef void ring_reporter(rondo_node *node, enum fact fact, uint64_t value);

struct rondo_node {
  const rondo_protocol *protocol;
  int kinds;
  struct ring_node_host *host;
  bool is_chosen; /* contends, whatever the run's parameters say */
  ring_sender *send;
  ring_reporter *report;
  rondo_node *outer; /* the node that wraps this one, if any */
  void *owner;       /* for `send` and `report` */
};

static inline size_t ring_neighbour(size_t nodes, size_t position, rondo_side side) {
  if (side == RONDO_RIGHT)
    return position + 1 < nodes ? position + 1 : 0;
  return (position ? position : nodes) - 1;
}

/* At least 1. */
int protocol_kinds(const rondo_protocol *protocol);

/* Copies a caller's protocol, and checks that it can be run. */
rondo_status protocol_read(rondo_protocol *ours, const rondo_protocol *theirs);

rondo_node ring_node_make(const rondo_protocol *protocol, struct ring_node_host *host,
                          ring_sender *send, ring_reporter *report, void *owner);

/* A node for running `inner`, whose messages and facts pass to `outer` until told otherwise. */
rondo_node ring_node_nest(rondo_node *outer, const rondo_protocol *inner, void *owner);

/* A `report` for a protocol whose findings do not count. */
void ring_node_ignore_fact(rondo_node *node, enum fact fact, uint64_t value);

/* Does nothing to a node that has started. */
void ring_node_start(rondo_node *node);

/* Takes over the envelope. */
void ring_node_deliver(rondo_node *node, struct envelope *envelope);

/* Fails if a node broke a rule or memory ran out. */
rondo_status ring_node_status(const rondo_node *node);

/* Whether a node that may contend does so, when `expected` of all the nodes should. */
bool ring_node_tosses_to_contend(rondo_node *node, double expected);

/* Section 4 of Abrahamson, Adler, Higham and Kirkpatrick (1988): with this many contenders
 * expected, there is none with a chance of at most epsilon. That chance is the second function. */
double expected_contenders(size_t nodes, double epsilon);
double chance_of_no_contender(size_t nodes, double expected);

#endif
