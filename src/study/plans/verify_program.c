/* Checks a program against its transfers, trusting nothing about how it was built.
 *
 * First the transfers are replayed on the logical vector, which says what every send must carry.
 * Then the operations are replayed on the buffers, in their listed order. Any other order that the
 * dependencies allow gives the same result, provided that every two operations that conflict are
 * ordered by a dependency. Values are fingerprints of expressions.
 *
 * Each shard is checked alone, on its own stripes, and may touch no other's. */
#include "base/random.h"
#include "base/util.h"
#include "schedule/cuts.h"
#include "schedule/shards.h"
#include "study/plans/verify.h"

#include <string.h>

enum { GARBAGE, OWN_INPUT, FIRST_RECEIVED };

/* From one place that operations name to the next. */
struct memory {
  size_t origin; /* the atom that it holds */
  uint64_t value;
  int writer, readers; /* an operation, and a list in `reads`; both plus 1 */
  bool is_another_shards;
};

struct read {
  int op, next;
};

struct check {
  struct pool *pool;
  const struct schedule *schedule;
  const struct program *program;
  int rank, shard;
  struct stripes stripes;
  cuts logical, physical;
  uint64_t *vector;  /* by logical atom */
  int *weights;      /* likewise, of those values; all 0 unless the call is weighted */
  bool *is_term;     /* likewise: it waits for a fold */
  int *terms_held;   /* likewise, in lane 0: how many do */
  uint64_t *carried; /* by operation: what a send must carry, or a receive brings */
  int (*cursor)[2];  /* like first_op */
  struct memory *memory;
  VECTOR(struct read) reads;
};

#define FAULT(c, op, what) \
  FAIL(RONDO_FAULTY, "rank %d, operation %d: %s", (c)->rank, (int)(op), what)

static bool is_in_shard(const struct check *c, size_t address) {
  return stripe_shard(&c->stripes, address) == c->shard;
}

static bool is_transfer(const struct op *op) { return op->kind <= OP_RECEIVE; }

/* If waits go only forwards, and transfers wait only for earlier steps, then the earliest step
 * that any rank has left can always finish. */
static rondo_status check_progress(const struct check *c) {
  const struct program *p = c->program;
  int *waits = POOL_NEW(c->pool, int, p->op_count);
  TRY(pool_status(c->pool));
  for (int i = 0; i < p->op_count; i++) {
    if (waits[i] != p->waits[i])
      return FAULT(c, i, "deadlock or race: it miscounts what it waits for");
    for (int e = p->ops[i].first_successor; e < p->ops[i + 1].first_successor; e++) {
      int next = p->successors[e];
      if (next <= i || next >= p->op_count ||
          p->ops[next].step < p->ops[i].step + is_transfer(&p->ops[next]))
        return FAULT(c, next, "deadlock: it waits for an operation that is not earlier");
      waits[next]++;
    }
  }
  return RONDO_OK;
}

static size_t logical_atom(const struct check *c, int lane, size_t offset) {
  return cuts_atom_at(&c->logical, lane * call_extent(&c->schedule->call) + offset);
}

/* Sets a fold apart from the same reductions one by one, which round more often. */
#define EMPTY_FOLD UINT64_MAX

static uint64_t operand(const struct check *c, size_t atom) {
  return fingerprint(c->vector[atom], c->weights[atom]);
}

/* The same for an operation, whose operands are counted from 0. */
static uint64_t operand_of(const struct check *c, const struct op *op, size_t index,
                           uint64_t value) {
  const int *weights = c->program->weights;
  return fingerprint(value, weights ? weights[op->first_weight + index] : 0);
}

/* Notes that a receive has brought a term, and folds if that was the last. */
static rondo_status keep_term(struct check *c, int index, struct lanes lanes) {
  const struct op *op = &c->program->ops[index];
  size_t offset = op->origin % call_extent(&c->schedule->call), own = logical_atom(c, 0, offset);
  if (c->logical.items[own] != offset || atom_bytes(&c->logical, own) != op->bytes)
    return FAULT(c, index, "its term is split differently from the value that it is folded with");
  c->is_term[logical_atom(c, lanes.to, offset)] = true;
  if (++c->terms_held[own] < lanes.terms - 1)
    return RONDO_OK;
  uint64_t total = EMPTY_FOLD;
  int weight = 0;
  for (int lane = 1; lane <= lanes.terms; lane++) {
    size_t atom = logical_atom(c, lane, offset);
    size_t term = c->is_term[atom] ? atom : own;
    total = fingerprint(total, operand(c, term));
    weight += c->weights[term];
    c->is_term[atom] = false;
  }
  c->vector[own] = total;
  c->weights[own] = weight;
  c->terms_held[own] = 0;
  return RONDO_OK;
}

/* Applies the transfer of this index to an atom that it reaches. */
static void land(struct check *c, size_t index, size_t atom) {
  const struct schedule *s = c->schedule;
  uint64_t held = operand(c, atom);
  int held_weight = c->weights[atom];
  c->vector[atom] = FIRST_RECEIVED + index;
  c->weights[atom] = s->call.is_weighted ? s->weights.items[index] : 0;
  if (s->transfers.items[index].action != ACTION_REDUCE)
    return;
  uint64_t brought = operand(c, atom);
  c->vector[atom] = transfer_goes_left(s, &s->transfers.items[index]) ? fingerprint(brought, held)
                                                                      : fingerprint(held, brought);
  c->weights[atom] += held_weight;
}

/* Matches a transfer with the next operations of its stream, and applies it to the vector. */
static rondo_status follow(struct check *c, size_t index, enum op_kind kind) {
  const struct transfer *transfer = &c->schedule->transfers.items[index];
  const rondo_topology *t = c->schedule->topology;
  int arc = kind == OP_SEND ? transfer->arc : arc_reverse(transfer->arc);
  if (arc_tail(t, arc) != c->rank)
    return RONDO_OK;
  int port = arc_port(t, arc), *cursor = &c->cursor[port][kind];
  size_t start = kind == OP_SEND ? transfer_source(c->schedule, transfer)
                                 : transfer_target(c->schedule, transfer);
  for (size_t at = start; at < start + transfer->bytes;) {
    if (!is_in_shard(c, at)) {
      at = stripe_end(&c->stripes, at);
      continue;
    }
    const struct op *op = *cursor == NO_OP ? NULL : &c->program->ops[*cursor];
    if (!op || op->kind != kind || op->port != port || op->step != transfer->step ||
        op->origin != at || op->bytes > start + transfer->bytes - at ||
        (op->next != NO_OP && op->next <= *cursor))
      return FAULT(c, *cursor, "its stream differs from the schedule");
    size_t atom = cuts_find(&c->logical, at, op->bytes).first;
    c->carried[*cursor] = kind == OP_SEND ? c->vector[atom] : FIRST_RECEIVED + index;
    if (kind == OP_RECEIVE)
      land(c, index, atom);
    if (kind == OP_RECEIVE && transfer->action == ACTION_FOLD)
      TRY(keep_term(c, *cursor, transfer->lanes));
    at += op->bytes;
    *cursor = op->next;
  }
  return RONDO_OK;
}

static rondo_status replay_transfers(struct check *c) {
  for (size_t first = 0, end; first < c->schedule->transfers.count; first = end) {
    end = schedule_step_end(c->schedule, first);
    for (enum op_kind kind = OP_SEND; kind <= OP_RECEIVE; kind++)
      for (size_t i = first; i < end; i++)
        TRY(follow(c, i, kind));
  }
  for (int port = 0; port < c->program->ports; port++)
    if (c->cursor[port][OP_SEND] != NO_OP || c->cursor[port][OP_RECEIVE] != NO_OP)
      return FAULT(c, c->cursor[port][c->cursor[port][OP_SEND] == NO_OP],
                   "it is not in the schedule");
  return RONDO_OK;
}

static rondo_status check_order(const struct check *c, int earlier, int later) {
  const struct program *p = c->program;
  if (earlier < 0 || earlier == later)
    return RONDO_OK;
  for (int e = p->ops[earlier].first_successor; e < p->ops[earlier + 1].first_successor; e++)
    if (p->successors[e] == later)
      return RONDO_OK;
  return FAULT(c, later, "buffer hazard: it does not wait for an earlier use of its memory");
}

static struct memory *memory_at(const struct check *c, place where) {
  return &c->memory[cuts_find(&c->physical, where, 0).first];
}

/* Reads the atom that `op` is about. An `index` of NO_OP only looks. */
static rondo_status load(struct check *c, int index, const struct op *op, place from,
                         uint64_t *value) {
  struct memory *m = memory_at(c, from);
  *value = m->value;
  /* A fold reads the same bytes from several lanes. */
  size_t origin = op->kind == OP_FOLD ? m->origin % call_extent(&c->schedule->call) : m->origin;
  if (origin != op->origin || m->value == GARBAGE)
    return FAULT(c, index, "it finds other data than it expects in a buffer");
  if (index == NO_OP)
    return RONDO_OK;
  TRY(check_order(c, m->writer - 1, index));
  VECTOR_PUSH(c->pool, &c->reads, (struct read){index, m->readers});
  m->readers = (int)c->reads.count;
  return pool_status(c->pool);
}

static rondo_status store(struct check *c, int index, const struct op *op, uint64_t value) {
  struct memory *m = memory_at(c, op->target);
  if (op->bytes > atom_bytes(&c->physical, m - c->memory))
    return FAULT(c, index, "buffer hazard: it overlaps the memory of another operation");
  if (m->is_another_shards)
    return FAULT(c, index, "buffer hazard: it writes to the memory of another shard");
  TRY(check_order(c, m->writer - 1, index));
  for (int read = m->readers; read > 0; read = c->reads.items[read - 1].next)
    TRY(check_order(c, c->reads.items[read - 1].op, index));
  *m = (struct memory){op->origin, value, index + 1, 0, false};
  return RONDO_OK;
}

static rondo_status load_terms(struct check *c, int index, uint64_t *total) {
  const struct op *op = &c->program->ops[index];
  *total = EMPTY_FOLD;
  for (size_t i = 0; i < op->term_count; i++) {
    uint64_t term;
    TRY(load(c, index, op, c->program->terms[op->first_term + i], &term));
    *total = fingerprint(*total, operand_of(c, op, i, term));
  }
  return RONDO_OK;
}

static rondo_status replay_op(struct check *c, int index, size_t output_bytes) {
  const struct op *op = &c->program->ops[index];
  uint64_t value = c->carried[index], right;
  if (op->kind == OP_FOLD)
    TRY(load_terms(c, index, &value));
  else if (op->kind != OP_RECEIVE)
    TRY(load(c, index, op, op->left, &value));
  if (is_transfer(op) && (value != c->carried[index] || value == GARBAGE))
    return FAULT(c, index, "it carries another value than the schedule says");
  if (op->kind == OP_SEND)
    return RONDO_OK;
  if (op->kind == OP_REDUCE) {
    TRY(load(c, index, op, op->right, &right));
    value = fingerprint(operand_of(c, op, 0, value), operand_of(c, op, 1, right));
  }
  size_t room[BUFFER_COUNT + 1] = {0, output_bytes, c->program->scratch_bytes};
  if (place_offset(op->target) + op->bytes > room[place_buffer(op->target) % (BUFFER_COUNT + 1)])
    return FAULT(c, index, "it writes outside the receive buffer and the scratch memory");
  return store(c, index, op, value);
}

/* The atoms of the input and of the output, each as an operation with that place as its target. */
typedef VECTOR(struct op) atom_list;

static rondo_status list_ends(struct check *c, bool in_place, atom_list *inputs, atom_list *outputs,
                              size_t *output_bytes) {
  const struct call *call = &c->schedule->call;
  struct region input = call_input(call, c->rank);
  struct atom_span in = cuts_find(&c->logical, input.start, input.end - input.start);
  for (size_t atom = in.first; atom < in.end; atom++) {
    size_t origin = c->logical.items[atom];
    VECTOR_PUSH(c->pool, inputs,
                (struct op){place_in(BUFFER_SEND, origin - input.start), .origin = origin,
                            .bytes = atom_bytes(&c->logical, atom)});
  }
  TRY(pool_status(c->pool));
  *output_bytes = 0;
  for (int i = 0; i < call_output_count(call); i++) {
    struct region output = call_output(call, c->rank, i);
    struct atom_span out = cuts_find(&c->logical, output.start, output.end - output.start);
    for (size_t atom = out.first; atom < out.end; atom++) {
      struct op op = {place_in(BUFFER_RECEIVE, *output_bytes), .origin = c->logical.items[atom],
                      .bytes = atom_bytes(&c->logical, atom)};
      VECTOR_PUSH(c->pool, outputs, op);
      if (in_place && inputs->items && atom >= in.first && atom < in.end)
        inputs->items[atom - in.first] = op;
      *output_bytes += op.bytes;
    }
  }
  return pool_status(c->pool);
}

static rondo_status cut_vector(struct check *c) {
  const struct call *call = &c->schedule->call;
  const struct program *p = c->program;
  for (int i = -1; i < call_output_count(call); i++) {
    struct region region = i < 0 ? call_input(call, c->rank) : call_output(call, c->rank, i);
    cuts_add(c->pool, &c->logical, region.start, region.end - region.start);
    for (size_t cut = region.start; cut < region.end; cut = stripe_end(&c->stripes, cut))
      VECTOR_PUSH(c->pool, &c->logical, cut);
  }
  for (int i = 0; i < p->op_count; i++)
    cuts_add(c->pool, &c->logical, p->ops[i].origin, p->ops[i].bytes);
  TRY(cuts_sort(c->pool, &c->logical));
  for (int i = 0; i < p->op_count; i++) {
    struct atom_span span = cuts_find(&c->logical, p->ops[i].origin, p->ops[i].bytes);
    if (span.end != span.first + 1 || p->ops[i].bytes % call->element_size)
      return FAULT(c, i, "it covers part of an element, or of another operation's range");
    size_t origin = p->ops[i].origin;
    if (!is_in_shard(c, origin) || origin + p->ops[i].bytes > stripe_end(&c->stripes, origin))
      return FAULT(c, i, "it works on bytes of another shard");
  }
  return RONDO_OK;
}

static rondo_status cut_buffers(struct check *c, const atom_list *inputs,
                                const atom_list *outputs) {
  for (size_t i = 0; i < inputs->count; i++)
    VECTOR_PUSH(c->pool, &c->physical, inputs->items[i].target);
  for (size_t i = 0; i < outputs->count; i++)
    VECTOR_PUSH(c->pool, &c->physical, outputs->items[i].target);
  for (const struct op *op = c->program->ops; op < c->program->ops + c->program->op_count; op++) {
    if (op->kind != OP_SEND)
      VECTOR_PUSH(c->pool, &c->physical, op->target);
    for (size_t i = 0; op->kind == OP_FOLD && i < op->term_count; i++)
      VECTOR_PUSH(c->pool, &c->physical, c->program->terms[op->first_term + i]);
    if (op->kind != OP_RECEIVE && op->kind != OP_FOLD)
      VECTOR_PUSH(c->pool, &c->physical, op->left);
    if (op->kind == OP_REDUCE)
      VECTOR_PUSH(c->pool, &c->physical, op->right);
  }
  VECTOR_PUSH(c->pool, &c->physical, SIZE_MAX);
  return cuts_sort(c->pool, &c->physical);
}

static rondo_status verify_shard(const struct schedule *schedule, int rank, bool in_place,
                                 const struct program *program, int shard) {
  SCOPED_POOL(pool);
  struct check c = {&pool, schedule, program,
                    rank,  shard,    .stripes = call_stripes(&schedule->call)};
  atom_list inputs = {0}, outputs = {0};
  size_t output_bytes;
  TRY(check_progress(&c));
  TRY(cut_vector(&c));
  TRY(list_ends(&c, in_place, &inputs, &outputs, &output_bytes));
  TRY(cut_buffers(&c, &inputs, &outputs));
  c.vector = POOL_NEW(&pool, uint64_t, c.logical.count);
  c.weights = POOL_NEW(&pool, int, c.logical.count);
  c.is_term = POOL_NEW(&pool, bool, c.logical.count);
  c.terms_held = POOL_NEW(&pool, int, c.logical.count);
  c.memory = POOL_NEW(&pool, struct memory, c.physical.count);
  c.carried = POOL_NEW(&pool, uint64_t, program->op_count);
  c.cursor = pool_alloc(&pool, program->ports, sizeof *c.cursor);
  TRY(pool_status(&pool));
  memcpy(c.cursor, program->first_op, program->ports * sizeof *c.cursor);

  for (const struct op *op = inputs.items; op && op < inputs.items + inputs.count; op++) {
    size_t atom = cuts_find(&c.logical, op->origin, op->bytes).first;
    c.vector[atom] = OWN_INPUT;
    c.weights[atom] = schedule->call.is_weighted;
    TRY(store(&c, NO_OP, op, OWN_INPUT));
  }
  for (const struct op *op = outputs.items; op && op < outputs.items + outputs.count; op++)
    memory_at(&c, op->target)->is_another_shards = !is_in_shard(&c, op->origin);
  TRY(replay_transfers(&c));
  for (int i = 0; i < program->op_count; i++)
    TRY(replay_op(&c, i, output_bytes));
  for (const struct op *op = outputs.items; op && op < outputs.items + outputs.count; op++) {
    uint64_t value;
    if (!is_in_shard(&c, op->origin))
      continue;
    if (load(&c, NO_OP, op, op->target, &value) != RONDO_OK ||
        value != c.vector[cuts_find(&c.logical, op->origin, op->bytes).first])
      return FAIL(RONDO_FAULTY, "rank %d: byte %zu of its result differs from the schedule's", rank,
                  place_offset(op->target));
  }
  return RONDO_OK;
}

rondo_status verify_program(const struct schedule *schedule, int rank, bool in_place,
                            const struct program *program) {
  for (int shard = 0; shard < MAX(schedule->call.shards, 1); shard++) {
    if (!program)
      return FAIL(RONDO_FAULTY, "rank %d has no program for shard %d", rank, shard);
    TRY(verify_shard(schedule, rank, in_place, program, shard));
    program = program->next_shard;
  }
  return RONDO_OK;
}
