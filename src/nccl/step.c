#include "step.h"

#include "arithmetic.h"
#include "base/util.h"

#include <rondo/transport.h>

#include <string.h>

/* ---- Collectives ---- */

/* rondo compares the ranks' counts, but sees only a piece's. No call of NCCL's can match this. */
static rondo_status compare_counts(const struct nccl_op *op, rondo_comm *group) {
  uint64_t ones_and_zeros[2] = {op->count, ~(uint64_t)op->count};
  TRY(rondo_allreduce(group, ones_and_zeros, ones_and_zeros, 2, RONDO_U64, RONDO_BOR));
  if (ones_and_zeros[0] & ones_and_zeros[1])
    return rondo_set_error(RONDO_MISMATCH, "the sizes differ");
  return RONDO_OK;
}

static ncclResult_t explain(const struct nccl_op *op, rondo_status status) {
  if (status != RONDO_MISMATCH)
    return from_rondo(status);
  const char *cause = rondo_last_error();
  return FAIL(
      ncclInvalidUsage, "the ranks differ in a collective, in which rank %d has %zu bytes: %s%s",
      op->rank, op->count * type_size(op->type), cause,
      strstr(cause, "with bor") ? "; \"2 u64 with bor\" stands for any call of several pieces"
                                : "");
}

static rondo_status call_rondo(const struct nccl_piece *piece, char *slot, rondo_comm *group) {
  const struct nccl_op *op = piece->op;
  char *in = slot + piece->input.offset, *out = slot + piece->output.offset;
  size_t count = piece->count;
  rondo_type type = type_on_cables(op->type);
  switch (op->kind) {
  case KIND_ALLREDUCE: return rondo_allreduce(group, in, out, count, type, op->reduction);
  case KIND_REDUCE_SCATTER: return rondo_reduce_scatter(group, in, out, count, type, op->reduction);
  case KIND_REDUCE: return rondo_reduce(group, in, out, count, type, op->reduction, op->peer);
  case KIND_BROADCAST: return rondo_broadcast(group, in, count, type, op->peer);
  case KIND_ALLGATHER: return rondo_allgather(group, in, out, count, type);
  case KIND_ALLTOALL: return rondo_alltoall(group, in, out, count, type);
  case KIND_GATHER: return rondo_gather(group, in, out, count, type, op->peer);
  default: return rondo_scatter(group, in, out, count, type, op->peer);
  }
}

static ncclResult_t run_collective(const struct nccl_piece *piece, char *slot, rondo_comm *group) {
  const struct nccl_op *op = piece->op;
  const void *factor = op->factor.address ? slot + piece->factor : (const void *)&op->factor.value;
  if (piece->first == 0 && piece->pieces_after > 0)
    CHECK(explain(op, compare_counts(op, group)));
  values_to_cables(op->type, slot + piece->input.offset, piece->input.count * piece->count,
                   op->factor.is_set ? factor : NULL);
  CHECK(explain(op, call_rondo(piece, slot, group)));
  values_from_cables(op->type, slot + piece->output.offset, piece->output.count * piece->count);
  return ncclSuccess;
}

/* ---- Messages. A piece's tag says how many follow it, so that a wrong size shows at once. ---- */

static ncclResult_t finish_receive(struct nccl_piece *piece) {
  const struct nccl_op *op = piece->op;
  rondo_status status = rondo_wait(&piece->request);
  if (status != RONDO_TOO_LARGE)
    CHECK_RONDO(status);
  int surplus = piece->arrival.tag != piece->pieces_after
                    ? piece->arrival.tag - piece->pieces_after
                    : COMPARE(piece->arrival.length, piece->count);
  if (surplus != 0)
    return FAIL(ncclInvalidUsage, "rank %d receives %zu bytes from rank %d, which sent %s",
                op->rank, op->count, op->peer, surplus > 0 ? "more" : "fewer");
  return ncclSuccess;
}

/* ---- The step ---- */

static ncclResult_t start_piece(struct nccl_piece *piece, char *slot, rondo_comm *group,
                                struct nccl_outbox *outbox) {
  const struct nccl_op *op = piece->op;
  char *data = slot + piece->data;
  switch (op->kind) {
  case KIND_SEND:
    return outbox_send(outbox, group, data, piece->count, op->peer, piece->pieces_after);
  case KIND_RECEIVE:
    return from_rondo(rondo_ireceive(group, data, piece->count, op->peer, RONDO_ANY_TAG,
                                     &piece->arrival, &piece->request));
  default: return run_collective(piece, slot, group);
  }
}

ncclResult_t step_run(struct nccl_step step, char *slot, rondo_comm *group,
                      struct nccl_outbox *outbox) {
  for (struct nccl_piece *piece = step.pieces; piece < step.end; piece++)
    CHECK(start_piece(piece, slot, group, outbox));
  for (struct nccl_piece *piece = step.pieces; piece < step.end; piece++)
    if (piece->request)
      CHECK(finish_receive(piece));
  return ncclSuccess;
}

void step_spoil(struct nccl_step step, char *slot) {
  for (struct nccl_piece *piece = step.pieces; piece < step.end; piece++)
    rondo_wait(&piece->request);
  for (const struct nccl_piece *piece = step.pieces; piece < step.end; piece++)
    memset(slot + piece->output.offset, 0xff,
           piece->output.count * piece->count * type_size(piece->op->type));
}
