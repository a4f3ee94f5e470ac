/* The collectives that only move data. They move packed bytes, which are the same on all ranks
 * whatever datatype each describes them by. */
#include "buffer.h"

#include <assert.h>
#include <stdlib.h>

/* A buffer's packed data: in the program's own memory, or in a copy. */
struct packed {
  char *bytes, *copy;
};

static struct packed allocate(struct mpi_call *c, size_t bytes) {
  char *copy = call_allocate(c, bytes + 1);
  return (struct packed){copy, copy};
}

static struct packed open_output(struct mpi_call *c, const struct mpi_buffer *buffer) {
  size_t bytes = bytes_before(buffer, buffer->blocks);
  char *own = bytes > 0 ? buffer_as_packed(buffer) : NULL;
  return own ? (struct packed){own, NULL} : allocate(c, bytes);
}

static struct packed open_input(struct mpi_call *c, const struct mpi_buffer *buffer,
                                bool must_copy) {
  struct packed input =
      must_copy ? allocate(c, bytes_before(buffer, buffer->blocks)) : open_output(c, buffer);
  if (input.copy)
    call_check_mpi(c, buffer_copy(buffer, PACK, input.copy));
  return input;
}

static enum reason close_output(struct mpi_call *c, struct packed output, bool has_result) {
  if (output.copy && has_result && c->code == MPI_SUCCESS)
    call_check_mpi(c, buffer_copy(&c->recv, UNPACK, output.copy));
  free(output.copy);
  return NO_REASON;
}

static size_t *sizes_of(struct mpi_call *c, const struct mpi_buffer *buffer) {
  size_t *sizes = (size_t *)call_allocate(c, c->ranks * sizeof *sizes);
  for (int rank = 0; sizes && rank < c->ranks; rank++)
    sizes[rank] = block_bytes(buffer, rank);
  return sizes;
}

enum reason run_broadcast(struct mpi_call *c) {
  bool is_root = c->rank == c->root;
  struct packed all = is_root ? open_input(c, &c->recv, false) : open_output(c, &c->recv);
  if (c->code == MPI_SUCCESS)
    call_check(c, rondo_broadcast(c->rondo, all.bytes, c->bytes, RONDO_U8, c->root));
  return close_output(c, all, !is_root);
}

static void gather_in_place(struct mpi_call *c, const char *own, char *all) {
  size_t *sizes = sizes_of(c, &c->recv);
  if (!sizes)
    return;
  bool even = true;
  for (int rank = 0; rank < c->ranks; rank++)
    even &= sizes[rank] == sizes[0];
  call_check(c, even ? rondo_allgather(c->rondo, own, all, sizes[0], RONDO_U8)
                     : rondo_allgatherv(c->rondo, own, all, sizes, RONDO_U8));
  free(sizes);
}

enum reason run_allgather(struct mpi_call *c) {
  struct packed all = open_output(c, &c->recv);
  if (all.bytes) {
    char *own = all.bytes + bytes_before(&c->recv, c->rank);
    assert(c->send.base == MPI_IN_PLACE ||
           block_bytes(&c->send, 0) == block_bytes(&c->recv, c->rank));
    if (call_check_mpi(c, c->send.base == MPI_IN_PLACE ? block_copy(&c->recv, c->rank, PACK, own)
                                                       : block_copy(&c->send, 0, PACK, own)))
      gather_in_place(c, own, all.bytes);
  }
  return close_output(c, all, true);
}

static void exchange_unevenly(struct mpi_call *c, const struct mpi_buffer *input, const char *in,
                              char *out) {
  size_t *sent = sizes_of(c, input), *received = sizes_of(c, &c->recv);
  if (c->code == MPI_SUCCESS)
    call_check(c, rondo_alltoallv(c->rondo, in, sent, out, received, RONDO_U8));
  free(sent);
  free(received);
}

enum reason run_alltoall(struct mpi_call *c) {
  const struct mpi_buffer *input = c->send.base == MPI_IN_PLACE ? &c->recv : &c->send;
  struct packed in = open_input(c, input, buffers_overlap(input, &c->recv));
  struct packed out = open_output(c, &c->recv);
  if (c->function == ALLTOALLV)
    exchange_unevenly(c, input, in.bytes, out.bytes);
  else if (c->code == MPI_SUCCESS)
    call_check(c, rondo_alltoall(c->rondo, in.bytes, out.bytes, block_bytes(input, 0), RONDO_U8));
  free(in.copy);
  return close_output(c, out, true);
}

static struct packed copy_of_block(struct mpi_call *c, const struct mpi_buffer *buffer, int block) {
  struct packed own = allocate(c, block_bytes(buffer, block));
  if (own.copy)
    call_check_mpi(c, block_copy(buffer, block, PACK, own.copy));
  return own;
}

enum reason run_gather(struct mpi_call *c) {
  bool is_root = c->rank == c->root;
  struct packed own = c->send.base == MPI_IN_PLACE ? copy_of_block(c, &c->recv, c->rank)
                                                   : open_input(c, &c->send, is_root);
  struct packed all = is_root ? open_output(c, &c->recv) : (struct packed){0};
  if (c->code == MPI_SUCCESS && c->function == GATHERV)
    call_check(c, rondo_gatherv(c->rondo, own.bytes, all.bytes, c->sizes, RONDO_U8, c->root));
  else if (c->code == MPI_SUCCESS)
    call_check(
        c, rondo_gather(c->rondo, own.bytes, all.bytes, c->bytes / c->ranks, RONDO_U8, c->root));
  free(own.copy);
  return close_output(c, all, true);
}

enum reason run_scatter(struct mpi_call *c) {
  bool is_root = c->rank == c->root, is_in_place = c->recv.base == MPI_IN_PLACE;
  struct packed all = {0};
  if (is_root)
    all = open_input(c, &c->send, !is_in_place && buffers_overlap(&c->send, &c->recv));
  struct packed own =
      is_in_place ? allocate(c, block_bytes(&c->send, c->rank)) : open_output(c, &c->recv);
  if (c->code == MPI_SUCCESS && c->function == SCATTERV)
    call_check(c, rondo_scatterv(c->rondo, all.bytes, own.bytes, c->sizes, RONDO_U8, c->root));
  else if (c->code == MPI_SUCCESS)
    call_check(
        c, rondo_scatter(c->rondo, all.bytes, own.bytes, c->bytes / c->ranks, RONDO_U8, c->root));
  free(all.copy);
  return close_output(c, own, !is_in_place);
}
