/* The pebble game of Altman, Igarashi and Motegi, on a hyper-ring or a semi hyper-ring.
 *
 * Blue pebbles start on the neighbours of node 0, and green ones on those of the target. A pebble
 * hops along cables, never onto a node that any pebble has visited, except to capture a pebble of
 * the other colour where it stands. So the trails of a captured pair form a path, and all such
 * paths are disjoint. Only visited nodes are stored, so the graph can be of any size. */
#ifndef RONDO_TOPOLOGY_PATHS_PEBBLE_GAME_H
#define RONDO_TOPOLOGY_PATHS_PEBBLE_GAME_H

#include "base/pool.h"
#include "base/random.h"

#include <stdint.h>

enum { GAME_MAX_JUMPS = 128, GAME_MAX_HOPS = 66 };

enum colour { BLUE, GREEN };

struct pebble {
  enum colour colour;
  int64_t jump;           /* from its end of the path to where it started */
  struct pebble *partner; /* once captured */
  bool removed;           /* it started on a failed node */
  int hops;
  int64_t *trail; /* hops + 1 nodes */
};

struct pebble_game {
  int64_t nodes, target;
  bool wraps;    /* a ring and not a row */
  int most_hops; /* of a whole path */
  bool adjacent; /* a cable joins the ends, which is a path without pebbles */
  int jump_count, pebble_count;
  int64_t jumps[GAME_MAX_JUMPS];
  struct pebble *pebbles;
  struct pebble_visit *visits; /* a hash table */
  size_t visit_mask;
  struct random random; /* always starts alike, so the same query gives the same paths */
};

#define FOR_PEBBLES(p, game) \
  for (struct pebble * (p) = (game)->pebbles; (p) < (game)->pebbles + (game)->pebble_count; (p)++)

static inline int64_t pebble_node(const struct pebble *p) { return p->trail[p->hops]; }
static inline bool pebble_is_loose(const struct pebble *p) { return !p->partner && !p->removed; }

/* The length of the path of a captured pebble. */
static inline int pebble_path_hops(const struct pebble *p) {
  return p->hops + p->partner->hops + 2;
}

/* Places the pebbles in a game whose first four fields are set, and captures those that share a
 * node. A row may have an `extra_jump`. Leaves room for `failures` failed nodes. */
rondo_status game_set_up(struct pebble_game *game, struct pool *pool, int64_t extra_jump,
                         size_t failures);

/* Where a jump leads, or -1 if that is off the row. */
static inline int64_t game_step(const struct pebble_game *game, int64_t node, int64_t jump) {
  node += jump;
  if (node >= 0 && node < game->nodes)
    return node;
  return !game->wraps ? -1 : node < 0 ? node + game->nodes : node - game->nodes;
}

/* The hops between two nodes of a graph without pebbles, counting jumps of a power of two one way
 * round. */
int game_distance(const struct pebble_game *game, int64_t from, int64_t to);

/* Makes one hop, which may capture, if the rules allow it. */
bool game_hop(struct pebble_game *game, struct pebble *pebble, int64_t jump);

/* Captures `other` in as few hops as a short search finds, unless the path would then be longer
 * than `most_hops`. */
bool game_capture(struct pebble_game *game, struct pebble *pebble, struct pebble *other,
                  int most_hops);

/* Takes a pebble, and its partner if it has one, back to where they started. */
void game_lift(struct pebble_game *game, struct pebble *pebble);

/* Gives a captured pair a shorter path, if a search finds one. */
void game_shorten(struct pebble_game *game, struct pebble *pebble);

/* Bars a node, and lifts or removes the pebbles that have been there. */
void game_fail_node(struct pebble_game *game, int64_t node);

#endif
