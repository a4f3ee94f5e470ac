/* Decides who runs a call. An invalid one goes to MPI, which reports it in its own way. */
#include "buffer.h"
#include "group.h"
#include "operation.h"
#include "stats.h"
#include "uneven.h"
#include "world.h"

#include <stdlib.h>

static const struct rule {
  rondo_collective collective;
  bool sends_blocks, receives_blocks; /* one for each rank */
  enum reason (*run)(struct mpi_call *call);
} rules[FUNCTION_COUNT] = {
    [BCAST] = {RONDO_BROADCAST, false, false, run_broadcast},
    [ALLGATHER] = {RONDO_ALLGATHER, false, true, run_allgather},
    [ALLGATHERV] = {RONDO_ALLGATHER, false, true, run_allgather},
    [ALLTOALL] = {RONDO_ALLTOALL, true, true, run_alltoall},
    [ALLTOALLV] = {RONDO_ALLTOALL, true, true, run_alltoall},
    [GATHER] = {RONDO_GATHER, false, true, run_gather},
    [GATHERV] = {RONDO_GATHER, false, true, run_gather},
    [SCATTER] = {RONDO_SCATTER, true, false, run_scatter},
    [SCATTERV] = {RONDO_SCATTER, true, false, run_scatter},
    [ALLREDUCE] = {RONDO_ALLREDUCE, false, false, run_reduction},
    [REDUCE] = {RONDO_REDUCE, false, false, run_reduction},
    [REDUCE_SCATTER] = {RONDO_REDUCE_SCATTER, true, false, run_reduction},
    [REDUCE_SCATTER_BLOCK] = {RONDO_REDUCE_SCATTER, true, false, run_reduction},
};

static bool reduces(const struct mpi_call *c) { return rules[c->function].run == run_reduction; }

static bool has_root_buffer(const struct mpi_call *c) {
  return rules[c->function].run == run_gather || rules[c->function].run == run_scatter;
}

static bool has_private_counts(const struct mpi_call *c) {
  return c->function == ALLTOALLV || c->function == GATHERV || c->function == SCATTERV;
}

/* In a gather or a scatter: the buffer of all blocks, which only the root has; and each rank's. */
static struct buffer *roots_buffer(struct mpi_call *c) {
  return rules[c->function].sends_blocks ? &c->send : &c->recv;
}

static struct buffer *own_buffer(struct mpi_call *c) {
  return rules[c->function].sends_blocks ? &c->recv : &c->send;
}

/* Measures the buffer that has the same size on every rank, unless the counts are private. */
static bool measure(struct mpi_call *c) {
  const struct rule *rule = &rules[c->function];
  if (has_root_buffer(c) && c->rank == c->root)
    return buffer_measure(roots_buffer(c), c->ranks, &c->bytes);
  if (has_root_buffer(c))
    return buffer_measure(own_buffer(c), 1, &c->bytes) &&
           !__builtin_mul_overflow(c->bytes, c->ranks, &c->bytes);
  return reduces(c) ? buffer_measure(&c->send, rule->sends_blocks ? c->ranks : 1, &c->bytes)
                    : buffer_measure(&c->recv, rule->receives_blocks ? c->ranks : 1, &c->bytes);
}

static bool rooted_move_is_valid(struct mpi_call *c) {
  struct buffer *own = own_buffer(c);
  if (c->rank != c->root)
    return own->base != MPI_IN_PLACE && buffer_is_valid(own);
  if (!buffer_is_valid(roots_buffer(c)))
    return false;
  if (own->base == MPI_IN_PLACE)
    return true;
  return buffer_measure(own, 1, &(size_t){0}) && buffer_is_valid(own) &&
         (has_private_counts(c) || block_bytes(own, 0) == block_bytes(roots_buffer(c), c->rank));
}

static bool move_is_valid(struct mpi_call *c) {
  if (has_root_buffer(c))
    return rooted_move_is_valid(c);
  if (!buffer_is_valid(&c->recv))
    return false;
  if (c->function == BCAST || c->send.base == MPI_IN_PLACE)
    return true;
  return buffer_measure(&c->send, rules[c->function].sends_blocks ? c->ranks : 1, &(size_t){0}) &&
         buffer_is_valid(&c->send) &&
         (has_private_counts(c) || block_bytes(&c->send, 0) == block_bytes(&c->recv, c->rank));
}

/* Also leaves `send` with the input, wherever that is, and `recv` with this rank's count. */
static bool reduction_is_valid(struct mpi_call *c) {
  bool receives = c->function != REDUCE || c->rank == c->root;
  if (receives && !rules[c->function].sends_blocks && c->send.base == c->recv.base &&
      c->send.base != MPI_BOTTOM)
    return false;
  if (receives && c->send.base == MPI_IN_PLACE)
    c->send.base = c->recv.base;
  c->recv.count = receives ? block_count(&c->send, c->rank) : 0;
  return buffer_measure(&c->recv, 1, &(size_t){0}) && buffer_is_valid(&c->send) &&
         buffer_is_valid(&c->recv);
}

static enum reason size_up(struct mpi_call *c) {
  int inter;
  if (!c->comm || c->comm == MPI_COMM_NULL || PMPI_Comm_test_inter(c->comm, &inter) != MPI_SUCCESS)
    return BAD_ARGUMENT;
  if (inter)
    return INTER_COMMUNICATOR;
  PMPI_Comm_size(c->comm, &c->ranks);
  PMPI_Comm_rank(c->comm, &c->rank);
  return c->root >= 0 && c->root < c->ranks && measure(c) ? NO_REASON : BAD_ARGUMENT;
}

static bool is_under(const struct mpi_call *c, size_t bytes) {
  return c->bytes == 0 || (c->bytes < bytes && !c->keeps_order);
}

/* The cheapest tests come first, since small calls feel them most. */
static enum reason examine(struct mpi_call *c) {
  enum reason reason = size_up(c);
  if (reason != NO_REASON)
    return reason;
  c->keeps_order = reduces(c) && world.settings.terms.reproducible;
  if (!has_private_counts(c) && is_under(c, world.least_bytes))
    return TOO_SMALL;
  if (!reduces(c))
    return move_is_valid(c) ? NO_REASON : BAD_ARGUMENT;
  if (!reduction_is_valid(c))
    return BAD_ARGUMENT;
  return operation_check(c->op, c->send.type);
}

static bool has_plan(struct group *group, const struct mpi_call *c) {
  if (group->plans[c->function] == PLAN_UNKNOWN) {
    rondo_explanation plan = {.size = sizeof plan};
    rondo_status status =
        rondo_explain(group->rondo, rules[c->function].collective, 1, RONDO_U8, c->root, &plan);
    /* A lack of memory is this rank's alone, so it must not send us another way. */
    group->plans[c->function] =
        status == RONDO_OK || status == RONDO_NO_MEMORY ? PLAN_EXISTS : PLAN_LACKING;
  }
  return group->plans[c->function] == PLAN_EXISTS;
}

/* MPI's last messages, such as those of an MPI_Barrier, may still be on their way. If the first
 * ranks to arrive filled the cables, those messages would queue, and hold the other ranks up. */
static bool await_all(struct mpi_call *c) {
  return c->bytes < world.settings.terms.long_bytes || call_check(c, rondo_barrier(c->rondo));
}

/* Leaves the communicator's group in `*group`, which it may have had to set up. */
static enum reason run_in(struct group **group, struct mpi_call *c) {
  if (has_private_counts(c)) {
    c->rondo = (*group)->rondo;
    enum reason reason = uneven_agree(c);
    if (reason != NO_REASON || c->code != MPI_SUCCESS)
      return reason;
    if (is_under(c, world.least_bytes))
      return TOO_SMALL;
  }
  *group = group_wake(*group, c->comm, c->ranks, is_under(c, world.settings.terms.least_bytes));
  if (!(*group)->rondo)
    return (*group)->refusal != NO_REASON ? (*group)->refusal : SELDOM_USED;
  c->rondo = (*group)->rondo;
  if (!has_plan(*group, c))
    return CANNOT_PLAN;
  return await_all(c) ? rules[c->function].run(c) : NO_REASON;
}

static enum reason try_to_run(struct mpi_call *c) {
  enum reason reason = examine(c);
  if (reason != NO_REASON)
    return reason;
  struct group *group = group_of(c->comm, c->ranks);
  if (group->refusal != NO_REASON)
    return group->refusal;
  size_t sizes[MOST_RANKS + 1];
  c->sizes = sizes;
  c->code = group->failure;
  if (c->code == MPI_SUCCESS)
    reason = run_in(&group, c);
  c->sizes = NULL;
  if (c->code != MPI_SUCCESS) {
    group_fail(group, c->code);
    PMPI_Comm_call_errhandler(c->comm, c->code);
  }
  return reason;
}

bool call_handle(struct mpi_call *call) {
  if (stats_are_kept)
    call->began = stats_clock();
  if (world.refusal == NO_REASON) {
    call->reason = try_to_run(call);
  } else {
    call->reason = world.refusal;
    size_up(call); /* for the statistics */
  }
  return call->reason == NO_REASON;
}

bool call_check_mpi(struct mpi_call *call, int code) {
  if (call->code == MPI_SUCCESS)
    call->code = code;
  return call->code == MPI_SUCCESS;
}

bool call_check(struct mpi_call *call, rondo_status status) {
  int code = MPI_SUCCESS;
  if (status != RONDO_OK) {
    /* An error class cannot carry the cause. */
    fprintf(stderr, "rondo: %s\n", rondo_last_error());
    code = status == RONDO_NO_MEMORY ? MPI_ERR_NO_MEM : MPI_ERR_OTHER;
  }
  return call_check_mpi(call, code);
}

char *call_allocate(struct mpi_call *call, size_t bytes) {
  char *memory = calloc(bytes, 1);
  call_check_mpi(call, memory ? MPI_SUCCESS : MPI_ERR_NO_MEM);
  return memory;
}
