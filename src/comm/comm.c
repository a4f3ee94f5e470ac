/* What the job's communicator and its groups have in common. */
#include "comm/comm.h"

#include "comm/request.h"
#include "join/settings/peer_loss.h"

#include <stdlib.h>

void comm_number_contacts(rondo_comm *comm) {
  struct contact *contacts = comm->client.endpoint.contacts;
  for (int first = 0; first < comm->job->topology->nodes; first++)
    contacts[first].rank = -1;
  for (int rank = 0; rank < comm->topology->nodes; rank++)
    contacts[first_rank(&comm->renumbering, rank)].rank = rank;
}

int comm_first_port(const rondo_comm *comm, const struct renumbering *renumbering, int cable) {
  const struct job *job = comm->job;
  int arc = 2 * first_cable(renumbering, cable);
  return arc_port(job->topology,
                  arc_tail(job->topology, arc) == job->rank ? arc : arc_reverse(arc));
}

rondo_status comm_equip(rondo_comm *comm) {
  const struct job *job = comm->job;
  comm->isa = best_instruction_set();
  comm->programs = (struct program_cache){.builder = {.planner.network = &comm->network,
                                                      .rank = comm->rank,
                                                      .algorithm = job->algorithm}};
  comm->client.endpoint.contacts = POOL_NEW(&comm->pool, struct contact, job->topology->nodes);
  call_cache_init(comm);
  TRY(pool_status(&comm->pool));
  comm_number_contacts(comm);
  return engine_init(&comm->client.engine, &comm->network, comm->rank);
}

void comm_destroy(rondo_comm *comm) {
  struct node *node = comm->node;
  if (!comm->client.is_group) {
    node_external_transport(node)->failed |= node_failure_is_returned(node);
    node_close(node);
  }
  bool was_last = node_remove_client(node, &comm->client);
  shard_setup_forget(&comm->shard_setup);
  requests_release_all(comm);
  call_cache_clear(comm);
  program_cache_clear(&comm->programs);
  descriptor_close(&(int){comm->client.bell});
  pool_free(&comm->renumbering.pool);
  pool_free(&comm->pool);
  rondo_topology_free(comm->own_topology);
  if (was_last)
    node_free(node);
  free(comm);
}

/* ---- Calls, and their failures ---- */

rondo_status comm_require_relay(const rondo_comm *comm, const char *call) {
  if (!node_has_relay(comm->node))
    return FAIL(RONDO_INVALID,
                "%s needs a job from rondo_init; under another system, such as MPI, use that "
                "system's own calls",
                call);
  return RONDO_OK;
}

rondo_status comm_require_monitor(const rondo_comm *comm, const char *call) {
  if (comm->client.is_group)
    return FAIL(RONDO_INVALID, "%s needs the job's own communicator, and not a group", call);
  return monitor_require_connections(node_monitor(comm->node), call);
}

rondo_status comm_check_not_left(const rondo_comm *comm) {
  if (!comm->client.endpoint.has_left)
    return RONDO_OK;
  return FAIL(RONDO_INVALID, "rank %d has left this %s, by rondo_leave or rondo_finalize",
              comm->rank, comm->client.is_group ? "group" : "job");
}

rondo_status comm_require_membership(rondo_comm *comm, const char *call) {
  TRY(comm_require_monitor(comm, call));
  comm_lock_relay(comm);
  return comm_unlock_relay(comm, comm_check_not_left(comm));
}

rondo_status comm_check_generation(rondo_comm *comm) {
  TRY(node_check(comm->node));
  if (comm->client.is_group && comm->generation != node_generation(comm->node))
    return FAIL(RONDO_PEER_FAILED, "this group is from before a recovery; make it again");
  return RONDO_OK;
}

rondo_status comm_check(rondo_comm *comm) {
  TRY(comm_check_generation(comm));
  bool is_last_barrier = !comm->client.is_group && node_is_finalizing(comm->node);
  return is_last_barrier ? RONDO_OK : comm_check_not_left(comm);
}

/* A rank that has left may itself be why the others fail. */
static void note_if_peer_is_lost(const rondo_comm *comm, rondo_status status) {
  if (status == RONDO_PEER_FAILED && !comm->client.endpoint.has_left)
    peer_loss_report(PEER_LOSS_UNHANDLED);
}

/* With the relay's lock, which keeps a recovery from ending meanwhile. */
static bool note_if_job_has_failed(rondo_comm *comm, rondo_status status) {
  note_if_peer_is_lost(comm, status);
  if (status == RONDO_OK || status == RONDO_INVALID || !node_is_halted(comm->node))
    return false;
  node_set_failure_returned(comm->node, true);
  comm->client.pins++;
  return true;
}

/* Once a call has returned the job's failure, the buffers of all requests are the program's. */
static void release_buffers(rondo_comm *comm) {
  node_release_buffers(comm->node);
  comm->client.pins--;
}

rondo_status comm_unlock_relay(rondo_comm *comm, rondo_status status) {
  bool has_failed = note_if_job_has_failed(comm, status);
  node_unlock_relay(comm->node);
  if (has_failed)
    release_buffers(comm);
  return status;
}

rondo_status comm_unlock(rondo_comm *comm, rondo_status status) {
  if (status == RONDO_OK) {
    client_unlock(&comm->client);
    return RONDO_OK;
  }
  comm_lock_relay(comm);
  bool has_failed = note_if_job_has_failed(comm, status);
  node_unlock_relay(comm->node);
  client_unlock(&comm->client);
  if (has_failed)
    release_buffers(comm);
  return status;
}

rondo_status comm_fail(rondo_comm *comm, rondo_status status) {
  comm_lock_relay(comm);
  return comm_unlock_relay(comm, node_fail(comm->node, status));
}

rondo_status rondo_abort(rondo_comm *comm, const char *reason) {
  NEED(comm, reason);
  comm_lock_relay(comm);
  if (!node_is_closed(comm->node))
    node_fail(comm->node, FAIL(RONDO_ABORTED, "rank %d aborted: %s", comm->job->rank, reason));
  node_abort_waits(comm->node);
  return comm_unlock_relay(comm, RONDO_OK);
}

rondo_status rondo_set_timeout(rondo_comm *comm, double seconds) {
  NEED(comm);
  if (!(seconds == 0 || seconds >= 1e-3))
    return FAIL(RONDO_INVALID, "a call's timeout must be 0, or at least 1 ms");
  if (!comm->client.is_group)
    TRY(comm_require_monitor(comm, "rondo_set_timeout"));
  comm->client.timeout = seconds;
  return RONDO_OK;
}

rondo_status rondo_set_interrupt(rondo_comm *comm, rondo_interrupt_function *function,
                                 void *context) {
  NEED(comm);
  node_set_interrupt(comm->node, function, context);
  return RONDO_OK;
}

rondo_status rondo_completion_descriptor(rondo_comm *comm, int *descriptor) {
  NEED(comm, descriptor);
  comm_lock_relay(comm);
  *descriptor = comm->client.bell;
  rondo_status status = *descriptor < 0 ? bell_open(descriptor) : RONDO_OK;
  comm->client.bell = *descriptor;
  if (status == RONDO_OK)
    bell_ring(*descriptor); /* for requests that have ended already */
  node_unlock_relay(comm->node);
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
  if (!comm || link < 0 || link >= comm->client.engine.port_count)
    return NULL;
  return client_link_description(&comm->client, link);
}
