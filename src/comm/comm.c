/* What the job's communicator and its groups have in common. */
#include "comm/comm.h"

#include "comm/request.h"

#include <stdlib.h>

void comm_number_contacts(rondo_comm *comm) {
  struct contact *contacts = comm->client.endpoint.contacts;
  for (int first = 0; first < comm->node->job.topology->nodes; first++)
    contacts[first].rank = -1;
  for (int rank = 0; rank < comm->topology->nodes; rank++)
    contacts[first_rank(&comm->renumbering, rank)].rank = rank;
}

rondo_status comm_equip(rondo_comm *comm) {
  const struct job *job = &comm->node->job;
  comm->isa = best_instruction_set();
  comm->programs = (struct program_cache){.builder = {.planner.network = &comm->network,
                                                      .rank = comm->rank,
                                                      .algorithm = job->algorithm}};
  comm->client.endpoint.contacts = POOL_NEW(&comm->pool, struct contact, job->topology->nodes);
  precedents_make(comm);
  TRY(pool_status(&comm->pool));
  comm_number_contacts(comm);
  return engine_init(&comm->client.engine, &comm->network, comm->rank);
}

/* Returns whether the communicator was the last of a node that is closed. */
static bool part_from_node(rondo_comm *comm) {
  struct node *node = comm->node;
  if (!comm->client.is_group) {
    node->external.failed |= node->failure_returned;
    node_close(node);
  }
  node_enter(node);
  node_await_callers(node, &comm->client);
  if (comm->is_client)
    node_remove_client(node, &comm->client);
  engine_free(&comm->client.engine);
  bool was_last = node->is_closed && node->client_count == 0;
  node_leave(node);
  return was_last;
}

void comm_destroy(rondo_comm *comm) {
  bool was_last = part_from_node(comm);
  requests_release_all(comm);
  precedents_release(comm);
  program_cache_clear(&comm->programs);
  descriptor_close(&comm->client.bell);
  pool_free(&comm->renumbering.pool);
  pool_free(&comm->pool);
  rondo_topology_free(comm->own_topology);
  if (was_last) {
    registrations_clear(comm->node);
    node_free(comm->node);
  }
  free(comm);
}

/* ---- Calls, and their failures ---- */

rondo_status comm_require_relay(const rondo_comm *comm, const char *call) {
  if (!comm->node->has_relay)
    return FAIL(RONDO_INVALID, "%s needs a job from rondo_init; under another system, use its own",
                call);
  return RONDO_OK;
}

rondo_status comm_require_monitor(const rondo_comm *comm, const char *call) {
  if (comm->client.is_group)
    return FAIL(RONDO_INVALID, "%s needs the job's own communicator, and not a group", call);
  return monitor_require_connections(comm->node->monitor, call);
}

rondo_status comm_check_not_left(const rondo_comm *comm) {
  if (!comm->client.endpoint.has_left)
    return RONDO_OK;
  return FAIL(RONDO_INVALID, "rank %d has left this %s, by rondo_leave or rondo_finalize",
              comm->rank, comm->client.is_group ? "group" : "job");
}

rondo_status comm_require_membership(rondo_comm *comm, const char *call) {
  TRY(comm_require_monitor(comm, call));
  node_enter(comm->node);
  return comm_leave(comm, comm_check_not_left(comm));
}

rondo_status comm_check(rondo_comm *comm) {
  TRY(node_check(comm->node));
  if (comm->client.is_group || !comm->node->is_finalizing) /* the last barrier is on the job */
    TRY(comm_check_not_left(comm));
  if (comm->client.is_group && !comm->client.endpoint.is_open)
    return FAIL(RONDO_PEER_FAILED, "this group is from before a recovery; make it again");
  return RONDO_OK;
}

rondo_status comm_wait(rondo_comm *comm, struct wait wait) {
  wait.timeout = comm->timeout;
  comm->client.waits++;
  rondo_status status = node_wait(comm->node, &wait);
  comm->client.waits--;
  return status;
}

rondo_status comm_leave(rondo_comm *comm, rondo_status status) {
  struct node *node = comm->node;
  if (status != RONDO_OK && node->is_halted && status != RONDO_INVALID)
    node->failure_returned = true;
  node_leave(node);
  return status;
}

rondo_status comm_fail(rondo_comm *comm, rondo_status status) {
  struct node *node = comm->node;
  node_enter(node);
  status = node_fail(node, status);
  node->failure_returned = true;
  return comm_leave(comm, status);
}

rondo_status rondo_abort(rondo_comm *comm, const char *reason) {
  NEED(comm, reason);
  struct node *node = comm->node;
  node_enter(node);
  node->aborts++;
  if (!node->is_closed)
    node_fail(node, FAIL(RONDO_ABORTED, "rank %d aborted: %s", node->job.rank, reason));
  node_leave(node);
  return RONDO_OK;
}

rondo_status rondo_set_timeout(rondo_comm *comm, double seconds) {
  NEED(comm);
  if (!(seconds == 0 || seconds >= 1e-3))
    return FAIL(RONDO_INVALID, "a call's timeout must be 0, or at least 1 ms");
  if (!comm->client.is_group)
    TRY(comm_require_monitor(comm, "rondo_set_timeout"));
  node_enter(comm->node);
  comm->timeout = seconds;
  return comm_leave(comm, RONDO_OK);
}

rondo_status rondo_set_interrupt(rondo_comm *comm, rondo_interrupt_function *function,
                                 void *context) {
  NEED(comm);
  node_enter(comm->node);
  comm->node->interrupt = function;
  comm->node->interrupt_context = context;
  return comm_leave(comm, RONDO_OK);
}

rondo_status rondo_completion_descriptor(rondo_comm *comm, int *descriptor) {
  NEED(comm, descriptor);
  node_enter(comm->node);
  rondo_status status = comm->client.bell < 0 ? bell_open(&comm->client.bell) : RONDO_OK;
  comm->client.endpoint.has_news = true; /* of requests that have ended already */
  *descriptor = comm->client.bell;
  node_leave(comm->node);
  return status;
}

/* ---- Questions ---- */

int rondo_rank(const rondo_comm *comm) { return comm ? comm->rank : -1; }
int rondo_size(const rondo_comm *comm) { return comm ? comm->topology->nodes : -1; }
int rondo_leader(const rondo_comm *comm) { return comm ? comm->leader : -1; }

const rondo_topology *rondo_comm_topology(const rondo_comm *comm) {
  return comm ? comm->topology : NULL;
}

const char *rondo_link_description(const rondo_comm *comm, int link) {
  bool exists = comm && link >= 0 && link < comm->client.engine.port_count;
  return exists ? comm->client.engine.ports[link].link->description : NULL;
}
