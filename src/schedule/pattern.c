#include "schedule/pattern.h"

#include "base/util.h"

#include <string.h>

struct share share_of(uint64_t first, uint64_t end, uint64_t parts) {
  return (struct share){(uint32_t)scale(WHOLE_BLOCK, first, parts),
                        (uint32_t)scale(WHOLE_BLOCK, end, parts)};
}

rondo_status pattern_expect(const struct pattern *pattern, double moves) {
  if (moves * (1 + pattern->will_mirror) > PATTERN_MAX_MOVES)
    return FAIL(RONDO_TOO_LARGE, "on %s it needs more than the limit of %d transfers",
                pattern->network->topology->name, PATTERN_MAX_MOVES);
  return RONDO_OK;
}

rondo_status pattern_limit_ranks(const struct pattern *pattern, int most) {
  return pattern->ranks > most ? FAIL(RONDO_TOO_LARGE, "it is limited to %d ranks", most)
                               : RONDO_OK;
}

void pattern_add(struct pattern *pattern, struct move move) {
  if (pattern->status == RONDO_OK)
    pattern->status = pattern_expect(pattern, (double)pattern->moves.count + 1);
  if (pattern->status == RONDO_OK)
    VECTOR_PUSH(&pattern->pool, &pattern->moves, move);
}

struct move move_over(const struct pattern *pattern, int step, int arc, int block,
                      struct share share) {
  const rondo_topology *t = pattern->network->topology;
  return (struct move){.step = step,
                       .from = arc_tail(t, arc),
                       .to = arc_head(t, arc),
                       .port = arc_port(t, arc),
                       .block = block,
                       .share = share};
}

void pattern_copy(struct pattern *pattern, int step, int arc, int block, struct share share) {
  pattern_add(pattern, move_over(pattern, step, arc, block, share));
}

/* The port of the fastest cable from one node to another. */
static int port_towards(const struct network *network, int from, int to) {
  const rondo_topology *t = network->topology;
  int best = NO_PORT;
  for (int port = 0; port < topology_degree(t, from) && (best == NO_PORT || network->by_cable);
       port++)
    if (port_peer(t, from, port) == to &&
        (best == NO_PORT ||
         arc_rate(network, port_arc(t, from, port)) > arc_rate(network, port_arc(t, from, best))))
      best = port;
  return best;
}

void pattern_send(struct pattern *pattern, int step, int from, int to, int block,
                  enum action action) {
  if (pattern->status != RONDO_OK)
    return;
  /* Blocks tend to go in runs, and a node may have thousands of ports to look through. */
  const struct move *moves = pattern->moves.items;
  size_t count = pattern->moves.count;
  bool repeats = count > 0 && moves[count - 1].from == from && moves[count - 1].to == to;
  int port = repeats ? moves[count - 1].port : port_towards(pattern->network, from, to);
  if (port == NO_PORT && !pattern->may_route)
    pattern->status = FAIL(RONDO_INVALID, "no cable joins ranks %d and %d", from, to);
  pattern->routed |= port == NO_PORT;
  pattern_add(pattern, (struct move){step, from, to, port, block, WHOLE_SHARE, {0}, action});
}

struct move move_of_term(struct move move, struct term term) {
  move.lanes.to = (uint16_t)(1 + term.index);
  move.lanes.from = term.starts_here ? 0 : move.lanes.to;
  move.lanes.terms = term.is_folded ? (uint16_t)term.count : 0;
  move.action = term.is_folded ? ACTION_FOLD : ACTION_COPY;
  return move;
}

int pattern_length(const struct pattern *pattern) {
  int steps = 0;
  for (size_t i = 0; i < pattern->moves.count; i++)
    steps = MAX(steps, pattern->moves.items[i].step + 1);
  return steps;
}

static struct move reversed(const struct pattern *pattern, struct move move, int steps,
                            enum action action) {
  struct move back = move;
  back.step = steps - 1 - move.step;
  back.from = move.to;
  back.to = move.from;
  back.action = action;
  if (move.port != NO_PORT)
    back.port = arc_port(pattern->network->topology, arc_reverse(move_arc(pattern, &move)));
  return back;
}

void pattern_reverse(struct pattern *pattern, enum action action) {
  int steps = pattern_length(pattern);
  for (size_t i = 0; i < pattern->moves.count; i++)
    pattern->moves.items[i] = reversed(pattern, pattern->moves.items[i], steps, action);
}

void pattern_mirror(struct pattern *pattern) {
  int steps = pattern_length(pattern);
  for (size_t i = 0, count = pattern->moves.count; i < count; i++) {
    pattern_add(pattern, reversed(pattern, pattern->moves.items[i], steps, ACTION_REDUCE));
    pattern->moves.items[i].step += steps;
  }
}

void pattern_expand(struct pattern *pattern) {
  size_t count = pattern->symmetric ? pattern->moves.count : 0;
  if (pattern->status == RONDO_OK)
    pattern->status = pattern_expect(pattern, (double)count * pattern->ranks);
  for (int by = 1; by < pattern->ranks && pattern->status == RONDO_OK; by++)
    for (size_t i = 0; i < count; i++)
      pattern_add(pattern, move_shifted(pattern, pattern->moves.items[i], by));
  pattern->symmetric = false;
}

rondo_status pattern_finish(struct pattern *pattern) {
  TRY(pattern->status);
  TRY(pool_status(&pattern->pool));
  int length = pattern_length(pattern);
  size_t count = pattern->moves.count;
  SCOPED_POOL(scratch);
  SCOPED_POOL(kept);
  size_t *place = POOL_NEW(&scratch, size_t, length);
  int *renumbered = POOL_NEW(&scratch, int, length);
  size_t *first_move = POOL_NEW(&kept, size_t, length + 1);
  struct move *sorted = POOL_NEW(&kept, struct move, count);
  TRY(pool_status(&scratch));
  TRY(pool_status(&kept));

  for (size_t i = 0; i < count; i++)
    place[pattern->moves.items[i].step]++;
  int steps = 0;
  for (int step = 0; step < length; step++) {
    size_t in_step = place[step];
    place[step] = first_move[steps];
    renumbered[step] = steps;
    /* A stated period counts the empty steps too. */
    if (in_step > 0 || pattern->period > 1) {
      first_move[steps + 1] = first_move[steps] + in_step;
      steps++;
    }
  }
  for (size_t i = 0; i < count; i++) {
    struct move move = pattern->moves.items[i];
    size_t at = place[move.step]++;
    move.step = renumbered[move.step];
    sorted[at] = move;
  }

  pool_free(&pattern->pool);
  pattern->pool = pool_take(&kept);
  pattern->moves.items = sorted;
  pattern->moves.capacity = count;
  pattern->first_move = first_move;
  pattern->steps = steps;
  return RONDO_OK;
}

double pattern_block_weight(const struct pattern *pattern, int block) {
  const size_t *starts = pattern->starts;
  if (!starts || starts[pattern->blocks] == 0)
    return 1;
  return (double)(starts[block + 1] - starts[block]) * pattern->blocks /
         (double)starts[pattern->blocks];
}
