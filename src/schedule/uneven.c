/* Plans a call whose blocks differ in size, at a cost that the call can afford.
 *
 * The counts of an uneven call are often new each time, as in a mixture of experts. Any pattern of
 * its collective is right for any counts, and those of the even call are kept. So we start from the
 * plan of the even call with the same total, and do more only if that could save well over what it
 * costs:
 *
 * 1. Weigh that pattern with the real counts, which gives its true time and its best segments.
 * 2. If that is still far behind the even call, build patterns for these very counts.
 *
 * Invariant: the costs are constants and not measurements, and nothing here depends on what is
 * cached. So all ranks decide alike, and so does every run. */
#include "schedule/planner.h"

#include "base/float_mode.h"
#include "base/util.h"

/* Seconds of work, about as measured: for each move, and for each pair of ranks. */
#define TO_WEIGH_A_MOVE 50e-9
#define TO_TAILOR_A_PAIR 3e-6
#define TO_TAILOR_A_PAIR_OF_ALLTOALL 10e-6

/* How many times its cost a step must stand to save. The first goes by the worst case. */
enum { WEIGHING_PAYOFF = 20, TAILORING_PAYOFF = 2 };

/* No pattern is built to save a smaller part of the call's time. */
#define LEAST_SAVING 0.02

enum { MOST_MOVES_TO_WEIGH = 1 << 20 };

/* The largest block, as a multiple of the mean. */
static double skew_of(const struct call *call) {
  size_t largest = 0;
  int64_t blocks = call_blocks(call);
  for (int64_t block = 0; block < blocks; block++)
    largest = MAX(largest, call->starts[block + 1] - call->starts[block]);
  return call->elements ? (double)largest * (double)blocks / (double)call->elements : 1;
}

static void set_segments(const struct call *call, struct plan *plan) {
  const rondo_topology *t = plan->pattern->network->topology;
  plan->segments = cost_best_segments(&plan->cost, call, t, plan->pipelines);
  plan->estimate = cost_time(&plan->cost, call_extent(call), plan->segments);
}

/* Lists every shift of a symmetric pattern's moves. It does what move_shifted does, with a table of
 * the sums for each shift. */
static rondo_status unfold(struct pool *pool, struct pattern *pattern) {
  const rondo_topology *t = pattern->network->topology;
  int ranks = pattern->ranks;
  struct move *moves = POOL_NEW(pool, struct move, pattern->moves.count * ranks);
  size_t *first_move = POOL_NEW(pool, size_t, pattern->steps + 1);
  int *sums = POOL_NEW(pool, int, ranks);
  TRY(pool_status(pool));
  for (int by = 0; by < ranks; by++) {
    for (int node = 0; node < ranks; node++)
      sums[node] = cayley_add(t, node, by);
    for (size_t i = 0; i < pattern->moves.count; i++) {
      struct move move = pattern->moves.items[i];
      move.from = sums[move.from];
      move.to = sums[move.to];
      if (pattern->blocks == ranks)
        move.block = sums[move.block];
      else if (pattern->blocks > ranks)
        move.block = sums[move.block / ranks] * ranks + sums[move.block % ranks];
      moves[i * ranks + by] = move;
    }
  }
  for (int step = 0; step <= pattern->steps; step++)
    first_move[step] = pattern->first_move[step] * ranks;
  pattern->moves.items = moves;
  pattern->moves.count *= ranks;
  pattern->first_move = first_move;
  pattern->symmetric = false;
  return RONDO_OK;
}

static rondo_status weigh(const struct call *call, struct plan *plan) {
  SCOPED_POOL(pool);
  struct pattern weighed = *plan->pattern;
  weighed.starts = weighed.blocks == call_blocks(call) ? call->starts : NULL;
  if (weighed.symmetric)
    TRY(unfold(&pool, &weighed));
  TRY(pattern_cost(&weighed, &plan->cost));
  set_segments(call, plan);
  return RONDO_OK;
}

/* Takes the first step, if it pays, and says what the second might save. */
static rondo_status borrow(struct planner *planner, const struct call *call, const char *algorithm,
                           struct plan *plan, double *saving) {
  struct call even = *call;
  even.starts = NULL;
  TRY(planner_plan(planner, &even, algorithm, plan));
  double even_time = plan->estimate, skew = skew_of(call);
  set_segments(call, plan);
  plan->cost.fill.per_byte *= skew;
  plan->cost.beat.per_byte *= skew;
  plan->cost.traffic *= skew;
  plan->estimate = cost_time(&plan->cost, call_extent(call), plan->segments);

  const struct pattern *pattern = plan->pattern;
  double moves = (double)pattern->moves.count * (pattern->symmetric ? pattern->ranks : 1);
  *saving = 0;
  if (moves > MOST_MOVES_TO_WEIGH ||
      plan->estimate - even_time < WEIGHING_PAYOFF * TO_WEIGH_A_MOVE * moves)
    return RONDO_OK;
  TRY(weigh(call, plan));
  *saving = plan->estimate - even_time;
  return RONDO_OK;
}

rondo_status plan_uneven(struct planner *planner, const struct call *call, const char *algorithm,
                         struct plan *plan) {
  DEFAULT_FLOAT_MODE();
  double saving;
  TRY(borrow(planner, call, algorithm, plan, &saving));
  double borrowed_time = plan->estimate;
  double to_tailor =
      (double)call->ranks * call->ranks *
      (call->collective == RONDO_ALLTOALL ? TO_TAILOR_A_PAIR_OF_ALLTOALL : TO_TAILOR_A_PAIR);
  if (saving <= MAX(TAILORING_PAYOFF * to_tailor, LEAST_SAVING * borrowed_time))
    return RONDO_OK;

  rondo_status status = planner_plan(planner, call, algorithm, plan);
  if (status == RONDO_NO_MEMORY || (status == RONDO_OK && plan->estimate <= borrowed_time))
    return status;
  return borrow(planner, call, algorithm, plan, &saving); /* the first may have been dropped */
}
