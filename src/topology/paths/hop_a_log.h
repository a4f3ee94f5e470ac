/* Ways to win the pebble game. */
#ifndef RONDO_TOPOLOGY_PATHS_HOP_A_LOG_H
#define RONDO_TOPOLOGY_PATHS_HOP_A_LOG_H

#include "topology/paths/pebble_game.h"

/* The nodes strictly between `origin` and `origin + direction * length`, seen as a semi hyper-ring
 * in which the pebbles of one colour stand still. */
struct ring_segment {
  int64_t origin, length;
  int direction;
  enum colour anchors;
};

void compress_shr(struct pebble_game *game, struct ring_segment segment);

/* For a ring whose target is at most half way round. */
void hop_a_log(struct pebble_game *game);

/* Captures the pebbles that those two left, and redoes the paths that are too long. */
bool settle_pebbles(struct pebble_game *game);

/* Lets each loose pebble try to capture the others. Returns how many are still loose. */
int capture_loose_pebbles(struct pebble_game *game);

#endif
