#include "study/plans/verify.h"

static rondo_status verify_strictly(const struct schedule *schedule, struct region within) {
  struct schedule_verdict verdict;
  TRY(verify_schedule(schedule, within, &verdict));
  return verdict.same_bits ? RONDO_OK : FAIL(RONDO_FAULTY, "the ranks add up in different orders");
}

static void give(struct pool *pool, struct schedule *part, const struct schedule *whole,
                 size_t index) {
  VECTOR_PUSH(pool, &part->transfers, whole->transfers.items[index]);
  if (whole->call.is_weighted)
    VECTOR_PUSH(pool, &part->weights, whole->weights.items[index]);
}

/* Gives each rank its part of the whole schedule, in order. */
static rondo_status deal(struct pool *pool, const struct schedule *whole, struct schedule **parts) {
  const rondo_topology *t = whole->topology;
  *parts = POOL_NEW(pool, struct schedule, t->nodes);
  TRY(pool_status(pool));
  for (int rank = 0; rank < t->nodes; rank++)
    (*parts)[rank] = (struct schedule){t, .call = whole->call};
  for (size_t i = 0; i < whole->transfers.count; i++) {
    int arc = whole->transfers.items[i].arc;
    give(pool, &(*parts)[arc_tail(t, arc)], whole, i);
    give(pool, &(*parts)[arc_head(t, arc)], whole, i);
  }
  return pool_status(pool);
}

/* The program is built as the rank itself would build it, and judged by the whole schedule. */
static rondo_status verify_rank(const struct plan *plan, const struct schedule *part, int rank) {
  SCOPED_POOL(pool);
  struct schedule own;
  TRY(schedule_build(&pool, plan, &part->call, rank, &own));
  for (int in_place = 0; in_place <= (part->call.collective != RONDO_ALLTOALL); in_place++) {
    struct program program;
    TRY(program_build(&own, rank, in_place, &program));
    rondo_status status = verify_program(part, rank, in_place, &program);
    program_free(&program);
    TRY(status);
  }
  return RONDO_OK;
}

rondo_status verify_every_rank(const struct plan *plan, const struct call *call) {
  SCOPED_POOL(pool);
  struct schedule whole, *parts;
  TRY(schedule_build(&pool, plan, call, EVERY_RANK, &whole));
  TRY(verify_strictly(&whole, (struct region){0, call_extent(call)}));
  TRY(deal(&pool, &whole, &parts));
  for (int rank = 0; rank < call->ranks; rank++)
    TRY(verify_rank(plan, &parts[rank], rank));
  return RONDO_OK;
}

/* Some shift takes each move to one whose block belongs to rank 0, or comes from there. A barrier
 * has no blocks, and so needs all the shifts. */
static bool is_checked_by_block(const struct pattern *pattern) {
  return pattern->symmetric && pattern->blocks >= pattern->ranks;
}

static int blocks_to_check(const struct pattern *pattern) {
  return is_checked_by_block(pattern) ? pattern->blocks / pattern->ranks : pattern->blocks;
}

static rondo_status verify_blocks(const struct pattern *pattern, const struct call *call, int first,
                                  int end) {
  const rondo_topology *t = pattern->network->topology;
  /* With one byte for each part of a block, shares are byte ranges. */
  struct schedule schedule = {t, .call = *call};
  schedule.call.is_weighted = false;
  schedule.call.elements = (size_t)pattern->blocks * WHOLE_BLOCK;
  schedule.call.element_size = 1;
  schedule.call.starts = NULL;

  SCOPED_POOL(pool);
  int shifts = pattern->symmetric && !is_checked_by_block(pattern) ? t->nodes : 1;
  for (size_t i = 0; i < pattern->moves.count; i++)
    for (int by = 0; by < shifts; by++) {
      struct move move = pattern->moves.items[i];
      if (pattern->symmetric)
        move = move_shifted(pattern, move,
                            cayley_subtract(t, by, move.block / blocks_to_check(pattern)));
      if (move.block >= first && move.block < end)
        VECTOR_PUSH(&pool, &schedule.transfers,
                    (struct transfer){(size_t)move.block * WHOLE_BLOCK + move.share.start,
                                      move.share.end - move.share.start, move.step,
                                      move_arc(pattern, &move), move.lanes, move.action});
    }
  TRY(pool_status(&pool));
  return verify_strictly(&schedule,
                         (struct region){(size_t)first * WHOLE_BLOCK, (size_t)end * WHOLE_BLOCK});
}

/* Blocks share no data, so those that are cut too finely to be checked together can take turns. */
static rondo_status verify_in_turns(const struct pattern *pattern, const struct call *call,
                                    int first, int end) {
  rondo_status status = verify_blocks(pattern, call, first, end);
  if (status != RONDO_TOO_LARGE || end - first == 1)
    return status;
  int middle = first + (end - first) / 2;
  TRY(verify_in_turns(pattern, call, first, middle));
  return verify_in_turns(pattern, call, middle, end);
}

rondo_status verify_pattern(const struct pattern *pattern, const struct call *call) {
  return verify_in_turns(pattern, call, 0, blocks_to_check(pattern));
}
