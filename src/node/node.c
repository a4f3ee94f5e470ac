/* A node's life, and the ends of its epochs. */
#include "node/node.h"

#include "base/util.h"
#include "node/progress.h"
#include "node/reconnect.h"
#include "protocol/control/membership.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

struct node *node_new(void) {
  struct node *node = malloc(sizeof *node);
  if (!node)
    return NULL;
  *node = (struct node){.lock = LOCK_INITIALIZER, .background.bell = -1, .callers.driver_bell = -1};
  siblings_add(node);
  return node;
}

rondo_status node_equip(struct node *node, bool has_relay) {
  struct job *job = &node->job;
  const rondo_topology *t = job->topology;
  size_t most_fds = sleep_most_fds(topology_degree(t, job->rank));
  double *rates = POOL_NEW(&job->pool, double, t->cables);
  node->is_cut = POOL_NEW(&job->pool, bool, t->cables);
  node->incarnations = POOL_NEW(&job->pool, uint64_t, topology_degree(t, job->rank));
  node->callers.fds = POOL_NEW(&job->pool, struct pollfd, most_fds);
  node->background.fds = POOL_NEW(&job->pool, struct pollfd, most_fds);
  TRY(pool_status(&job->pool));
  for (int cable = 0; cable < t->cables; cable++)
    rates[cable] = arc_rate(&job->network, 2 * cable);
  node->map = (struct route_map){t, rates, node->is_cut};
  node->has_relay = has_relay;
  TRY(relay_io_init(&node->relay_io, node->map, job->rank));
  TRY(bell_open(&node->callers.driver_bell));
  return monitor_start(t, job->rank, job->failure_timeout, &node->monitor);
}

rondo_status node_start_thread(struct node *node, bool runs_tasks) {
  rondo_status status = background_start(node, runs_tasks);
  return status == RONDO_OK ? RONDO_OK : monitor_fail(node->monitor, status);
}

static bool has_waits(const struct node *node) {
  const struct client *client = LIST_FIRST(&node->clients);
  while (client && client->waits == 0)
    client = LIST_NEXT(client, entry);
  return client;
}

static void let_waits_end(struct node *node) {
  callers_wake_finished(node);
  lock_release(&node->lock);
  poll_for(NULL, 0, BLIND_NAP_SECONDS);
  lock_take(&node->lock);
}

void node_await_callers(struct node *node, const struct client *client) {
  while (client->waits > 0)
    let_waits_end(node);
}

void node_close(struct node *node) {
  if (node->is_closed)
    return;
  background_stop(node);
  siblings_remove(node);
  node_enter(node);
  node->is_closed = true;
  while (has_waits(node))
    let_waits_end(node);
  node->task_count = 0;
  monitor_stop(node->monitor);
  node->monitor = NULL;
  for (int port = 0; port < node->relay_io.port_count; port++)
    relay_io_close_port(&node->relay_io, port);
  struct client *client;
  LIST_FOREACH(client, &node->clients, entry) {
    STAILQ_INIT(&client->tasks);
    endpoint_close(&node->relay_io.relay, &client->endpoint);
  }
  relay_io_free(&node->relay_io);
  descriptor_close(&node->callers.driver_bell);
  lock_release(&node->lock);
}

void node_free(struct node *node) {
  assert(node->is_closed && node->client_count == 0);
  job_free(&node->job);
  if (node->external.transport.release)
    node->external.transport.release(node->external.transport.context);
  free(node);
}

/* ---- Clients and epochs ---- */

void node_add_client(struct node *node, struct client *client) {
  STAILQ_INIT(&client->tasks);
  LIST_INSERT_HEAD(&node->clients, client, entry);
  node->client_count++;
  endpoint_open(&node->relay_io.relay, &client->endpoint);
}

void node_remove_client(struct node *node, struct client *client) {
  assert(STAILQ_EMPTY(&client->tasks));
  endpoint_close(&node->relay_io.relay, &client->endpoint);
  LIST_REMOVE(client, entry);
  node->client_count--;
}

void node_leave_client(struct node *node, struct client *client) {
  endpoint_leave(&node->relay_io.relay, &client->endpoint);
  if (client->is_group && STAILQ_EMPTY(&client->tasks))
    endpoint_close_circuits(&node->relay_io.relay, &client->endpoint);
}

void node_halt(struct node *node) {
  if (node->is_halted)
    return;
  node->is_halted = true;
  node->task_count = 0;
  relay_end_generation(&node->relay_io.relay, (uint16_t)(node->generation + 1));
  struct client *client;
  LIST_FOREACH(client, &node->clients, entry) {
    STAILQ_INIT(&client->tasks);
    engine_abandon(&client->engine);
    client->endpoint.has_news = true;
  }
  progress_announce(node);
}

rondo_status node_check(struct node *node) {
  if (node->is_closed)
    return FAIL(RONDO_INVALID, "the job of this group has been finalized");
  rondo_status status = monitor_check(node->monitor);
  if (status != RONDO_OK)
    node_halt(node);
  else if (node->is_halted)
    return FAIL(RONDO_PEER_FAILED, "rank %d called rondo_recover", node->job.rank);
  return status;
}

rondo_status node_fail(struct node *node, rondo_status status) {
  if (node->is_closed)
    return node_check(node);
  struct pollfd bell = {monitor_failure_bell(node->monitor), POLLIN, 0};
  if (status == RONDO_PEER_FAILED)
    poll_for(&bell, 1, REASON_DELAY);
  else if (status != RONDO_MISMATCH && status != RONDO_TIMEOUT && status != RONDO_ABORTED)
    error_set("rank %d: %s", node->job.rank, rondo_last_error());
  if (status == RONDO_INVALID || status == RONDO_TOO_LARGE)
    status = RONDO_ABORTED; /* those two promise that the job is as it was */
  monitor_fail(node->monitor, status);
  return node_check(node);
}

struct link *node_reopen_port(struct node *node, int port, uint64_t incarnation) {
  monitor_lock(node->monitor);
  struct cable_links bundle =
      reconnect_hand_over(monitor_reconnect(node->monitor), port, incarnation);
  monitor_unlock(node->monitor);
  node->incarnations[port] = incarnation;
  relay_io_replace_port(&node->relay_io, port, bundle.relay);
  return bundle.data;
}

void node_enter_epoch(struct node *node, const struct membership *next) {
  assert((node->is_halted || next->view.is_growth) && next->epoch == node->epoch + 1);
  const rondo_topology *t = node->job.topology;
  memcpy(node->is_cut, next->members.is_cut, t->cables * sizeof *node->is_cut);
  for (int port = 0; port < node->relay_io.port_count; port++)
    if (node->is_cut[arc_cable(port_arc(t, node->job.rank, port))])
      relay_io_close_port(&node->relay_io, port);
  monitor_lock(node->monitor);
  monitor_enter_epoch(node->monitor);
  monitor_unlock(node->monitor);
  node->epoch = (uint32_t)next->epoch;
  node->generation = (uint32_t)next->view.generation;
  node->collectives = 0;
  if (next->view.is_growth)
    relay_note_growth(&node->relay_io.relay);
  else
    node->is_halted = false;
  node->failure_returned = false;
  background_rouse(node);
}
