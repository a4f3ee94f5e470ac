#include "topology/paths/pebble_game.h"

#include "base/util.h"

#include <stdlib.h>
#include <string.h>

/* The nodes that a search may try at one length before it allows another hop. */
enum { SEARCH_EFFORT = 6, MOST_SPARE_HOPS = 5 };

/* Who visited a node: a pebble's index plus one, or one of these. */
enum { NOBODY = 0, BARRED = -1 };

struct pebble_visit {
  int64_t node;
  int visitor;
};

static size_t home_slot(const struct pebble_game *game, int64_t node) {
  return ((uint64_t)node * 0x9e3779b97f4a7c15 >> 40) & game->visit_mask;
}

static struct pebble_visit *find_visit(const struct pebble_game *game, int64_t node) {
  size_t slot = home_slot(game, node);
  while (game->visits[slot].visitor != NOBODY && game->visits[slot].node != node)
    slot = (slot + 1) & game->visit_mask;
  return &game->visits[slot];
}

static void mark(struct pebble_game *game, int64_t node, const struct pebble *pebble) {
  *find_visit(game, node) =
      (struct pebble_visit){node, pebble ? pebble - game->pebbles + 1 : BARRED};
}

/* Closes the gap behind it, so that later entries of the run stay reachable. */
static void unmark(struct pebble_game *game, int64_t node) {
  size_t mask = game->visit_mask, gap = find_visit(game, node) - game->visits;
  for (size_t slot = (gap + 1) & mask; game->visits[slot].visitor; slot = (slot + 1) & mask)
    if (((slot - home_slot(game, game->visits[slot].node)) & mask) >= ((slot - gap) & mask)) {
      game->visits[gap] = game->visits[slot];
      gap = slot;
    }
  game->visits[gap].visitor = NOBODY;
}

/* Puts a pebble on the last node of its trail, capturing whichever stands there. */
static void land(struct pebble_game *game, struct pebble *pebble) {
  int visitor = find_visit(game, pebble_node(pebble))->visitor;
  if (visitor == NOBODY) {
    mark(game, pebble_node(pebble), pebble);
  } else {
    pebble->partner = &game->pebbles[visitor - 1];
    pebble->partner->partner = pebble;
  }
}

static void list_jumps(struct pebble_game *game, int64_t extra_jump) {
  for (int64_t length = 1; length < game->nodes; length *= 2) {
    /* Round a ring, two lengths that add up to its size are the same cables. */
    int64_t rest = game->nodes - length;
    bool has_twin = game->wraps && is_power_of_two(rest);
    if (has_twin && rest < length)
      continue;
    game->jumps[game->jump_count++] = length;
    if (!has_twin || rest != length)
      game->jumps[game->jump_count++] = -length;
  }
  if (extra_jump) {
    game->jumps[game->jump_count++] = extra_jump;
    game->jumps[game->jump_count++] = -extra_jump;
  }
}

rondo_status game_set_up(struct pebble_game *game, struct pool *pool, int64_t extra_jump,
                         size_t failures) {
  list_jumps(game, extra_jump);
  int most_pebbles = 2 * game->jump_count;
  /* Trails are capped, so the table never fills; in practice it stays under a third full. */
  size_t slots = (size_t)1 << log2_up(most_pebbles * game->most_hops + 2 * failures + 3);
  int64_t *trails = POOL_NEW(pool, int64_t, most_pebbles * game->most_hops);
  game->pebbles = POOL_NEW(pool, struct pebble, most_pebbles);
  game->visits = POOL_NEW(pool, struct pebble_visit, slots);
  game->visit_mask = slots - 1;
  TRY(pool_status(pool));
  mark(game, 0, NULL);
  mark(game, game->target, NULL);

  for (int j = 0; j < game->jump_count; j++)
    for (enum colour colour = BLUE; colour <= GREEN; colour++) {
      int64_t node = game_step(game, colour == BLUE ? 0 : game->target, game->jumps[j]);
      if (node == 0 || node == game->target) {
        game->adjacent = true;
      } else if (node > 0) {
        struct pebble *pebble = &game->pebbles[game->pebble_count++];
        *pebble = (struct pebble){.colour = colour, .jump = game->jumps[j], .trail = trails};
        trails += game->most_hops;
        pebble->trail[0] = node;
        land(game, pebble);
      }
    }
  return RONDO_OK;
}

/* A gap as a sum of the fewest signed powers of two: its non-adjacent form. */
struct digits {
  uint64_t forward, backward;
  int hops;
};

static struct digits digits_of(const struct pebble_game *game, int64_t gap) {
  uint64_t half = (uint64_t)llabs(gap) / 2, triple_half = llabs(gap) + half;
  uint64_t all = half ^ triple_half, along = triple_half & all, against = half & all;
  /* A digit as large as the graph is no cable, and takes two. */
  int hops = __builtin_popcountll(all) + (all >> log2_up(game->nodes) != 0);
  return gap > 0 ? (struct digits){along, against, hops} : (struct digits){against, along, hops};
}

static struct digits digits_between(const struct pebble_game *game, int64_t from, int64_t to) {
  struct digits direct = digits_of(game, to - from);
  if (!game->wraps || direct.hops <= 1)
    return direct;
  struct digits round = digits_of(game, to - from + (to > from ? -game->nodes : game->nodes));
  return round.hops < direct.hops ? round : direct;
}

int game_distance(const struct pebble_game *game, int64_t from, int64_t to) {
  return digits_between(game, from, to).hops;
}

static void extend(struct pebble_game *game, struct pebble *pebble, int64_t node) {
  pebble->trail[++pebble->hops] = node;
  land(game, pebble);
}

bool game_hop(struct pebble_game *game, struct pebble *pebble, int64_t jump) {
  int64_t node = game_step(game, pebble_node(pebble), jump);
  if (node < 0 || pebble->hops + 1 >= game->most_hops)
    return false;
  int visitor = find_visit(game, node)->visitor;
  if (visitor == BARRED)
    return false;
  if (visitor != NOBODY) {
    const struct pebble *other = &game->pebbles[visitor - 1];
    if (!pebble_is_loose(other) || other->colour == pebble->colour || pebble_node(other) != node)
      return false;
  }
  extend(game, pebble, node);
  return true;
}

struct route_search {
  struct pebble_game *game;
  int64_t goal;
  int allowed, effort;
  bool retrying;
  int hops; /* once found */
  int64_t route[GAME_MAX_HOPS];
};

static bool search_on(struct route_search *search, int hops);

static bool try_jump(struct route_search *search, int hops, int64_t jump) {
  int64_t node = game_step(search->game, search->route[hops], jump);
  search->route[++hops] = node;
  search->hops = hops;
  if (node == search->goal)
    return true;
  if (node < 0 || hops == search->allowed || find_visit(search->game, node)->visitor != NOBODY)
    return false;
  for (int i = 1; i < hops; i++)
    if (search->route[i] == node)
      return false;
  return search_on(search, hops);
}

/* Pebbles crowd near the ends, so a route leaves by the largest digit and saves the next largest
 * for its arrival. If that failed, any order may do better. */
static uint64_t choose_digit(struct route_search *search, int hops, uint64_t digits) {
  if (!search->retrying && hops == 0)
    return UINT64_C(1) << (63 - __builtin_clzll(digits));
  if (search->retrying)
    for (int skip = random_below(&search->game->random, __builtin_popcountll(digits)); skip--;)
      digits &= digits - 1;
  return digits & -digits;
}

static bool try_digits(struct route_search *search, int hops, struct digits gap) {
  for (uint64_t left = gap.forward | gap.backward, digit; left; left ^= digit) {
    digit = choose_digit(search, hops, left);
    if (digit < (uint64_t)search->game->nodes &&
        try_jump(search, hops, gap.forward & digit ? (int64_t)digit : -(int64_t)digit))
      return true;
  }
  return false;
}

static bool try_any_jump(struct route_search *search, int hops) {
  struct pebble_game *game = search->game;
  int first = (int)random_below(&game->random, game->jump_count);
  for (int j = 0; j < game->jump_count && search->effort > 0; j++)
    if (try_jump(search, hops, game->jumps[(first + j) % game->jump_count]))
      return true;
  return false;
}

/* Depth first. Spare hops go into a detour at the start, which shifts all that follows. */
static bool search_on(struct route_search *search, int hops) {
  struct digits gap = digits_between(search->game, search->route[hops], search->goal);
  if (hops + gap.hops > search->allowed || search->effort-- <= 0)
    return false;
  if (hops == 0 && gap.hops < search->allowed)
    return try_any_jump(search, hops);
  /* A short gap has other sums that are as short, as 2 + 1 beside 4 - 1. */
  return try_digits(search, hops, gap) || (gap.hops <= 2 && try_any_jump(search, hops));
}

static bool find_route(struct route_search *search, struct pebble_game *game, int64_t from,
                       int64_t to, int most_hops) {
  search->game = game;
  search->goal = to;
  search->route[0] = from;
  int fewest = game_distance(game, from, to);
  for (int allowed = fewest; allowed <= MIN(most_hops, fewest + MOST_SPARE_HOPS); allowed++) {
    search->allowed = allowed;
    search->retrying = allowed > fewest;
    search->effort = SEARCH_EFFORT + allowed;
    if (search_on(search, 0))
      return true;
  }
  return false;
}

bool game_capture(struct pebble_game *game, struct pebble *pebble, struct pebble *other,
                  int most_hops) {
  struct route_search search;
  if (!find_route(&search, game, pebble_node(pebble), pebble_node(other),
                  most_hops - 2 - pebble->hops - other->hops))
    return false;
  for (int hop = 1; hop <= search.hops; hop++)
    extend(game, pebble, search.route[hop]);
  return true;
}

void game_lift(struct pebble_game *game, struct pebble *pebble) {
  struct pebble *pair[] = {pebble, pebble->partner};
  if (pebble->partner && pebble_path_hops(pebble) == 2)
    return;
  for (int i = 0; i < 2 && pair[i]; i++)
    for (pair[i]->partner = NULL; pair[i]->hops > 0; pair[i]->hops--)
      unmark(game, pebble_node(pair[i]));
  for (int i = 0; i < 2 && pair[i]; i++)
    mark(game, pair[i]->trail[0], pair[i]);
}

void game_shorten(struct pebble_game *game, struct pebble *pebble) {
  struct pebble *partner = pebble->partner;
  int hops = pebble->hops + partner->hops;
  if (game_distance(game, pebble->trail[0], partner->trail[0]) >= hops)
    return;
  int64_t old[2 * GAME_MAX_HOPS];
  memcpy(old, pebble->trail, pebble->hops * sizeof *old);
  for (int i = 0; i <= partner->hops; i++)
    old[hops - i] = partner->trail[i];
  game_lift(game, pebble);
  if (!game_capture(game, pebble, partner, MIN(hops + 1, game->most_hops)) &&
      hops + 2 <= game->most_hops)
    for (int hop = 1; hop <= hops; hop++)
      extend(game, pebble, old[hop]);
}

void game_fail_node(struct pebble_game *game, int64_t node) {
  int visitor = find_visit(game, node)->visitor;
  if (visitor > 0) {
    struct pebble *pair[] = {&game->pebbles[visitor - 1], game->pebbles[visitor - 1].partner};
    game_lift(game, pair[0]);
    for (int i = 0; i < 2 && pair[i]; i++)
      if (pair[i]->trail[0] == node) {
        pair[i]->removed = true;
        pair[i]->partner = NULL;
      }
  }
  mark(game, node, NULL);
}
