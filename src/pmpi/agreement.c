/* One sum over the ranks tells each the call's size, and whether the counts fit together: a block's
 * sender adds a hash of its ends and its length, and its receiver takes that away. Many programs
 * give a receive more room than it needs. MPIs bear with that, so such a call is left to them, as
 * is one that is invalid on any rank. */
#include "agreement.h"

#include "buffer.h"
#include "world.h"

#include <assert.h>

static size_t hash_of(int from, int to, size_t bytes) {
  size_t hash = (size_t)from << 32 | (size_t)to;
  for (int round = 0; round < 3; round++) {
    hash = (hash + bytes + 1) * 0x9e3779b97f4a7c15;
    hash ^= hash >> 29;
  }
  return hash;
}

static void add_up(struct mpi_call *c, size_t *numbers, int count) {
  _Static_assert(sizeof *numbers == sizeof(uint64_t), "a size has 64 bits");
  if (c->rondo)
    call_check(c, rondo_allreduce(c->rondo, numbers, numbers, count, RONDO_U64, RONDO_SUM));
  else
    call_check_mpi(c, PMPI_Allreduce(MPI_IN_PLACE, numbers, count, MPI_UINT64_T, MPI_SUM, c->comm));
}

static bool alltoall_fits(struct mpi_call *c) {
  const struct mpi_buffer *input = c->send.base == MPI_IN_PLACE ? &c->recv : &c->send;
  size_t balance = c->is_invalid;
  for (int peer = 0; peer < c->ranks; peer++) {
    balance += hash_of(c->rank, peer, block_bytes(input, peer));
    balance -= hash_of(peer, c->rank, block_bytes(&c->recv, peer));
  }
  size_t sums[] = {balance, c->bytes};
  add_up(c, sums, 2);
  c->bytes = sums[1] / c->ranks;
  return sums[0] == 0;
}

static bool rooted_call_fits(struct mpi_call *c) {
  const struct mpi_buffer *all = c->function == GATHERV ? &c->recv : &c->send;
  const struct mpi_buffer *own = c->function == GATHERV ? &c->send : &c->recv;
  size_t *balance = &c->sizes[c->ranks];
  bool is_in_place = c->rank == c->root && own->base == MPI_IN_PLACE;
  size_t own_bytes = is_in_place ? block_bytes(all, c->rank) : block_bytes(own, 0);
  *balance = hash_of(c->rank, c->root, own_bytes) + c->is_invalid;
  for (int rank = 0; rank < c->ranks; rank++) {
    c->sizes[rank] = c->rank == c->root ? block_bytes(all, rank) : 0;
    if (c->rank == c->root)
      *balance -= hash_of(rank, c->root, c->sizes[rank]);
  }
  add_up(c, c->sizes, c->ranks + 1);
  c->bytes = 0;
  for (int rank = 0; rank < c->ranks; rank++)
    c->bytes += c->sizes[rank];
  return *balance == 0;
}

enum reason agree_on_counts(struct mpi_call *c) {
  if (c->ranks > MOST_RANKS)
    return CANNOT_START;
  bool fits = c->function == ALLTOALLV ? alltoall_fits(c) : rooted_call_fits(c);
  return fits || c->code != MPI_SUCCESS ? NO_REASON : COUNTS_DIFFER;
}

/* An agreement would slow a short call. So ranks compare only the first call of each kind,
 * which they have to plan anyway, and all remember the same kinds. A rank whose call is invalid
 * compares regardless: if the others do not, the two calls' signatures differ, and both fail. */
enum reason agree_on_size(struct mpi_call *c, struct group *group) {
  assert(c->rondo == group->rondo && group->agreed);
  size_t kind = hash_of(c->function, c->root, c->bytes), *known = &group->agreed[kind % KINDS_KEPT];
  if (*known == kind && !c->is_invalid && c->bytes < world.settings.common.long_bytes)
    return NO_REASON;
  uint64_t most[] = {kind, ~kind, c->is_invalid};
  if (!call_check(c, rondo_allreduce(c->rondo, most, most, 3, RONDO_U64, RONDO_MAX)))
    return NO_REASON;
  if (most[0] != ~most[1] || most[2])
    return COUNTS_DIFFER;
  *known = kind;
  return NO_REASON;
}
