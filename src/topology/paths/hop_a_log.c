/* CompressSHR and Hop-a-log, from Altman, Igarashi and Motegi, "Fast and dependable communication
 * in hyper-rings". The paper sketches the moves, so their details are reconstructed;
 * README.md lists the departures.
 *
 * In a segment whose anchors stand 1, 2, 4, ... nodes from its origin, the farthest anchor is
 * captured and all other pebbles hop past it, which halves the segment. Hop-a-log cuts the ring
 * into segments about as long as the distance D between the ends, so a pebble needs about log D
 * hops. pebble_game.c refuses any move against the rules, so a corner case that the sketch misses
 * leaves a loose pebble, never a wrong path. */
#include "topology/paths/hop_a_log.h"

#include "base/util.h"

#include <stdlib.h>

enum { MOST_EXCHANGES = 100000 };

/* How far into a segment a loose pebble stands, or 0 if it is not in play there. */
static int64_t depth(const struct pebble_game *game, struct ring_segment segment,
                     const struct pebble *p) {
  int64_t offset = (pebble_node(p) - segment.origin) * segment.direction;
  if (offset < 0)
    offset += game->nodes;
  return pebble_is_loose(p) && offset < segment.length ? offset : 0;
}

struct pebble_list {
  int count;
  struct pebble *items[GAME_MAX_JUMPS];
};

/* The nearest pebble beyond `mark`, or else the nearest before it. */
static struct pebble *choose_captor(const struct pebble_game *game, struct ring_segment segment,
                                    const struct pebble_list *movers, int64_t mark) {
  struct pebble *best = NULL;
  int64_t best_gap = INT64_MAX;
  for (int i = 0; i < movers->count; i++) {
    int64_t at = depth(game, segment, movers->items[i]);
    int64_t gap = at > mark ? at - mark : segment.length + (mark - at);
    if (at && gap < best_gap) {
      best = movers->items[i];
      best_gap = gap;
    }
  }
  return best;
}

static struct pebble *take_farthest(const struct pebble_game *game, struct ring_segment segment,
                                    struct pebble_list *anchors) {
  int best = 0;
  for (int i = 1; i < anchors->count; i++)
    if (depth(game, segment, anchors->items[i]) > depth(game, segment, anchors->items[best]))
      best = i;
  struct pebble *farthest = anchors->items[best];
  anchors->items[best] = anchors->items[--anchors->count];
  return farthest;
}

/* Takes the longest free hop that ends between the origin and `mark`. */
static void hop_past(struct pebble_game *game, struct ring_segment segment, struct pebble *p,
                     int64_t mark) {
  int64_t at = depth(game, segment, p);
  if (at > mark)
    for (int64_t length = (INT64_C(1) << log2_up(at)) / 2; at - length < mark; length /= 2)
      if (game_hop(game, p, -segment.direction * length))
        return;
}

void compress_shr(struct pebble_game *game, struct ring_segment segment) {
  struct pebble_list anchors, movers;
  anchors.count = movers.count = 0;
  FOR_PEBBLES(p, game) {
    struct pebble_list *side = p->colour == segment.anchors ? &anchors : &movers;
    if (depth(game, segment, p))
      side->items[side->count++] = p;
  }
  while (anchors.count > 0) {
    struct pebble *anchor = take_farthest(game, segment, &anchors);
    int64_t mark = depth(game, segment, anchor);
    struct pebble *captor = choose_captor(game, segment, &movers, mark);
    if (!mark || !captor)
      return;
    for (int i = 0; i < movers.count; i++)
      if (movers.items[i] != captor)
        hop_past(game, segment, movers.items[i], mark);
    game_capture(game, captor, anchor, game->most_hops);
  }
}

/* Moves the blue pebbles just behind the source to just beyond the target. The one at -reach
 * stays, since it would land on the one at +reach, and takes the green pebble beside it. */
static void cross_over(struct pebble_game *game, int64_t reach) {
  FOR_PEBBLES(p, game) {
    if (p->colour == BLUE && pebble_is_loose(p) && p->jump < 0 && p->jump > -reach)
      game_hop(game, p, 2 * reach);
  }
}

/* Far from the ends, the two pebbles of one jump stand D apart with nothing between them. */
static void capture_far_pairs(struct pebble_game *game) {
  FOR_PEBBLES(green, game) {
    if (green == game->pebbles)
      continue;
    struct pebble *blue = green - 1;
    if (blue->jump == green->jump && pebble_is_loose(blue) && pebble_is_loose(green))
      game_capture(game, blue, green, game->most_hops);
  }
}

void hop_a_log(struct pebble_game *game) {
  int64_t distance = game->target, reach = INT64_C(1) << log2_up(distance);
  compress_shr(game, (struct ring_segment){0, distance, +1, BLUE}); /* the paper's A */
  if (reach < game->nodes / 4) {
    cross_over(game, reach);
    compress_shr(game,
                 (struct ring_segment){distance, MAX(2 * reach - distance, reach + 1), +1, GREEN});
    capture_far_pairs(game); /* B, C, C' and E */
  } else {
    compress_shr(game, (struct ring_segment){0, game->nodes - distance, -1, BLUE}); /* all is E */
  }
}

int capture_loose_pebbles(struct pebble_game *game) {
  int loose = 0;
  FOR_PEBBLES(p, game) {
    if (p->colour != BLUE || !pebble_is_loose(p))
      continue;
    FOR_PEBBLES(other, game) {
      if (other->colour == GREEN && pebble_is_loose(other) &&
          game_capture(game, p, other, game->most_hops))
        break;
    }
    loose += pebble_is_loose(p);
  }
  return loose;
}

/* Paths block each other where pebbles crowd, so a partner is the likelier the nearer it is round
 * the ring. */
static uint64_t exchange_weight(const struct pebble_game *game, const struct pebble *a,
                                const struct pebble *b) {
  int64_t gap = llabs(a->trail[0] - b->trail[0]);
  int span = log2_up(MIN(gap, game->nodes - gap)) - log2_up(game->target);
  return 1 + (UINT64_C(4096) >> MIN(MAX(2 * span, 0), 13));
}

/* A random loose pebble takes a partner in its reach from another, which is then loose instead. */
static void exchange(struct pebble_game *game) {
  struct random *random = &game->random;
  struct pebble *loose = NULL, *other = NULL;
  uint64_t seen = 0;
  FOR_PEBBLES(p, game) {
    if (pebble_is_loose(p) && random_below(random, ++seen) == 0)
      loose = p;
  }
  seen = 0;
  FOR_PEBBLES(p, game) {
    if (!loose || p->colour == loose->colour || !p->partner || pebble_path_hops(p) == 2 ||
        game_distance(game, loose->trail[0], p->trail[0]) + 2 > game->most_hops)
      continue;
    uint64_t weight = exchange_weight(game, loose, p);
    seen += weight;
    if (random_below(random, seen) < weight)
      other = p;
  }
  if (other) {
    game_lift(game, other);
    game_capture(game, loose, other, game->most_hops);
  }
}

bool settle_pebbles(struct pebble_game *game) {
  FOR_PEBBLES(p, game) {
    if (!p->partner || pebble_path_hops(p) > game->most_hops)
      game_lift(game, p);
  }
  for (int exchanges = 0; capture_loose_pebbles(game) > 0; exchanges++) {
    if (exchanges == MOST_EXCHANGES)
      return false;
    exchange(game);
  }
  return true;
}
