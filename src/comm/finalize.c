/* Leaving a job or a group.
 *
 * Leaving is no collective. A rank tells all the others how many collectives it had started, so any
 * that starts one more fails at once. Those that wait for a message or a group's call from it hear
 * through the relay. It then relays for the others until all have left, or the job has failed. Only
 * when all have left do they meet in a barrier, which so never meets a call of the program's. */
#include "base/float_mode.h"
#include "comm/request.h"
#include "comm/stats.h"
#include "node/progress.h"
#include "protocol/control/control.h"

/* In seconds. A rank whose program has failed must end for a launcher to notice. So it stays only
 * as long as others send through it, and then gives its last words a moment to leave. */
#define IDLE_RELAY_TIMEOUT 5.0
#define LAST_WORDS_TIMEOUT 1.0

/* With the lock. */
static void leave(rondo_comm *comm, const char *reason) {
  struct node *node = comm->node;
  if (node->is_closed)
    return;
  if (!comm->client.is_group && !node->has_left) {
    node->has_left = true;
    node->program_has_failed = reason;
    node->aborts++;
    monitor_announce_departure(node->monitor, node->epoch, node->collectives, reason);
  }
  node_leave_client(node, &comm->client);
}

rondo_status rondo_leave(rondo_comm *comm, const char *reason) {
  NEED(comm);
  node_enter(comm->node);
  leave(comm, reason);
  return comm_leave(comm, RONDO_OK);
}

static bool has_no_tasks(void *client) { return STAILQ_EMPTY(&((struct client *)client)->tasks); }

/* The other members still need this rank's part in the collectives that it has started. */
static rondo_status finish_group(rondo_comm *group) {
  struct node *node = group->node;
  node_enter(node);
  leave(group, NULL);
  rondo_status status = RONDO_OK;
  if (!has_no_tasks(&group->client)) {
    status = comm_wait(group, (struct wait){.is_over = has_no_tasks, .subject = &group->client});
    status = status == RONDO_OK ? node_check(node) : status;
  }
  return comm_leave(group, status);
}

/* ---- The job ---- */

/* It grows while other ranks send through this one. */
static uint64_t traffic_relayed(struct node *node) {
  node_enter(node);
  uint64_t packets = node->relay_io.relay.forwarded;
  node_leave(node);
  uint64_t frames = monitor_lock(node->monitor)->reliable_frames;
  monitor_unlock(node->monitor);
  return packets + frames;
}

static rondo_status relay_while_needed(rondo_comm *comm) {
  struct node *node = comm->node;
  rondo_status status;
  uint64_t before;
  comm->timeout = IDLE_RELAY_TIMEOUT;
  do {
    before = traffic_relayed(node);
    status = monitor_await_leavers(node->monitor);
  } while (status == RONDO_TIMEOUT && traffic_relayed(node) != before);
  if (status == RONDO_TIMEOUT)
    return FAIL(RONDO_PEER_FAILED, "rank %d has stopped relaying", node->job.rank);
  return status;
}

/* The program's timeout counts no longer, since the others may take however long to finalize. */
static rondo_status await_other_ranks(rondo_comm *comm) {
  struct node *node = comm->node;
  comm->timeout = 0;
  return comm_share_failure(comm, node->program_has_failed ? relay_while_needed(comm)
                                                           : monitor_await_leavers(node->monitor));
}

static bool groups_have_no_tasks(void *node) { return !progress_has_group_tasks(node); }

static rondo_status finish_groups(rondo_comm *comm) {
  struct node *node = comm->node;
  node_enter(node);
  rondo_status status =
      comm_wait(comm, (struct wait){.is_over = groups_have_no_tasks, .subject = node});
  node->is_finalizing = true;
  return comm_leave(comm, status);
}

static rondo_status meet(rondo_comm *comm) {
  return request_run(comm, &(struct arguments){RONDO_BARRIER, .purpose = CALL_FINALIZE});
}

static rondo_status end_with_all_ranks(rondo_comm *comm) {
  TRY(await_other_ranks(comm));
  TRY(finish_groups(comm));
  if (comm->node->stats) {
    TRY(meet(comm));
    TRY(stats_gather(comm));
  }
  return meet(comm);
}

/* Returns whether a call has returned the job's failure already. */
static bool leave_with_groups(rondo_comm *comm) {
  struct node *node = comm->node;
  node_enter(node);
  leave(comm, NULL);
  struct client *client;
  LIST_FOREACH(client, &node->clients, entry) { node_leave_client(node, client); }
  bool is_known_to_have_failed = node->failure_returned;
  node_leave(node);
  return is_known_to_have_failed;
}

static rondo_status finish_job(rondo_comm *comm) {
  struct node *node = comm->node;
  bool had_failed = leave_with_groups(comm);
  rondo_status status = had_failed ? RONDO_OK : end_with_all_ranks(comm);
  bool is_well = !had_failed && status == RONDO_OK;
  if (node->program_has_failed)
    comm->timeout = LAST_WORDS_TIMEOUT;
  monitor_leave(node->monitor, is_well);
  if (is_well && node->stats && comm->rank == 0)
    return stats_report(node->stats, node->job.topology);
  return status;
}

rondo_status rondo_finalize(rondo_comm *comm) {
  DEFAULT_FLOAT_MODE();
  if (!comm)
    return RONDO_OK;
  rondo_status status = comm->client.is_group ? finish_group(comm) : finish_job(comm);
  comm_destroy(comm);
  return status;
}
