/* Decides who runs a call. An invalid one goes to MPI, which answers it in its own way.
 *
 * Invariant: rondo runs an inexact reduction only if the settings and the cabling say so. The speed
 * test is a timing, which may come out otherwise next time, so it adds only other calls. */
#include "call.h"

#include "agreement.h"
#include "buffer.h"
#include "group.h"
#include "operation.h"
#include "stats.h"
#include "world.h"

#include <assert.h>
#include <stdlib.h>

const struct function_facts functions[FUNCTION_COUNT] = {
    [BCAST] = {"MPI_Bcast", run_broadcast, .collective = RONDO_BROADCAST},
    [ALLGATHER] = {"MPI_Allgather", run_allgather, RONDO_ALLGATHER, .receives_blocks = true},
    [ALLGATHERV] = {"MPI_Allgatherv", run_allgather, RONDO_ALLGATHER, .receives_blocks = true},
    [ALLTOALL] = {"MPI_Alltoall", run_alltoall, RONDO_ALLTOALL, true, true},
    [ALLTOALLV] = {"MPI_Alltoallv", run_alltoall, RONDO_ALLTOALL, true, true},
    [GATHER] = {"MPI_Gather", run_gather, RONDO_GATHER, .receives_blocks = true},
    [GATHERV] = {"MPI_Gatherv", run_gather, RONDO_GATHER, .receives_blocks = true},
    [SCATTER] = {"MPI_Scatter", run_scatter, RONDO_SCATTER, .sends_blocks = true},
    [SCATTERV] = {"MPI_Scatterv", run_scatter, RONDO_SCATTER, .sends_blocks = true},
    [ALLREDUCE] = {"MPI_Allreduce", run_reduction, .collective = RONDO_ALLREDUCE},
    [REDUCE] = {"MPI_Reduce", run_reduction, .collective = RONDO_REDUCE},
    [REDUCE_SCATTER] = {"MPI_Reduce_scatter", run_reduction, RONDO_REDUCE_SCATTER,
                        .sends_blocks = true},
    [REDUCE_SCATTER_BLOCK] = {"MPI_Reduce_scatter_block", run_reduction, RONDO_REDUCE_SCATTER,
                              .sends_blocks = true},
};

static bool has_private_counts(const struct mpi_call *c) {
  return c->function == ALLTOALLV || c->function == GATHERV || c->function == SCATTERV;
}

/* Measures the buffer that has the same size on every rank, unless the counts are private. A root
 * goes by its own block where it can, as the other ranks must, even if its other count is wrong. */
static bool measure(struct mpi_call *c) {
  const struct function_facts *facts = &functions[c->function];
  if (call_reduces(c))
    return buffer_measure(&c->send, facts->sends_blocks ? c->ranks : 1, &c->bytes);
  if (!call_has_root_buffer(c))
    return buffer_measure(&c->recv, facts->receives_blocks ? c->ranks : 1, &c->bytes);
  struct mpi_buffer *own = facts->sends_blocks ? &c->recv : &c->send;
  if (c->rank == c->root && (own->base == MPI_IN_PLACE || has_private_counts(c)))
    return buffer_measure(facts->sends_blocks ? &c->send : &c->recv, c->ranks, &c->bytes);
  return buffer_measure(own, 1, &c->bytes) &&
         !__builtin_mul_overflow(c->bytes, c->ranks, &c->bytes);
}

static enum reason check_and_measure(struct mpi_call *c) {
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
  enum reason reason = check_and_measure(c);
  if (reason != NO_REASON)
    return reason;
  c->keeps_order = call_reduces(c) && world.settings.common.reproducible;
  if (!has_private_counts(c) && is_under(c, world.least_bytes))
    return TOO_SMALL;
  c->is_inexact = call_reduces(c) && !operation_is_exact(c->op, c->send.type);
  if (c->is_inexact && is_under(c, world.settings.common.least_bytes))
    return SHORT_AND_INEXACT;
  enum validity validity = validity_of(c);
  if (validity == REFUSED)
    return BAD_ARGUMENT;
  c->is_invalid = validity == INVALID;
  return call_reduces(c) ? operation_check(c->op, c->send.type) : NO_REASON;
}

static bool has_plan(struct group *group, const struct mpi_call *c) {
  assert(group->rondo); /* so it is no state that communicators share */
  if (group->plans[c->function] == PLAN_UNKNOWN) {
    rondo_explanation plan = {.size = sizeof plan};
    rondo_status status =
        rondo_explain(group->rondo, functions[c->function].collective, 1, RONDO_U8, c->root, &plan);
    /* A lack of memory is this rank's alone, so it must not send us another way. */
    group->plans[c->function] =
        status == RONDO_OK || status == RONDO_NO_MEMORY ? PLAN_EXISTS : PLAN_LACKING;
  }
  return group->plans[c->function] == PLAN_EXISTS;
}

/* Before a long call, ranks always wait for each other. MPI's last messages, such as those of an
 * MPI_Barrier, may still be on their way. If the first ranks to arrive filled the cables, those
 * messages would queue, and hold the other ranks up. */
static enum reason synchronise(struct group *group, struct mpi_call *c) {
  if (!call_reduces(c) && !has_private_counts(c))
    return agree_on_size(c, group);
  if (c->bytes >= world.settings.common.long_bytes)
    call_check(c, rondo_barrier(c->rondo));
  return NO_REASON;
}

/* Leaves the communicator's group in `*group`, which it may have had to set up. */
static enum reason run_in(struct group **group, struct mpi_call *c) {
  bool needs_slower_mpi = (*group)->has_one_cable && !c->is_inexact;
  if (needs_slower_mpi && !world.mpi_is_slower)
    return ONE_CABLE;
  if (has_private_counts(c)) {
    c->rondo = (*group)->rondo;
    enum reason reason = agree_on_counts(c);
    if (reason != NO_REASON || c->code != MPI_SUCCESS)
      return reason;
    if (is_under(c, world.least_bytes))
      return TOO_SMALL;
  }
  bool is_short = is_under(c, world.settings.common.least_bytes);
  *group = group_activate(*group, c->comm, c->ranks, is_short, is_short || needs_slower_mpi);
  if (!(*group)->rondo)
    return (*group)->refusal != NO_REASON ? (*group)->refusal : SELDOM_USED;
  assert(!c->is_inexact || !(*group)->is_for_speed); /* see the invariant */
  assert(c->rank == rondo_rank((*group)->rondo) && c->ranks == rondo_size((*group)->rondo));
  c->rondo = (*group)->rondo;
  if (!has_plan(*group, c))
    return CANNOT_PLAN;
  enum reason reason = synchronise(*group, c);
  return reason == NO_REASON && c->code == MPI_SUCCESS ? functions[c->function].run(c) : reason;
}

static enum reason try_to_run(struct mpi_call *c) {
  enum reason reason = examine(c);
  if (reason != NO_REASON)
    return reason;
  struct group *group = group_of(c->comm, c->ranks);
  if (group->refusal != NO_REASON && !group->is_for_speed)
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
    check_and_measure(call); /* for the statistics */
  }
  assert(call->reason == NO_REASON || call->code == MPI_SUCCESS); /* MPI gets no failed call */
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
