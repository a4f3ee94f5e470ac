/* Plays the pebble game for two nodes, and reads the paths off their trails. */
#include "base/util.h"
#include "topology/paths/hop_a_log.h"
#include "topology/paths/paths.h"

#include <inttypes.h>

/* The game has the source at 0, and is mirrored if the target is nearer the other way round. */
struct path_query {
  rondo_paths *paths;
  struct pebble_game game;
  bool mirrored;
};

static uint64_t subtract(uint64_t a, uint64_t b, uint64_t nodes) {
  return a >= b ? a - b : a + nodes - b;
}

static int64_t to_game(const struct path_query *query, uint64_t node) {
  uint64_t from = query->paths->from, nodes = query->paths->nodes;
  return (int64_t)(query->mirrored ? subtract(from, node, nodes) : subtract(node, from, nodes));
}

static uint64_t from_game(const struct path_query *query, uint64_t node) {
  uint64_t nodes = query->paths->nodes;
  return subtract(query->paths->from, query->mirrored ? node : nodes - node, nodes);
}

static rondo_status read_paths(struct path_query *query) {
  rondo_paths *paths = query->paths;
  struct pebble_game *game = &query->game;
  uint64_t *next = POOL_NEW(&paths->pool, uint64_t, game->jump_count * (game->most_hops + 1));
  TRY(pool_status(&paths->pool));
  if (game->adjacent) {
    VECTOR_PUSH(&paths->pool, &paths->list, (struct path){.hops = 1, .nodes = next});
    *next++ = paths->from;
    *next++ = paths->to;
  }
  FOR_PEBBLES(p, game) {
    if (p->colour != BLUE || !p->partner)
      continue;
    VECTOR_PUSH(&paths->pool, &paths->list,
                (struct path){.hops = pebble_path_hops(p), .nodes = next});
    *next++ = paths->from;
    for (int hop = 0; hop < p->hops; hop++)
      *next++ = from_game(query, p->trail[hop]);
    for (int hop = p->partner->hops; hop >= 0; hop--)
      *next++ = from_game(query, p->partner->trail[hop]);
    *next++ = paths->to;
  }
  return pool_status(&paths->pool);
}

static rondo_status finish_query(struct path_query *query) {
  rondo_paths *paths = query->paths;
  struct pebble_game *game = &query->game;
  FOR_PEBBLES(p, game) {
    if (!paths->unshortened && p->colour == BLUE && p->partner)
      game_shorten(game, p);
  }
  if (!settle_pebbles(game))
    return FAIL(RONDO_FAULTY,
                "found no full set of short paths from %" PRIu64 " to %" PRIu64 " among %" PRIu64
                " nodes; please report this",
                paths->from, paths->to, paths->nodes);
  for (size_t i = 0; i < paths->failed_count; i++)
    game_fail_node(game, to_game(query, paths->failed[i]));
  capture_loose_pebbles(game);
  return read_paths(query);
}

static struct pebble_game empty_game(uint64_t nodes, int64_t target, bool wraps) {
  return (struct pebble_game){.nodes = (int64_t)nodes,
                              .target = target,
                              .wraps = wraps,
                              .most_hops = MAX(4, log2_up(target) + (wraps ? 3 : 2))};
}

rondo_status paths_in_hyperring(rondo_paths *paths) {
  SCOPED_POOL(pool);
  struct path_query query = {.paths = paths};
  query.mirrored = subtract(paths->to, paths->from, paths->nodes) > paths->nodes / 2;
  query.game = empty_game(paths->nodes, to_game(&query, paths->to), true);
  TRY(game_set_up(&query.game, &pool, 0, paths->failed_count));
  hop_a_log(&query.game);
  return finish_query(&query);
}

rondo_status paths_in_semi_hyperring(rondo_paths *paths, uint64_t extra_jump) {
  SCOPED_POOL(pool);
  struct path_query query = {paths, empty_game(paths->nodes, (int64_t)paths->to, false), false};
  TRY(game_set_up(&query.game, &pool, (int64_t)extra_jump, paths->failed_count));
  compress_shr(&query.game, (struct ring_segment){0, query.game.target, +1, BLUE});
  return finish_query(&query);
}
