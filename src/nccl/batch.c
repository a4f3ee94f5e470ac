/* Cutting calls into pieces, and choosing the order of those.
 *
 * A stream runs the steps in a fixed order, which a graph freezes, yet a group's calls must not
 * block each other. So the sends come first, as far as the outbox can hold them, and wait for
 * nobody. The collectives follow, and then the receives. Sends past that bound alternate with the
 * receives, by rounds: round r is the r-th piece to or from each peer.
 *
 * Invariant: before a rank waits for round r, it has sent its own round r; and its sends from round
 * r on that come before that wait fit the outbox. So the lowest round that any rank waits for can
 * always end, and ranks that exchange in one group each never deadlock, whatever the sizes. */
#include "batch.h"

#include "arithmetic.h"
#include "base/util.h"
#include "outbox.h"

#include <assert.h>
#include <stdlib.h>

enum { MESSAGE_PIECE_BYTES = 1 << 20 };

typedef VECTOR(struct nccl_piece) piece_list;

/* ---- A call's blocks ---- */

static bool is_root(const struct nccl_op *op) { return op->rank == op->peer; }

int op_input_blocks(const struct nccl_op *op) {
  switch (op->kind) {
  case KIND_REDUCE_SCATTER:
  case KIND_ALLTOALL: return op->size;
  case KIND_SCATTER: return is_root(op) ? op->size : 0;
  case KIND_BROADCAST: return is_root(op);
  default: return op->kind != KIND_RECEIVE;
  }
}

int op_output_blocks(const struct nccl_op *op) {
  switch (op->kind) {
  case KIND_ALLGATHER:
  case KIND_ALLTOALL: return op->size;
  case KIND_GATHER: return is_root(op) ? op->size : 0;
  case KIND_REDUCE: return is_root(op);
  case KIND_BROADCAST: return !is_root(op) || op->send != op->recv;
  default: return op->kind != KIND_SEND;
  }
}

bool op_is_local(const struct nccl_op *op) {
  return op->size == 1 && !kind_is_message(op->kind) && !op->factor.is_set;
}

/* Where rondo's call has its buffers in the slot, in blocks. All but an all-to-all run in place. */
struct nccl_layout {
  int blocks, input, output;
};

static struct nccl_layout layout_of(const struct nccl_op *op) {
  switch (op->kind) {
  case KIND_ALLGATHER:
  case KIND_GATHER: return (struct nccl_layout){op->size, op->rank, 0};
  case KIND_REDUCE_SCATTER:
  case KIND_SCATTER: return (struct nccl_layout){op->size, 0, op->rank};
  case KIND_ALLTOALL: return (struct nccl_layout){2 * op->size, 0, op->size};
  default: return (struct nccl_layout){1, 0, 0};
  }
}

static size_t width_of(const struct nccl_op *op) {
  return rondo_type_size(type_on_cables(op->type));
}

/* ---- Cutting ---- */

/* Every rank finds the same. A round of messages fits the outbox. */
static size_t most_in_a_piece(const struct nccl_op *op) {
  size_t most = kind_is_message(op->kind) ? MIN(MESSAGE_PIECE_BYTES, OUTBOX_BYTES / op->size)
                                          : PIECE_BYTES / layout_of(op).blocks / width_of(op);
  return most / PIECE_ALIGNMENT * PIECE_ALIGNMENT;
}

static void cut(struct pool *pool, const struct nccl_op *op, piece_list *pieces) {
  size_t most = most_in_a_piece(op);
  int left = divide_up(op->count, most);
  for (size_t first = 0; first < op->count; first += most)
    VECTOR_PUSH(pool, pieces,
                (struct nccl_piece){op, first, MIN(most, op->count - first), .pieces_after = --left,
                                    .serial = pieces->count});
}

/* ---- Ordering ---- */

static int compare_keys(const void *first, const void *second) {
  const struct nccl_piece *a = first, *b = second;
  return a->key != b->key ? COMPARE(a->key, b->key) : COMPARE(a->serial, b->serial);
}

static bool is_send(const struct nccl_piece *piece) { return piece->op->kind == KIND_SEND; }

/* Collectives go first, and then each round's receives and its sends. */
static void sort_by_rounds(piece_list *pieces, size_t (*rounds)[2]) {
  for (struct nccl_piece *p = pieces->items; p < pieces->items + pieces->count; p++)
    if (kind_is_message(p->op->kind))
      p->key = 2 * rounds[p->op->peer][is_send(p)]++ + is_send(p) + 1;
  qsort(pieces->items, pieces->count, sizeof *pieces->items, compare_keys);
}

/* Each piece but a send is put off until the outbox may be full of the sends that followed it. The
 * key is now the weight of the sends that may come before a piece ends. */
static void advance_sends(piece_list *pieces) {
  size_t sent = 0;
  for (size_t i = 0; i < pieces->count; i++) {
    struct nccl_piece *p = &pieces->items[i];
    sent += is_send(p) ? outbox_weight(p->count) : 0;
    p->key = is_send(p) ? sent : sent + OUTBOX_BYTES + 1;
    p->serial = i;
  }
  qsort(pieces->items, pieces->count, sizeof *pieces->items, compare_keys);
}

static void order(piece_list *pieces, struct pool *pool, int ranks) {
  size_t(*rounds)[2] = pool_alloc(pool, ranks, sizeof *rounds);
  if (!rounds)
    return;
  sort_by_rounds(pieces, rounds);
  advance_sends(pieces);
}

/* ---- Packing ---- */

/* Returns the offset of its end. */
static size_t place(struct nccl_piece *piece, size_t offset) {
  const struct nccl_op *op = piece->op;
  struct nccl_layout layout = layout_of(op);
  size_t block = piece->count * width_of(op);
  piece->factor = offset;
  piece->data = offset + (op->factor.address ? PIECE_ALIGNMENT : 0);
  piece->input = (struct nccl_blocks){op_input_blocks(op), piece->data + layout.input * block};
  piece->output = (struct nccl_blocks){op_output_blocks(op), piece->data + layout.output * block};
  return piece->data + roundup(layout.blocks * block, PIECE_ALIGNMENT);
}

static void pack(struct nccl_batch *batch, const piece_list *pieces) {
  for (struct nccl_piece *p = pieces->items, *end = p + pieces->count; p < end;) {
    struct nccl_piece *first = p;
    for (size_t used = 0; p < end && (used = place(p, used)) <= SLOT_BYTES;)
      p++;
    assert(p > first);
    VECTOR_PUSH(&batch->pool, &batch->steps, (struct nccl_step){first, p});
    batch->leading_steps += is_send(p - 1) && p[-1].key <= OUTBOX_BYTES;
  }
}

static void plan(struct nccl_batch *batch) {
  piece_list pieces = {0};
  for (size_t i = 0; i < batch->op_count; i++)
    if (!op_is_local(&batch->ops[i]))
      cut(&batch->pool, &batch->ops[i], &pieces);
  if (pieces.count == 0)
    return;
  order(&pieces, &batch->pool, batch->ops->size);
  pack(batch, &pieces);
}

ncclResult_t batch_new(const struct nccl_op *ops, size_t count, struct nccl_batch **batch) {
  struct nccl_batch *made = calloc(1, sizeof *made);
  if (!made)
    return OUT_OF_MEMORY();
  made->ops = POOL_NEW(&made->pool, struct nccl_op, count);
  for (; made->ops && made->op_count < count; made->op_count++)
    made->ops[made->op_count] = ops[made->op_count];
  plan(made);
  if (made->pool.failed) {
    batch_free(made);
    return OUT_OF_MEMORY();
  }
  *batch = made;
  return ncclSuccess;
}

void batch_free(struct nccl_batch *batch) {
  pool_free(&batch->pool);
  free(batch);
}
