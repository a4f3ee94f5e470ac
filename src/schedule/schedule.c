#include "schedule/schedule.h"

#include "base/util.h"

#include <assert.h>

/* A move between two real ranks, with its block's place in the vector. */
struct placed_move {
  size_t block_start, block_elements;
  struct share share;
  int weight;
  struct transfer transfer; /* all but the range and the step */
};

struct transfer_lister {
  struct pool *pool;
  const struct plan *plan;
  struct schedule *schedule;
  VECTOR(struct placed_move) moves;
};

static inline struct transfer cut(const struct placed_move *move, const struct call *call,
                                  size_t segment, size_t segments) {
  size_t start = 0, elements = move->block_elements;
  if (segments > 1) {
    start = scale(elements, segment, segments);
    elements = scale(elements, segment + 1, segments) - start;
  }
  size_t first = 0, end = elements;
  if (move->share.end - move->share.start < WHOLE_BLOCK) {
    first = scale(elements, move->share.start, WHOLE_BLOCK);
    end = scale(elements, move->share.end, WHOLE_BLOCK);
  }
  struct transfer transfer = move->transfer;
  transfer.offset = (move->block_start + start + first) * call->element_size;
  transfer.bytes = (end - first) * call->element_size;
  return transfer;
}

static void add(struct schedule *s, struct transfer transfer, size_t step, int weight) {
  if (transfer.bytes == 0)
    return;
  assert(s->transfers.count < s->transfers.capacity);
  transfer.step = (int)step;
  if (s->call.is_weighted)
    s->weights.items[s->weights.count++] = weight;
  s->transfers.items[s->transfers.count++] = transfer;
}

/* Moves are kept only if they are needed again, for further segments. */
static inline void place_move(struct transfer_lister *p, struct move move, int weight) {
  const struct pattern *pattern = p->plan->pattern;
  const struct call *call = &p->schedule->call;
  size_t start = call_block_start(call, move.block, pattern->blocks);
  size_t end = call_block_start(call, move.block + 1, pattern->blocks);
  struct placed_move placed = {
      start,
      end - start,
      move.share,
      weight,
      {.arc = move_arc(pattern, &move), .lanes = move.lanes, .action = move.action}};
  if (p->plan->segments == 1)
    add(p->schedule, cut(&placed, call, 0, 1), move.step, weight);
  else if (end > start)
    VECTOR_PUSH(p->pool, &p->moves, placed);
}

static void place_for_rank(struct transfer_lister *p, size_t index, int rank) {
  const struct pattern *pattern = p->plan->pattern;
  const rondo_topology *t = pattern->network->topology;
  struct move move = pattern->moves.items[index];
  int weight = pattern->weights.items ? pattern->weights.items[index] : 0;
  if (!pattern->symmetric) {
    if (rank == EVERY_RANK || move.from == rank || move.to == rank)
      place_move(p, move, weight);
  } else if (rank == EVERY_RANK) {
    for (int by = 0; by < t->nodes; by++)
      place_move(p, move_shifted(pattern, move, by), weight);
  } else {
    place_move(p, move_shifted(pattern, move, cayley_subtract(t, rank, move.from)), weight);
    place_move(p, move_shifted(pattern, move, cayley_subtract(t, rank, move.to)), weight);
  }
}

double schedule_size(const struct plan *plan) {
  const struct pattern *pattern = plan->pattern;
  return (double)pattern->moves.count * (double)plan->segments *
         (pattern->symmetric ? pattern->ranks : 1);
}

static size_t moves_of_rank(const struct pattern *pattern, int rank) {
  if (pattern->symmetric)
    return pattern->moves.count * (rank == EVERY_RANK ? pattern->ranks : 2);
  if (rank == EVERY_RANK)
    return pattern->moves.count;
  size_t count = 0;
  for (size_t i = 0; i < pattern->moves.count; i++)
    count += pattern->moves.items[i].from == rank || pattern->moves.items[i].to == rank;
  return count;
}

/* Within a step the newest segment goes first, since it has waited least for its inputs. */
static void overlap_segments(const struct transfer_lister *p, const size_t *first_of_step) {
  size_t period = p->plan->pattern->period, segments = p->plan->segments;
  for (size_t step = 0; step < plan_steps(p->plan); step++)
    for (size_t segment = MIN(step / period + 1, segments); segment-- > 0;) {
      size_t own_step = step - segment * period;
      if (own_step >= (size_t)p->plan->pattern->steps)
        break;
      for (size_t i = first_of_step[own_step]; i < first_of_step[own_step + 1]; i++)
        add(p->schedule, cut(&p->moves.items[i], &p->schedule->call, segment, segments), step,
            p->moves.items[i].weight);
    }
}

static rondo_status list_transfers(struct pool *pool, const struct plan *plan,
                                   const struct call *call, int rank, struct schedule *schedule) {
  const struct pattern *pattern = plan->pattern;
  double most = (double)moves_of_rank(pattern, rank) * (double)plan->segments;
  if (most > (rank == EVERY_RANK ? SCHEDULE_MAX_TRANSFERS : INT32_MAX / 8) ||
      plan_steps(plan) > INT32_MAX / 2)
    return FAIL(RONDO_TOO_LARGE, "a schedule of %.3g transfers is too long to list", most);
  SCOPED_POOL(scratch);
  *schedule = (struct schedule){
      pattern->network->topology, *call,
      .transfers = {POOL_NEW(pool, struct transfer, (size_t)most), 0, (size_t)most}};
  if (call->is_weighted)
    schedule->weights =
        (typeof(schedule->weights)){POOL_NEW(pool, int, (size_t)most), 0, (size_t)most};
  size_t *first_of_step = POOL_NEW(&scratch, size_t, pattern->steps + 1);
  TRY(pool_status(pool));
  TRY(pool_status(&scratch));

  struct transfer_lister placed = {&scratch, plan, schedule, {0}};
  for (int step = 0; step < pattern->steps; step++) {
    for (size_t i = pattern->first_move[step]; i < pattern->first_move[step + 1]; i++)
      place_for_rank(&placed, i, rank);
    first_of_step[step + 1] = placed.moves.count;
  }
  TRY(pool_status(&scratch));
  if (placed.moves.items)
    overlap_segments(&placed, first_of_step);
  return RONDO_OK;
}

rondo_status schedule_build(struct pool *pool, const struct plan *plan, const struct call *call,
                            int rank, struct schedule *schedule) {
  struct plan listed = *plan;
  if (call->is_weighted)
    TRY(plan_weighted_pattern(plan, &listed.pattern));
  return list_transfers(pool, &listed, call, rank, schedule);
}
