/* Finds the weights of a pattern's moves, by running the pattern on weights in place of data. The
 * weight of a value in a reduction is the number of ranks whose inputs it combines.
 *
 * A slot is one block in one lane of one rank. The shares of a block may take different ways, so a
 * slot holds a list of runs, each with one weight. A list never changes: a move that lands makes a
 * new one. In a symmetric pattern every rank is a shift of rank 0, whose slots stand for all.
 *
 * Invariant: the runs of a list cover the whole block in order, and no two neighbours are alike. */
#include "schedule/pattern.h"

#include "base/util.h"
#include "schedule/cuts.h"

#include <assert.h>

struct slot_weights {
  int weight;
  int terms, terms_weight; /* in lane 0: of the terms that wait for a fold */
};

struct share_run {
  uint32_t end; /* it starts where the one before it ends */
  struct slot_weights held;
};

struct weigher {
  struct pool *pool;
  const struct pattern *pattern;
  struct pattern *weighted;
  cuts slots;        /* the numbers of those that are ever written, sorted */
  size_t *first_run; /* by place in `slots`; run 0 is the whole of a rank's own input */
  VECTOR(struct share_run) runs;
};

enum slot_role { SOURCE, TARGET, TARGETS_OWN_LANE };

/* Slots are numbered from 1, since `cuts` always has a 0. */
static size_t slot_number(const struct pattern *pattern, struct move move, enum slot_role role) {
  int rank = role == SOURCE ? move.from : move.to;
  if (pattern->symmetric) {
    move = move_shifted(pattern, move, cayley_subtract(pattern->network->topology, 0, rank));
    rank = 0;
  }
  size_t lane = role == SOURCE ? move.lanes.from : role == TARGET ? move.lanes.to : 0;
  return 1 + (lane * pattern->ranks + rank) * pattern->blocks + move.block;
}

/* A slot that is never written has the place of that 0. */
static size_t *list_of(const struct weigher *w, struct move move, enum slot_role role) {
  size_t number = slot_number(w->pattern, move, role), at = cuts_atom_at(&w->slots, number);
  return &w->first_run[w->slots.items[at] == number ? at : 0];
}

static void add_weighted_moves(struct weigher *w, struct move move) {
  struct pattern *out = w->weighted;
  const struct share_run *run = &w->runs.items[*list_of(w, move, SOURCE)];
  for (struct share rest = move.share; rest.start < rest.end; run++) {
    bool goes_on = run->end < rest.end && run[1].held.weight == run->held.weight;
    if (run->end <= rest.start || goes_on)
      continue;
    move.share = (struct share){rest.start, MIN(run->end, rest.end)};
    VECTOR_PUSH(&out->pool, &out->moves, move);
    VECTOR_PUSH(&out->pool, &out->weights, run->held.weight);
    rest.start = move.share.end;
  }
}

static struct slot_weights after_landing(struct slot_weights held, const struct move *move,
                                         int weight, enum slot_role role) {
  if (role == TARGET) {
    held.weight = weight + (move->action == ACTION_REDUCE ? held.weight : 0);
    return held;
  }
  held.terms_weight += weight;
  bool folds = ++held.terms == move->lanes.terms - 1;
  return folds ? (struct slot_weights){.weight = held.weight + held.terms_weight} : held;
}

static bool are_alike(struct slot_weights a, struct slot_weights b) {
  return a.weight == b.weight && a.terms == b.terms && a.terms_weight == b.terms_weight;
}

static void land(struct weigher *w, struct move move, int weight, enum slot_role role) {
  size_t *list = list_of(w, move, role), old = *list;
  assert(list != w->first_run);
  *list = w->runs.count;
  for (uint32_t start = 0; start < WHOLE_BLOCK && !w->pool->failed;) {
    struct share_run run = w->runs.items[old];
    if (start < move.share.start)
      run.end = MIN(run.end, move.share.start);
    else if (start < move.share.end)
      run = (struct share_run){MIN(run.end, move.share.end),
                               after_landing(run.held, &move, weight, role)};
    if (start > 0 && are_alike(w->runs.items[w->runs.count - 1].held, run.held))
      w->runs.count--;
    VECTOR_PUSH(w->pool, &w->runs, run);
    start = run.end;
    old += start == w->runs.items[old].end;
  }
}

/* Every move of a step reads before any of them lands. */
static rondo_status run_step(struct weigher *w, int step) {
  const struct pattern *pattern = w->pattern;
  struct pattern *out = w->weighted;
  for (size_t i = pattern->first_move[step]; i < pattern->first_move[step + 1]; i++)
    add_weighted_moves(w, pattern->moves.items[i]);
  TRY(pool_status(&out->pool));
  out->first_move[step + 1] = out->moves.count;
  for (size_t i = out->first_move[step]; i < out->moves.count; i++) {
    land(w, out->moves.items[i], out->weights.items[i], TARGET);
    if (out->moves.items[i].action == ACTION_FOLD)
      land(w, out->moves.items[i], out->weights.items[i], TARGETS_OWN_LANE);
  }
  return pool_status(w->pool);
}

static rondo_status make_slots(struct weigher *w) {
  const struct pattern *pattern = w->pattern;
  for (size_t i = 0; i < pattern->moves.count; i++) {
    struct move move = pattern->moves.items[i];
    VECTOR_PUSH(w->pool, &w->slots, slot_number(pattern, move, TARGET));
    if (move.action == ACTION_FOLD)
      VECTOR_PUSH(w->pool, &w->slots, slot_number(pattern, move, TARGETS_OWN_LANE));
  }
  TRY(cuts_sort(w->pool, &w->slots));
  w->first_run = POOL_NEW(w->pool, size_t, w->slots.count);
  VECTOR_PUSH(w->pool, &w->runs, (struct share_run){WHOLE_BLOCK, {.weight = 1}});
  return pool_status(w->pool);
}

rondo_status pattern_with_weights(const struct pattern *pattern, struct pattern *weighted) {
  SCOPED_POOL(pool);
  struct pattern copy = *pattern;
  struct weigher w = {&pool, pattern, .weighted = &copy};
  copy.pool = (struct pool){0};
  copy.moves = (typeof(copy.moves)){0};
  copy.first_move = POOL_NEW(&copy.pool, size_t, pattern->steps + 1);
  rondo_status status = copy.first_move ? make_slots(&w) : FAIL_NO_MEMORY();
  for (int step = 0; step < pattern->steps && status == RONDO_OK; step++)
    status = run_step(&w, step);
  if (status == RONDO_OK)
    *weighted = copy;
  else
    pool_free(&copy.pool);
  return status;
}
