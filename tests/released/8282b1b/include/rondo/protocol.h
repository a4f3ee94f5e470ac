/* Writing an algorithm for a ring. See docs/elections.md and examples/ring_algorithm.c.
 *
 * An algorithm is a state machine: every node runs `start` once, and then `receive` for each
 * message. Links are reliable and keep their order, but may take any time. The two functions may
 * touch only their state and their node, so that a run can be repeated, searched, or spread over
 * real processes. <rondo/election.h> runs them. */
#ifndef RONDO_PROTOCOL_H
#define RONDO_PROTOCOL_H

#include <rondo/status.h>

#include <stdbool.h>
#include <stdint.h>

/* The node on which a function is running. Valid until that function returns. */
typedef struct rondo_node rondo_node;

/* On a unidirectional ring, messages go to the right. */
typedef enum rondo_side { RONDO_LEFT = 0, RONDO_RIGHT = 1 } rondo_side;

static inline rondo_side rondo_opposite(rondo_side side) {
  return side == RONDO_LEFT ? RONDO_RIGHT : RONDO_LEFT;
}

enum { RONDO_MOST_KINDS = 64, RONDO_MOST_WORDS = 2048 };

/* A message that has arrived. Only the library makes these. */
typedef struct rondo_message {
  rondo_side from;
  int kind;
  size_t length; /* of `words` */
  const uint64_t *words;
} rondo_message;

/* What must hold when the ring falls silent. A to E are the problems of Bodlaender (1985). */
typedef enum rondo_goal {
  RONDO_GOAL_A = 1,          /* Every node knows the maximum id. */
  RONDO_GOAL_B = 2,          /* Some node knows the maximum. */
  RONDO_GOAL_C = 4,          /* The node with the maximum knows that it has it. */
  RONDO_GOAL_D = 8,          /* Exactly one node has declared itself leader. */
  RONDO_GOAL_E = 16,         /* As D, and every node knows the leader's id. */
  RONDO_GOAL_ATTRITION = 32, /* One contender is left. The simulator stops the run there. */
  RONDO_GOAL_SOLITUDE = 64,  /* Every contender answers 1 if it is the only one, or else 0. */
  RONDO_GOAL_VALUE = 128     /* Every node answers the `fold` of all inputs. */
} rondo_goal;

/* Only `size`, `name`, `solves`, `start` and `receive` are needed. */
typedef struct rondo_protocol {
  size_t size; /* sizeof(rondo_protocol) */
  const char *name;
  unsigned solves; /* rondo_goal values, joined with | */

  /* `state` is `state_size` bytes, aligned to 8 and zero at first. It must hold no pointers to
   * itself or to messages. A node that did not start by itself starts before its first message. */
  void (*start)(rondo_node *node, void *state);
  void (*receive)(rondo_node *node, void *state, const rondo_message *message);
  size_t state_size;
  const char *const *kinds; /* names of message kinds 0, 1, ..., then NULL; NULL if there is one */
  const void *context;      /* for rondo_node_context */

  /* The model. A node that steps outside it fails the run with RONDO_INVALID. */
  bool bidirectional;
  bool anonymous; /* nodes have no ids */
  bool knows_size;
  bool randomized;
  bool larger_first;              /* nodes that start together do so from the largest id down */
  size_t least_nodes, most_nodes; /* 0 sets no limit */

  const char *title;      /* such as "Chang and Roberts 1979" */
  const char *provenance; /* how closely the rules follow the publication */
  const char *bound_text;
  double (*bound)(size_t nodes); /* the most messages */
  bool bound_is_proved;          /* if so, a run that sends more is a fault */

  /* An algorithm that may fail accepts an epsilon below `epsilon_limit`. */
  double epsilon_limit;
  double (*deadlock_chance)(size_t nodes, double epsilon);

  uint64_t (*fold)(uint64_t a, uint64_t b); /* for RONDO_GOAL_VALUE */
} rondo_protocol;

/* What a node is given: its id, unless anonymous; the ring's size, if it knows it; its input to
 * the function that is being evaluated; and the protocol's `context`. */
RONDO_API uint64_t rondo_node_id(rondo_node *node);
RONDO_API size_t rondo_node_ring_size(rondo_node *node);
RONDO_API uint64_t rondo_node_input(rondo_node *node);
RONDO_API const void *rondo_node_context(rondo_node *node);

/* Sends a copy of `length` words to a neighbour. */
RONDO_API void rondo_node_send(rondo_node *node, rondo_side to, int kind, const uint64_t *words,
                               size_t length);

/* The same, in C, with the words listed: RONDO_SEND(node, RONDO_RIGHT, PROBE, id, hops). */
#define RONDO_SEND(node, to, kind, ...)                            \
  rondo_node_send(node, to, kind, (const uint64_t[]){__VA_ARGS__}, \
                  sizeof((const uint64_t[]){__VA_ARGS__}) / sizeof(uint64_t))

/* Sends a message on, unchanged, in the direction in which it was going. */
RONDO_API void rondo_node_forward(rondo_node *node, const rondo_message *message);

/* Puts off the message that is being received. Held messages are offered again, oldest first,
 * whenever the node has taken another. */
RONDO_API void rondo_node_hold(rondo_node *node);

/* A fair coin, and a uniform number in [0, bound). Both follow from the run's seed. */
RONDO_API bool rondo_node_coin(rondo_node *node);
RONDO_API uint64_t rondo_node_draw(rondo_node *node, uint64_t bound);

/* Whether this node is one of the run's contenders: all nodes are, unless the run names a number
 * of them or an epsilon. Ask once, in `start`. A contender that gives up withdraws. */
RONDO_API bool rondo_node_contends(rondo_node *node);
RONDO_API void rondo_node_withdraw(rondo_node *node);

/* What a node has found out. The goals are judged by these calls, and repeating one is harmless. */
RONDO_API void rondo_node_declare_leader(rondo_node *node);
RONDO_API void rondo_node_know_maximum(rondo_node *node, uint64_t id);
RONDO_API void rondo_node_know_leader(rondo_node *node, uint64_t id);
RONDO_API void rondo_node_answer(rondo_node *node, uint64_t value);

#endif
