/* What becomes of a call whose arguments break the standard's rules on this rank.
 *
 * The standard leaves an invalid call's fate open, and MPIs differ. MPICH refuses a gather whose
 * buffers are one, and Open MPI runs it. Open MPI refuses an all-to-all that sends more than it
 * receives, and MPICH sends it. So for a fault that not all refuse, this rank asks its own MPI: it
 * makes a call with the same fault on a communicator of itself alone.
 *
 * Invariant: such a probe changes none of the program's memory, and a valid call needs none. */
#include "call.h"

#include "buffer.h"
#include "world.h"

#include <pthread.h>

/* One side of a probe. */
struct probe_buffer {
  void *base;
  const int *count;
  MPI_Datatype type;
};

static int call_alone(enum function function, struct probe_buffer in, struct probe_buffer out) {
  static const int start = 0;
  MPI_Comm self = world.self;
  void *from = in.base, *to = out.base;
  MPI_Datatype s = in.type, r = out.type;
  int m = *in.count, n = *out.count;
  switch (function) {
  case ALLGATHER: return PMPI_Allgather(from, m, s, to, n, r, self);
  case ALLGATHERV: return PMPI_Allgatherv(from, m, s, to, &n, &start, r, self);
  case ALLTOALL: return PMPI_Alltoall(from, m, s, to, n, r, self);
  case ALLTOALLV: return PMPI_Alltoallv(from, in.count, &start, s, to, out.count, &start, r, self);
  case GATHER: return PMPI_Gather(from, m, s, to, n, r, 0, self);
  case GATHERV: return PMPI_Gatherv(from, m, s, to, &n, &start, r, 0, self);
  case SCATTER: return PMPI_Scatter(from, m, s, to, n, r, 0, self);
  case SCATTERV: return PMPI_Scatterv(from, &m, &start, s, to, n, r, 0, self);
  case ALLREDUCE: return PMPI_Allreduce(from, to, n, r, MPI_SUM, self);
  case REDUCE: return PMPI_Reduce(from, to, n, r, MPI_SUM, 0, self);
  case REDUCE_SCATTER: return PMPI_Reduce_scatter(from, to, &n, r, MPI_SUM, self);
  case REDUCE_SCATTER_BLOCK: return PMPI_Reduce_scatter_block(from, to, n, r, MPI_SUM, self);
  default: return PMPI_Bcast(to, n, r, 0, self);
  }
}

static bool mpi_refuses(const struct mpi_call *c, struct probe_buffer in, struct probe_buffer out) {
  static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* threads share the communicator */
  pthread_mutex_lock(&lock);
  int code = call_alone(c->function, in, out);
  pthread_mutex_unlock(&lock);
  return code != MPI_SUCCESS;
}

/* Open MPI lets an allreduce of one element pass. MPICH notices an alltoallv's buffers only if its
 * two arrays of counts are one as well. */
static bool mpi_refuses_aliases(const struct mpi_call *c) {
  int room[2] = {0}, count = c->bytes > c->send.element_size ? 2 : 1;
  struct probe_buffer both = {room, &count, MPI_INT};
  return (c->function != ALLTOALLV || c->send.counts.items == c->recv.counts.items) &&
         mpi_refuses(c, both, both);
}

/* It sends less than there is room for, so only a check of the arguments can fail it. */
static bool mpi_refuses_unequal_blocks(const struct mpi_call *c) {
  int in = 0, out[2];
  return mpi_refuses(c, (struct probe_buffer){&in, &(int){1}, MPI_INT},
                     (struct probe_buffer){out, &(int){2}, MPI_INT});
}

/* It sends nothing. Either buffer may be NULL, and then a valid one takes its place. */
static bool mpi_refuses_buffers(const struct mpi_call *c, const struct mpi_buffer *send,
                                const struct mpi_buffer *recv) {
  int room[2] = {0}, m = 0, n = recv && recv->element_size > 0;
  struct probe_buffer in = {&room[0], &m, MPI_INT}, out = {&room[1], &n, MPI_INT};
  return mpi_refuses(c, send ? (struct probe_buffer){(void *)send->base, &m, send->type} : in,
                     recv ? (struct probe_buffer){(void *)recv->base, &n, recv->type} : out);
}

/* ---- Calls that move data ---- */

/* Both buffers count at this rank, and each is valid. */
static enum validity compare_buffers(const struct mpi_call *c) {
  int from = c->send.blocks > 1 ? c->rank : 0, to = c->recv.blocks > 1 ? c->rank : 0;
  if (block_bytes(&c->send, from) != block_bytes(&c->recv, to))
    return mpi_refuses_unequal_blocks(c) ? REFUSED : INVALID;
  bool are_aliases = call_is_alltoall(c)
                         ? c->send.base == c->recv.base && c->bytes > 0
                         : block_bytes(&c->send, from) > 0 &&
                               block_start(&c->send, from) == block_start(&c->recv, to);
  return are_aliases && c->send.type == c->recv.type && mpi_refuses_aliases(c) ? REFUSED : VALID;
}

/* MPICH overlooks it in an empty block. A probe has only a root, so it tries the other buffer. */
static enum validity validity_in_place_at_leaf(const struct mpi_call *c, bool scatters) {
  struct mpi_buffer empty = {MPI_IN_PLACE, MPI_INT, .count = 0};
  return c->bytes > 0 || mpi_refuses_buffers(c, scatters ? &empty : NULL, scatters ? NULL : &empty)
             ? REFUSED
             : INVALID;
}

static enum validity validity_of_send(struct mpi_call *c) {
  struct mpi_buffer *send = &c->send;
  bool is_measured =
      buffer_measure(send, functions[c->function].sends_blocks ? c->ranks : 1, &(size_t){0});
  if (is_measured && buffer_is_valid(send))
    return VALID;
  /* Open MPI checks the type that a scatter sends only if it is in place. */
  if (c->function == SCATTER && c->recv.base != MPI_IN_PLACE && send->base &&
      send->base != MPI_IN_PLACE && send->count >= 0)
    return mpi_refuses_buffers(c, send, NULL) ? REFUSED : INVALID;
  return !is_measured || send->element_size > 0 || mpi_refuses_buffers(c, send, NULL) ? REFUSED
                                                                                      : VALID;
}

static enum validity validity_of_recv(struct mpi_call *c) {
  struct mpi_buffer *recv = &c->recv;
  if (!buffer_measure(recv, functions[c->function].receives_blocks ? c->ranks : 1, &(size_t){0}))
    return REFUSED;
  if (buffer_is_valid(recv))
    return VALID;
  bool is_empty = recv->element_size == 0;
  bool all_check = c->function == BCAST || call_is_alltoall(c);
  if ((all_check && !is_empty) || mpi_refuses_buffers(c, NULL, recv))
    return REFUSED;
  return is_empty ? VALID : INVALID;
}

static enum validity validity_of_move(struct mpi_call *c) {
  bool is_leaf = call_has_root_buffer(c) && c->rank != c->root;
  bool scatters = c->function == SCATTER || c->function == SCATTERV;
  bool is_in_place = (scatters ? c->recv.base : c->send.base) == MPI_IN_PLACE;
  if (is_leaf && is_in_place)
    return validity_in_place_at_leaf(c, scatters);
  bool sends = c->function != BCAST && !(scatters ? is_leaf : is_in_place);
  bool receives = !(scatters ? is_in_place : is_leaf);
  enum validity of_send = sends ? validity_of_send(c) : VALID;
  enum validity of_recv = receives ? validity_of_recv(c) : VALID;
  if (of_send != VALID || of_recv != VALID)
    return of_send == REFUSED || of_recv == REFUSED ? REFUSED : INVALID;
  return sends && receives ? compare_buffers(c) : VALID;
}

/* ---- Reductions ---- */

static enum validity validity_of_reduction(struct mpi_call *c) {
  bool receives = c->function != REDUCE || c->rank == c->root;
  bool are_aliases = receives && c->send.base == c->recv.base && c->send.base != MPI_BOTTOM;
  if (receives && c->send.base == MPI_IN_PLACE)
    c->send.base = c->recv.base;
  if (!buffer_is_valid(&c->send) || (are_aliases && mpi_refuses_aliases(c)))
    return REFUSED;
  c->recv.count = receives ? block_count(&c->send, c->rank) : 0;
  buffer_measure(&c->recv, 1, &(size_t){0});
  if (!receives || buffer_is_valid(&c->recv))
    return VALID;
  struct mpi_buffer empty = {c->recv.base, MPI_INT, .count = 0};
  return c->recv.count > 0 || mpi_refuses_buffers(c, NULL, &empty) ? REFUSED : VALID;
}

enum validity validity_of(struct mpi_call *call) {
  return call_reduces(call) ? validity_of_reduction(call) : validity_of_move(call);
}
