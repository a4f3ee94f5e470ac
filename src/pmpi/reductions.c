/* The collectives that reduce. They work on the program's own buffers, with three exceptions: the
 * gaps in a pair such as MPI_DOUBLE_INT are not ours to touch; rondo's reduce-scatter wants even
 * blocks; and in place, it would leave a rank's block elsewhere than MPI's does. */
#include "buffer.h"
#include "operation.h"
#include "world.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

struct reduction {
  struct mpi_call *call;
  struct operation operation;
  size_t longest, total; /* elements in a block of the input, and in all of them */
  bool has_gaps;
};

static void copy(struct reduction *r, char *to, const char *from, size_t count) {
  MPI_Datatype type = r->call->send.type;
  if (count > 0 && r->has_gaps)
    call_check_mpi(r->call, typed_copy(from, (MPI_Count)count, type, to, (MPI_Count)count, type));
  else if (count > 0)
    memcpy(to, from, count * r->operation.extent);
}

/* Short blocks are filled up with real elements, which any operation can take. */
static char *copy_input(struct reduction *r) {
  const struct mpi_buffer *input = &r->call->send;
  size_t extent = r->operation.extent;
  char *even = call_allocate(r->call, input->blocks * r->longest * extent);
  const char *from = input->base;
  for (int block = 0; even && block < input->blocks; block++) {
    size_t count = (size_t)block_count(input, block);
    char *to = even + block * r->longest * extent;
    copy(r, to, from, count);
    copy(r, to + count * extent, input->base, r->longest - count);
    from += count * extent;
  }
  return even;
}

static rondo_status reduce(const struct reduction *r, const void *in, void *out) {
  const struct mpi_call *c = r->call;
  const struct operation *o = &r->operation;
  assert(o->scale * rondo_type_size(o->type) == o->extent);
  size_t count = r->longest * o->scale;
  if (c->function == ALLREDUCE)
    return rondo_allreduce(c->rondo, in, out, count, o->type, o->op);
  if (c->function == REDUCE)
    return rondo_reduce(c->rondo, in, c->rank == c->root ? out : NULL, count, o->type, o->op,
                        c->root);
  return rondo_reduce_scatter(c->rondo, in, out, count, o->type, o->op);
}

static void run(struct reduction *r) {
  struct mpi_call *c = r->call;
  bool scatters = c->send.blocks > 1, uneven = r->total != c->send.blocks * r->longest;
  bool receives = c->function != REDUCE || c->rank == c->root;
  r->has_gaps = r->operation.extent != c->send.element_size;
  bool is_shifted = c->send.base != c->recv.base && buffers_overlap(&c->send, &c->recv);
  char *in = r->has_gaps || uneven || is_shifted ? copy_input(r) : NULL, *out = NULL;
  if (receives && (r->has_gaps || uneven || (scatters && c->send.base == c->recv.base)))
    out = call_allocate(c, r->longest * r->operation.extent);
  if (c->code == MPI_SUCCESS &&
      call_check(c, reduce(r, in ? in : c->send.base, out ? out : (void *)c->recv.base)) && out)
    copy(r, (char *)c->recv.base, out, (size_t)c->recv.count);
  free(in);
  free(out);
}

enum reason run_reduction(struct mpi_call *call) {
  struct reduction r = {.call = call};
  for (int block = 0; block < call->send.blocks; block++) {
    r.longest = MAX(r.longest, (size_t)block_count(&call->send, block));
    r.total += (size_t)block_count(&call->send, block);
  }
  /* A second cable makes up for twice the bytes, and no more. */
  if (r.longest * call->send.blocks > 2 * r.total && !call->keeps_order && !call->is_inexact &&
      !world.mpi_is_slower)
    return TOO_UNEVEN;
  enum reason reason = operation_open(call, &r.operation);
  if (reason != NO_REASON)
    return reason;
  run(&r);
  operation_close(&r.operation);
  return NO_REASON;
}
