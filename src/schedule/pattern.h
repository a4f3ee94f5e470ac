/* An algorithm's moves on a network, for any size of message.
 *
 * A move carries a share of one block over one cable, in a numbered step. It reads what its sender
 * held before that step, and the moves of a step land in their order.
 *
 * What arrives replaces the receiver's value, or is reduced into it, or is kept apart as a term of
 * a fold. A fold of K terms is a plain loop over lanes 1 to K, from left to right. It happens once
 * K - 1 of them have landed: the rank's own value stands in for the other, and the result replaces
 * it. So the order of a fold does not depend on the order in which its terms came. */
#ifndef RONDO_SCHEDULE_PATTERN_H
#define RONDO_SCHEDULE_PATTERN_H

#include "schedule/call.h"
#include "schedule/network.h"

/* Shares are counted in these parts of a block. Every number up to 18 divides it. */
#define WHOLE_BLOCK 735134400u

enum { PATTERN_MAX_MOVES = 1 << 23, NO_PORT = -1 };

enum __attribute__((packed)) action { ACTION_COPY, ACTION_REDUCE, ACTION_FOLD };

struct share {
  uint32_t start, end;
};
#define WHOLE_SHARE ((struct share){0, WHOLE_BLOCK})

/* Parts `first` up to `end` of `parts` equal ones. */
struct share share_of(uint64_t first, uint64_t end, uint64_t parts);

/* A rank's own copy of the vector is lane 0. A rank that relays a partial result for others keeps
 * it apart, in another lane. In a symmetric pattern or on a route, that is numbered 1 + the rank
 * that the result came from. */
struct lanes {
  uint16_t from, to;
  uint16_t terms; /* the K of ACTION_FOLD */
};

struct move {
  int step;
  int from, to;
  int port; /* at the sender; NO_PORT until a move between strangers is routed */
  int block;
  struct share share;
  struct lanes lanes;
  enum action action;
};

struct pattern {
  struct pool pool;
  const struct network *network;
  rondo_status status; /* why a move could not be added */

  /* What the algorithm is asked for. */
  int ranks, root;
  int radix;            /* the K of kary:K */
  const size_t *starts; /* as in struct call; only while building */
  bool may_route;
  bool will_mirror; /* so each move will count twice */

  /* What it makes. */
  int blocks;     /* 1, N or N * N */
  bool symmetric; /* each move stands for its shifts by every element of the group */
  int period;     /* steps between one segment and the next; 0 leaves it to the planner */
  VECTOR(struct move) moves;

  /* Set by pattern_finish. */
  int steps;
  size_t *first_move; /* by step, and one more */
  bool routed;

  VECTOR(int) weights; /* by move; only in a copy that pattern_with_weights made */
};

/* Fails at once if that many moves would be too many. */
rondo_status pattern_expect(const struct pattern *pattern, double moves);

/* Fails if there are more ranks than an algorithm can afford. */
rondo_status pattern_limit_ranks(const struct pattern *pattern, int most);

void pattern_add(struct pattern *pattern, struct move move);

/* The move that copies a share of a block over an arc; the second also adds it. */
struct move move_over(const struct pattern *pattern, int step, int arc, int block,
                      struct share share);
void pattern_copy(struct pattern *pattern, int step, int arc, int block, struct share share);

/* Moves a whole block between two ranks, which need not be neighbours. */
void pattern_send(struct pattern *pattern, int step, int from, int to, int block,
                  enum action action);

/* Makes a move carry one term of a fold, counted from 0. The rank that the term starts from has it
 * as its own value, and a rank that does not fold it only passes it on. */
struct term {
  int index, count;
  bool starts_here, is_folded;
};
struct move move_of_term(struct move move, struct term term);

/* The number of steps so far. */
int pattern_length(const struct pattern *pattern);

/* Runs the pattern backwards, in time and along every cable. This turns spreading into
 * collecting: a broadcast into a reduce, or a scatter into a gather. */
void pattern_reverse(struct pattern *pattern, enum action action);

/* Puts the reversed pattern, as a reduction, before the pattern itself. */
void pattern_mirror(struct pattern *pattern);

/* Replaces each move between strangers with hops along a shortest path. */
rondo_status pattern_route(struct pattern *pattern, rondo_collective collective);

/* Replaces each move of a symmetric pattern with all that it stands for. */
void pattern_expand(struct pattern *pattern);

/* Sorts the moves by step and drops empty steps. */
rondo_status pattern_finish(struct pattern *pattern);

/* A move of a symmetric pattern, shifted by an element of the group. */
static inline struct move move_shifted(const struct pattern *pattern, struct move move, int by) {
  const rondo_topology *t = pattern->network->topology;
  int ranks = pattern->ranks;
  move.from = cayley_add(t, move.from, by);
  move.to = port_peer(t, move.from, move.port);
  if (move.lanes.from)
    move.lanes.from = (uint16_t)(1 + cayley_add(t, move.lanes.from - 1, by));
  if (move.lanes.to)
    move.lanes.to = (uint16_t)(1 + cayley_add(t, move.lanes.to - 1, by));
  if (pattern->blocks == ranks)
    move.block = cayley_add(t, move.block, by);
  else if (pattern->blocks > ranks)
    move.block =
        cayley_add(t, move.block / ranks, by) * ranks + cayley_add(t, move.block % ranks, by);
  return move;
}

static inline int move_arc(const struct pattern *pattern, const struct move *move) {
  return port_arc(pattern->network->topology, move->from, move->port);
}

/* A link is an arc, or in a symmetric pattern one port of every node. */
static inline int pattern_links(const struct pattern *pattern) {
  const rondo_topology *t = pattern->network->topology;
  return pattern->symmetric ? topology_degree(t, 0) : 2 * t->cables;
}
static inline int move_link(const struct pattern *pattern, const struct move *move) {
  return pattern->symmetric ? move->port : move_arc(pattern, move);
}

/* A block's size as a multiple of the mean, while building. */
double pattern_block_weight(const struct pattern *pattern, int block);

/* Copies a finished pattern, and gives each move of the copy the weight of what it carries. A move
 * whose share has several weights becomes a move for each. The copy's pool needs freeing. */
rondo_status pattern_with_weights(const struct pattern *pattern, struct pattern *weighted);

#endif
