/* Replays a schedule on each atom of the vector, with expressions in place of numbers. */
#include "base/random.h"
#include "base/util.h"
#include "study/plans/covers.h"
#include "study/plans/verify.h"

#include <stdarg.h>
#include <string.h>

enum { NOTHING = -1 };

/* The values that may be visited, once there is a fault, in search of an earlier one. */
enum { BLAME_BUDGET = 1 << 26 };

/* Values 0 to N - 1 are the ranks' inputs; each reduction adds one. */
struct value {
  int left, right;
  int64_t weight;     /* the inputs under it, each as often as it counts */
  size_t transfer;    /* that made it */
  uint64_t shape;     /* equal for equal expressions */
  size_t seen;        /* when the last walk reached it */
  bool is_rank_order; /* it ends a fold of all inputs in their order, with no rounding between */
};

/* For a rank, the value in its own lane. For another lane, the newest of its relays. */
struct replay_slot {
  size_t atom; /* plus 1; the slot is stale for any other */
  int content;
  int newest_term; /* of a rank */
};

/* A value that a rank holds for another. */
struct relayed_value {
  int holder, value, older;
};

/* A value that waits for a rank's next fold. */
struct waiting_term {
  struct lanes lanes;
  int value, older;
  int count; /* of itself and the older ones */
};

struct replay {
  struct pool *pool;
  const struct schedule *schedule;
  struct schedule_verdict *verdict;
  bool faulty;
  size_t atom;
  struct region bytes; /* the atom's */
  struct replay_slot *slots;
  VECTOR(struct value) values;
  VECTOR(struct relayed_value) relays;
  VECTOR(struct waiting_term) terms;
  int *fold_values; /* the values of one fold, by lane - 1 */
  VECTOR(int) stack;
  size_t clock, blame_spent;
};

/* Keeps the fault that comes first in the schedule. */
__attribute__((format(printf, 3, 4))) static void fault(struct replay *r, size_t transfer,
                                                        const char *format, ...) {
  if (r->faulty && transfer >= r->verdict->transfer)
    return;
  r->faulty = true;
  r->verdict->transfer = transfer;
  char what[ERROR_TEXT_SIZE / 2];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(what, sizeof what, format, arguments);
  va_end(arguments);
  if (transfer < r->schedule->transfers.count)
    error_set("at step %d, %s (bytes %zu to %zu)", r->schedule->transfers.items[transfer].step,
              what, r->bytes.start, r->bytes.end - 1);
  else
    error_set("at the end, %s (bytes %zu to %zu)", what, r->bytes.start, r->bytes.end - 1);
}

static struct replay_slot *slot_of(struct replay *r, int rank, int lane) {
  struct replay_slot *slot = &r->slots[lane ? r->schedule->call.ranks + lane - 1 : rank];
  if (slot->atom != r->atom + 1) {
    bool has_input = !lane && region_has(call_input(&r->schedule->call, rank), r->bytes.start);
    *slot = (struct replay_slot){r->atom + 1, has_input ? rank : NOTHING, NOTHING};
  }
  return slot;
}

static int held(struct replay *r, int rank, int lane) {
  int index = slot_of(r, rank, lane)->content;
  while (lane && index != NOTHING && r->relays.items[index].holder != rank)
    index = r->relays.items[index].older;
  return lane && index != NOTHING ? r->relays.items[index].value : index;
}

static void hold(struct replay *r, int rank, int lane, int value) {
  int *slot = &slot_of(r, rank, lane)->content;
  if (lane)
    VECTOR_PUSH(r->pool, &r->relays, (struct relayed_value){rank, value, *slot});
  *slot = lane ? (int)r->relays.count - 1 : value;
}

static int combine(struct replay *r, size_t transfer, int left, int right) {
  uint64_t shape = fingerprint(r->values.items[left].shape, r->values.items[right].shape);
  int64_t weight = MIN(r->values.items[left].weight + r->values.items[right].weight, INT32_MAX);
  VECTOR_PUSH(r->pool, &r->values, (struct value){left, right, weight, transfer, shape, 0, false});
  return (int)r->values.count - 1;
}

static void fold(struct replay *r, size_t transfer, int rank, int terms) {
  struct replay_slot *slot = slot_of(r, rank, 0);
  for (int i = 0; i < terms; i++)
    r->fold_values[i] = slot->content;
  for (int at = slot->newest_term; at != NOTHING; at = r->terms.items[at].older)
    r->fold_values[r->terms.items[at].lanes.to - 1] = r->terms.items[at].value;
  int total = r->fold_values[0];
  bool is_rank_order = terms == r->schedule->call.ranks && total == 0;
  for (int i = 1; i < terms; i++) {
    total = combine(r, transfer, total, r->fold_values[i]);
    is_rank_order &= r->fold_values[i] == i;
  }
  /* 16-bit floats round only here, so a fold differs from the same reductions one by one. */
  struct value *result = &r->values.items[total];
  result->shape = fingerprint(result->shape, (uint64_t)terms);
  result->is_rank_order = is_rank_order;
  slot->content = total;
  slot->newest_term = NOTHING;
}

/* Any transfer into a lane must leave the terms that wait there alone. */
static bool fits_fold(struct replay *r, size_t index, int rank) {
  const struct transfer *transfer = &r->schedule->transfers.items[index];
  struct lanes lanes = transfer->lanes;
  bool is_term = transfer->action == ACTION_FOLD;
  if (is_term && (lanes.terms < 2 || lanes.terms > r->schedule->call.ranks || lanes.to < 1 ||
                  lanes.to > lanes.terms)) {
    fault(r, index, "rank %d is to fold %d terms, with one in lane %d", rank, lanes.terms,
          lanes.to);
    return false;
  }
  int at = lanes.to ? slot_of(r, rank, 0)->newest_term : NOTHING;
  for (; at != NOTHING; at = r->terms.items[at].older) {
    struct lanes waiting = r->terms.items[at].lanes;
    if (waiting.to == lanes.to)
      fault(r, index, "rank %d overwrites the term that waits in lane %d", rank, lanes.to);
    else if (is_term && waiting.terms != lanes.terms)
      fault(r, index, "rank %d is to fold both %d and %d terms", rank, waiting.terms, lanes.terms);
    else
      continue;
    return false;
  }
  return true;
}

static void keep_term(struct replay *r, size_t index, int rank, int value) {
  struct lanes lanes = r->schedule->transfers.items[index].lanes;
  struct replay_slot *slot = slot_of(r, rank, 0);
  int older = slot->newest_term;
  int count = older == NOTHING ? 1 : 1 + r->terms.items[older].count;
  VECTOR_PUSH(r->pool, &r->terms, (struct waiting_term){lanes, value, older, count});
  if (r->pool->failed)
    return;
  slot->newest_term = (int)r->terms.count - 1;
  if (count == lanes.terms - 1)
    fold(r, index, rank, lanes.terms);
}

static bool states_its_weight(struct replay *r, size_t index, int value) {
  const struct schedule *s = r->schedule;
  int weight = (int)r->values.items[value].weight;
  if (!s->call.is_weighted || s->weights.items[index] == weight)
    return true;
  fault(r, index, "rank %d sends a value of weight %d, as one of weight %d",
        arc_tail(s->topology, s->transfers.items[index].arc), weight, s->weights.items[index]);
  return false;
}

static bool land(struct replay *r, size_t index, int value) {
  const struct transfer *transfer = &r->schedule->transfers.items[index];
  const rondo_topology *t = r->schedule->topology;
  int from = arc_tail(t, transfer->arc), to = arc_head(t, transfer->arc);
  int own_lane = transfer->action == ACTION_FOLD ? 0 : transfer->lanes.to;
  int own = transfer->action == ACTION_COPY ? value : held(r, to, own_lane);
  if (value == NOTHING)
    fault(r, index, "rank %d sends data that it does not hold yet to rank %d", from, to);
  else if (transfer->action != ACTION_COPY && !collective_reduces(r->schedule->call.collective))
    fault(r, index, "rank %d reduces, which %s never does", to,
          rondo_collective_name(r->schedule->call.collective));
  else if (own == NOTHING)
    fault(r, index, "rank %d reduces into data that it does not hold", to);
  else if (states_its_weight(r, index, value) && fits_fold(r, index, to)) {
    if (transfer->action == ACTION_REDUCE && transfer_goes_left(r->schedule, transfer))
      value = combine(r, index, value, own);
    else if (transfer->action == ACTION_REDUCE)
      value = combine(r, index, own, value);
    hold(r, to, transfer->lanes.to, value);
    if (transfer->action == ACTION_FOLD)
      keep_term(r, index, to, value);
    return true;
  }
  return false;
}

static bool replay_transfers(struct replay *r, const uint32_t *covers, size_t count) {
  const struct transfer *transfers = r->schedule->transfers.items;
  for (size_t first = 0, end = 0; first < count; first = end) {
    r->stack.count = 0;
    for (; end < count && transfers[covers[end]].step == transfers[covers[first]].step; end++) {
      const struct transfer *transfer = &transfers[covers[end]];
      VECTOR_PUSH(r->pool, &r->stack,
                  held(r, arc_tail(r->schedule->topology, transfer->arc), transfer->lanes.from));
    }
    for (size_t i = first; i < end; i++)
      if (r->pool->failed || !land(r, covers[i], r->stack.items[i - first]))
        return false;
  }
  return true;
}

/* Marks the values under `top` with a new time. Returns an input that it reached twice, if any. */
static int walk(struct replay *r, int top) {
  int twice = NOTHING;
  r->clock++;
  r->stack.count = 0;
  VECTOR_PUSH(r->pool, &r->stack, top);
  while (r->stack.count > 0) {
    int index = r->stack.items[--r->stack.count];
    struct value *value = &r->values.items[index];
    if (value->seen == r->clock) {
      twice = index;
    } else if (value->left != NOTHING) {
      VECTOR_PUSH(r->pool, &r->stack, value->left);
      VECTOR_PUSH(r->pool, &r->stack, value->right);
    }
    value->seen = r->clock;
    r->blame_spent += r->faulty;
  }
  while (twice != NOTHING && r->values.items[twice].left != NOTHING)
    twice = r->values.items[twice].left;
  return twice;
}

static void blame_if_twice(struct replay *r, int value) {
  int twice = walk(r, value);
  size_t transfer = r->values.items[value].transfer;
  if (twice != NOTHING && r->schedule->call.collective != RONDO_BARRIER)
    fault(r, transfer, "rank %d counts the contribution of rank %d twice",
          arc_head(r->schedule->topology, r->schedule->transfers.items[transfer].arc), twice);
}

/* A contribution counted twice shows only later, so any fault may have such an earlier cause. */
static void blame_earlier(struct replay *r) {
  for (size_t value = r->schedule->call.ranks;
       value < r->values.count && r->values.items[value].transfer < r->verdict->transfer &&
       r->blame_spent < BLAME_BUDGET;
       value++)
    blame_if_twice(r, (int)value);
}

static void check_sum(struct replay *r, int rank, int value) {
  const struct schedule *s = r->schedule;
  blame_if_twice(r, value);
  int input = 0;
  while (input < s->call.ranks && r->values.items[input].seen == r->clock)
    input++;
  if (input < s->call.ranks)
    fault(r, s->transfers.count, "rank %d lacks the contribution of rank %d", rank, input);
}

static void check_outputs(struct replay *r) {
  const struct call *call = &r->schedule->call;
  struct rank_span receivers = call_receivers(call, r->bytes.start);
  int checked = NOTHING;
  for (int rank = receivers.first; rank < receivers.first + receivers.count && !r->faulty; rank++) {
    int value = held(r, rank, 0);
    if (value == NOTHING) {
      fault(r, r->schedule->transfers.count, "rank %d lacks part of its result", rank);
      return;
    }
    if (!collective_reduces(call->collective) ||
        (checked != NOTHING && r->values.items[value].shape == r->values.items[checked].shape))
      continue;
    check_sum(r, rank, value);
    r->verdict->same_bits &= checked == NOTHING || call->collective == RONDO_BARRIER;
    checked = value;
    if (call->in_rank_order && !r->values.items[value].is_rank_order)
      fault(r, r->schedule->transfers.count,
            "the result of rank %d is not one fold of the inputs in rank order", rank);
  }
}

static void check_folds_ended(struct replay *r) {
  for (int rank = 0; r->terms.count > 0 && rank < r->schedule->call.ranks; rank++) {
    int newest = slot_of(r, rank, 0)->newest_term;
    if (newest != NOTHING)
      fault(r, r->schedule->transfers.count, "rank %d has only %d of the %d terms of a fold", rank,
            1 + r->terms.items[newest].count, r->terms.items[newest].lanes.terms);
  }
}

static void cut_at_blocks(struct pool *pool, const struct schedule *s, struct region within,
                          cuts *c) {
  const struct call *call = &s->call;
  int64_t blocks = (int64_t)call->ranks * call_output_count(call);
  cuts_add(pool, c, within.start, within.end - within.start);
  for (int64_t block = 1; collective_counts_blocks(call->collective) && block < blocks; block++) {
    size_t start = call_block_start(call, block, blocks) * call->element_size;
    if (start >= within.end)
      break;
    VECTOR_PUSH(pool, c, start);
  }
}

rondo_status verify_schedule(const struct schedule *schedule, struct region within,
                             struct schedule_verdict *verdict) {
  SCOPED_POOL(pool);
  int ranks = schedule->call.ranks;
  struct covers covers = {0};
  cut_at_blocks(&pool, schedule, within, &covers.cuts);
  TRY(covers_build(&pool, schedule, &covers));

  *verdict = (struct schedule_verdict){.same_bits = true};
  struct replay r = {&pool, schedule, verdict,
                     .slots = POOL_NEW(&pool, struct replay_slot, 2 * ranks),
                     .fold_values = POOL_NEW(&pool, int, ranks)};
  for (int rank = 0; rank < ranks; rank++)
    VECTOR_PUSH(&pool, &r.values,
                (struct value){NOTHING, NOTHING, 1, 0, (uint64_t)rank, 0, ranks == 1});
  struct atom_span span = cuts_find(&covers.cuts, within.start, within.end - within.start);
  for (r.atom = span.first; r.atom < span.end && !pool.failed; r.atom++) {
    r.bytes = (struct region){covers.cuts.items[r.atom], covers.cuts.items[r.atom + 1]};
    r.values.count = ranks;
    r.relays.count = 0;
    r.terms.count = 0;
    const size_t *first = &covers.first[r.atom];
    if (replay_transfers(&r, &covers.transfers[first[0]], first[1] - first[0]) && !pool.failed) {
      check_folds_ended(&r);
      check_outputs(&r);
    }
    if (r.faulty && !pool.failed)
      blame_earlier(&r);
  }
  TRY(pool_status(&pool));
  return r.faulty ? RONDO_FAULTY : RONDO_OK;
}
