#include "group.h"

#include "cabling.h"
#include "world.h"

#include <assert.h>
#include <limits.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

/* Each holds sockets, scratch memory and one of MPI's communicators, which the program needs too.
 */
enum { MOST_GROUPS = 32 };

/* Setting a group up costs about as much as this many short calls. */
enum { SHORT_CALLS_TO_ACTIVATE = 16 };

static int key;
static struct group groups[2 * MOST_GROUPS]; /* the second half is for the speed test */
static size_t agreed[2 * MOST_GROUPS][KINDS_KEPT];
static atomic_bool is_taken[2 * MOST_GROUPS];

/* These are shared by all communicators in the same state. */
static struct idle_groups {
  struct group refusals[REASON_COUNT], speed_refusals[REASON_COUNT],
      inactive[SHORT_CALLS_TO_ACTIVATE];
} idle[2]; /* by `has_one_cable` */

static bool has_place(const struct group *group) {
  return (uintptr_t)group - (uintptr_t)groups < sizeof groups;
}

static struct group *take_place(bool is_for_speed, bool has_one_cable) {
  for (int i = is_for_speed * MOST_GROUPS, end = i + MOST_GROUPS; i < end; i++)
    if (!atomic_exchange(&is_taken[i], true)) {
      groups[i] = (struct group){.has_one_cable = has_one_cable,
                                 .is_for_speed = is_for_speed,
                                 .agreed = memset(agreed[i], 0, sizeof agreed[i])};
      return &groups[i];
    }
  return NULL;
}

/* Programs count on MPI_Comm_free not to wait for other ranks, though the standard lets it. */
static void give_back(struct group *group) {
  if (!has_place(group))
    return;
  rondo_detach(group->rondo);
  *group = (struct group){0};
  is_taken[group - groups] = false;
}

static int on_free(__attribute__((unused)) MPI_Comm comm, __attribute__((unused)) int keyval,
                   void *group, __attribute__((unused)) void *state) {
  give_back(group);
  return MPI_SUCCESS;
}

void groups_start(void) {
  for (int one = 0; one < 2; one++) {
    for (enum reason reason = 0; reason < REASON_COUNT; reason++) {
      idle[one].refusals[reason].refusal = reason;
      idle[one].speed_refusals[reason] =
          (struct group){.has_one_cable = one, .is_for_speed = true, .refusal = reason};
    }
    for (int calls = 0; calls < SHORT_CALLS_TO_ACTIVATE; calls++)
      idle[one].inactive[calls] = (struct group){.has_one_cable = one, .short_calls = calls};
  }
  PMPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, on_free, &key, NULL);
}

void groups_finish(void) {
  for (int i = 0; i < 2 * MOST_GROUPS; i++)
    give_back(&groups[i]);
  PMPI_Comm_free_keyval(&key);
}

static bool start(MPI_Comm comm, const rondo_topology *topology, const char *transport,
                  const char *consequence, rondo_comm **rondo) {
  rondo_options options = world.settings.options;
  options.transport = transport;
  if (!world.settings.topology ||
      strcmp(rondo_topology_name(topology), rondo_topology_name(world.settings.topology)) != 0)
    options.profile = NULL; /* it describes the whole */
  if (rondo_mpi_init(comm, topology, &options, rondo) == RONDO_OK)
    return true;
  int rank;
  PMPI_Comm_rank(comm, &rank);
  if (rank == 0)
    world_warn(consequence);
  return false;
}

static enum reason connect_members(MPI_Comm comm, const rondo_topology *topology, bool trusts_tcp,
                                   struct group *group) {
  /* Where MPI has only TCP itself, or a slower network, rondo's own links are faster. */
  if (!world.settings.common.transport && (!world.has_rdma || world.mpi_is_slower) && trusts_tcp) {
    if (start(comm, topology, "shm", "trying MPI's messages instead of TCP", &group->rondo))
      return NO_REASON;
    world.tcp_has_failed = true;
  }
  return start(comm, topology, world.settings.options.transport,
               "MPI will run this communicator's collectives", &group->rondo)
             ? NO_REASON
             : CANNOT_START;
}

static enum reason join_job_comm(MPI_Comm comm, const struct comm_cabling *cabling, int ranks,
                                 int tag, struct group *group) {
  group->is_relayed = true;
  int is_made =
      rondo_group(world.job_comm, cabling->members, ranks, tag, &group->rondo) == RONDO_OK;
  if (!is_made) {
    world_warn("MPI will run this communicator's collectives");
    rondo_abort(world.job_comm, "it could not make a group"); /* or the others might wait */
  }
  PMPI_Allreduce(MPI_IN_PLACE, &is_made, 1, MPI_INT, MPI_MIN, comm);
  return is_made ? NO_REASON : CANNOT_START;
}

/* No other rank proposes it, and this one not again for a long time. */
static int propose_tag(void) {
  static atomic_uint proposals;
  return (int)(proposals++ % (INT_MAX / MOST_RANKS)) * MOST_RANKS + world.rank % MOST_RANKS;
}

static enum reason set_up(MPI_Comm comm, int ranks, struct group *group) {
  struct comm_cabling cabling;
  enum reason reason = cabling_of(comm, ranks, &cabling);
  struct {
    int ready, has_place, trusts_tcp, tag;
  } all = {reason == NO_REASON, group != NULL, !world.tcp_has_failed, propose_tag()};
  if (PMPI_Allreduce(MPI_IN_PLACE, &all, 4, MPI_INT, MPI_MIN, comm) != MPI_SUCCESS || !all.ready)
    reason = CANNOT_START;
  else if (!all.has_place || !group)
    reason = TOO_MANY_GROUPS;
  else if (cabling.topology)
    reason = connect_members(comm, cabling.topology, all.trusts_tcp, group);
  else
    reason = join_job_comm(comm, &cabling, ranks, all.tag, group);
  cabling_free(&cabling);
  return reason;
}

static struct group *attach(MPI_Comm comm, struct group *group) {
  PMPI_Comm_set_attr(comm, key, group);
  return group;
}

/* A rank that lacks the memory to look says so when the group is activated. */
struct group *group_of(MPI_Comm comm, int ranks) {
  struct group *group = NULL;
  int found = 0;
  PMPI_Comm_get_attr(comm, key, &group, &found);
  if (found)
    return group;
  struct comm_cabling cabling;
  enum reason reason = cabling_of(comm, ranks, &cabling);
  struct idle_groups *states = &idle[cabling.has_one_cable];
  cabling_free(&cabling);
  bool may_activate = reason == NO_REASON || reason == CANNOT_START;
  return attach(comm, may_activate ? states->inactive : &states->refusals[reason]);
}

struct group *group_activate(struct group *group, MPI_Comm comm, int ranks, bool is_short,
                             bool is_for_speed) {
  assert(group->failure == MPI_SUCCESS);
  bool is_settled = group->rondo || group->refusal != NO_REASON;
  if (is_settled && (is_for_speed || !group->is_for_speed))
    return group;
  struct idle_groups *states = &idle[group->has_one_cable];
  if (is_short && comm != MPI_COMM_WORLD && group->short_calls + 1 < SHORT_CALLS_TO_ACTIVATE)
    return attach(comm, &states->inactive[group->short_calls + 1]);
  group = take_place(is_for_speed, group->has_one_cable);
  enum reason reason = set_up(comm, ranks, group);
  assert(reason != NO_REASON || (has_place(group) && group->rondo));
  if (reason == NO_REASON)
    return attach(comm, group); /* which frees the group that it had */
  give_back(group);
  return attach(comm, is_for_speed ? &states->speed_refusals[reason] : &states->refusals[reason]);
}

void group_fail(struct group *group, int code) {
  if (!group->rondo)
    return;
  if (group->is_relayed) {
    rondo_abort(group->rondo, "an MPI call failed");
    rondo_detach(group->rondo);
  } else {
    rondo_abandon(group->rondo);
  }
  assert(has_place(group) && code != MPI_SUCCESS);
  group->rondo = NULL;
  group->failure = code;
}
