/* A batch is the calls that one group makes on one communicator; a call outside a group is a batch
 * of its own. It is cut into pieces, and a run of pieces that fits one slot of pinned memory is a
 * step. The stream and the proxy both work from this one description. */
#ifndef RONDO_NCCL_BATCH_H
#define RONDO_NCCL_BATCH_H

#include "base/pool.h"
#include "errors.h"
#include "operation.h"

enum {
  PIECE_BYTES = 8 << 20, /* enough for a piece's latency to count for little on fast cables */
  PIECE_ALIGNMENT = 64,
  SLOT_BYTES = PIECE_BYTES + PIECE_ALIGNMENT /* with room for a factor */
};

/* A call's buffer has no block, one block, or one for each rank. A piece has the same elements of
 * each, and they lie end to end in the slot. */
struct nccl_blocks {
  int count;
  size_t offset; /* in the slot */
};

struct nccl_piece {
  const struct nccl_op *op;
  size_t first, count; /* of a block's elements */
  struct nccl_blocks input, output;
  size_t data, factor; /* offsets in the slot */
  int pieces_after;    /* in its call */

  size_t key, serial; /* by which pieces are sorted */

  /* For the proxy, while it receives. */
  rondo_request *request;
  rondo_arrival arrival;
};

struct nccl_step {
  struct nccl_piece *pieces, *end;
};

struct nccl_batch {
  struct pool pool;
  struct nccl_op *ops;
  size_t op_count;
  VECTOR(struct nccl_step) steps;
  int leading_steps; /* those at the start that only send, and so wait for no other rank */

  /* The proxy's. */
  struct nccl_proxy *proxy;
  uint32_t id;      /* what a doorbell says; 0 until it has a proxy */
  uint64_t capture; /* if it is in a graph, CUDA's id of that capture plus one; or else 0 */
  int references;
};

/* How many blocks a call reads and writes on this rank. */
int op_input_blocks(const struct nccl_op *op);
int op_output_blocks(const struct nccl_op *op);

/* Whether the call is one copy on the GPU, since its communicator has no other rank. It then has no
 * pieces. */
bool op_is_local(const struct nccl_op *op);

/* Copies the calls, which all have the same communicator. */
ncclResult_t batch_new(const struct nccl_op *ops, size_t count, struct nccl_batch **batch);
void batch_free(struct nccl_batch *batch);

#endif
