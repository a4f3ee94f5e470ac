/* Invariant: while its lock is free, a client is listed as unattended exactly if it has tasks and
 * no waiter. Whoever changes a client that has tasks then sleeps on its links, or else wakes the
 * threads that can. So no task is left to a thread that sleeps on a stale list of links. */
#include "node/client.h"

#include "node/failure.h"
#include "node/group_link.h"
#include "node/shard_links.h"
#include "node/state.h"

#include <assert.h>

/* In seconds: how far the news that a member has left may lag behind the closing of its links. */
#define DEPARTURE_DELAY 1.0

void client_init(struct client *client, struct node *node, bool is_group) {
  *client = (struct client){node, is_group, .bell = -1, .lock = LOCK_INITIALIZER,
                            .leavers_collectives = UINT64_MAX};
  STAILQ_INIT(&client->tasks);
}

const char *client_link_description(const struct client *client, int port) {
  return client->is_group ? group_link_description(client, port)
                          : client->engine.ports[port].link->description;
}

static void count_requests(struct client *client, int more) {
  client->requests += more;
  client->node->requests += more;
}

void client_add_task(struct client *client, struct task *task) {
  STAILQ_INSERT_TAIL(&client->tasks, task, entry);
  if (task->is_request)
    count_requests(client, 1);
}

/* ---- Ending ---- */

void client_close_links(struct client *client) {
  shard_links_close(client);
  group_links_close(client);
}

static void stop_draining(struct client *client) {
  client->is_draining = false;
  client->node->draining_groups--;
  sleepers_wake_all(&client->node->sleepers);
}

/* Lets go of the program's buffers, once the generation has failed. Links stay open, or neighbours
 * might find them closed before they hear why. */
__attribute__((cold)) static void halt(struct client *client) {
  client->is_halted = true;
  client->is_stalled = false;
  STAILQ_INIT(&client->tasks);
  count_requests(client, -client->requests);
  engine_abandon(&client->engine);
  group_links_stop_connecting(client);
  shard_links_stop_connecting(client);
  if (client->is_draining)
    stop_draining(client);
}

void client_halt_if_failed(struct client *client) {
  if (!client->is_halted && node_notice_failure(client->node))
    halt(client);
}

static void leave_job(struct node *node, const char *reason) {
  node->program_has_failed = reason;
  monitor_announce_departure(node->monitor, node->epoch, node->job_client->collectives, reason);
  node->aborts++;
  sleepers_wake_all(&node->sleepers);
}

void client_leave(struct client *client, const char *reason) {
  struct node *node = client->node;
  client_lock(client);
  node_lock_relay(node);
  bool is_first = !client->endpoint.has_left && !node->is_closed;
  if (is_first && !client->is_group)
    leave_job(node, reason);
  if (is_first) {
    client->endpoint.collectives = client->collectives;
    endpoint_leave(&node->relay.io.relay, &client->endpoint);
  }
  node_unlock_relay(node);
  client_halt_if_failed(client);
  if (is_first && client->is_group && client_has_tasks(client)) {
    client->is_draining = true;
    node->draining_groups++;
  } else if (is_first && client->is_group) {
    client_close_links(client);
  }
  client_unlock(client);
}

/* ---- Running tasks ---- */

/* Whether a rank has left without starting all the collectives that this one has. */
static bool outruns_leaver(const struct client *client) {
  if (!client->is_group)
    return client->collectives > monitor_leavers_collectives(client->node->monitor);
  return client->collectives >
         atomic_load_explicit(&client->leavers_collectives, memory_order_relaxed);
}

static rondo_status blame_leaver(const struct client *group) {
  node_lock_relay(group->node);
  int leaver = group->endpoint.earliest_leaver;
  node_unlock_relay(group->node);
  return FAIL(
      RONDO_PEER_FAILED,
      "rank %d of a group has ended or finalized it, but the group's rank %d makes another call",
      leaver, group->engine.rank);
}

__attribute__((cold)) static void fail_for_leaver(struct client *client) {
  if (client->is_group)
    node_fail(client->node, blame_leaver(client));
  else
    monitor_fail_for_leaver(client->node->monitor);
}

/* A member that finalizes its group closes its links, and says so by the relay, which may be
 * slower. Anything else that breaks a link is the network's doing. */
static rondo_status explain_failure(const struct client *client, rondo_status status) {
  for (int i = 0; client->is_group && i < client->engine.port_count; i++) {
    const struct port *port = &client->engine.ports[i];
    if (!port->link->broken || port->link->fault)
      continue;
    for (double end = clock_now() + DEPARTURE_DELAY;
         !outruns_leaver(client) && !node_is_halted(client->node) && clock_now() < end;)
      poll_for(NULL, 0, BLIND_NAP_SECONDS);
    return outruns_leaver(client) ? blame_leaver(client) : status;
  }
  return status;
}

static void finish_task(struct client *client, struct task *task) {
  bool is_request = task->is_request;
  STAILQ_REMOVE_HEAD(&client->tasks, entry);
  atomic_store_explicit(&task->is_done, true, memory_order_release);
  if (is_request)
    count_requests(client, -1);
  if (is_request && client->bell >= 0)
    bell_ring(client->bell);
  if (is_request || client->waiters > 1)
    sleepers_lock_and_wake(&client->node->sleepers,
                           (struct interests){client, .in_requests = is_request});
  if (client->is_draining && !client_has_tasks(client)) {
    client_close_links(client);
    stop_draining(client);
  }
}

static void run_task(struct client *client, struct task *task, struct task_step *step) {
  rondo_status status = task->advance(task, step);
  if (status != RONDO_OK) {
    node_fail(client->node, explain_failure(client, status));
    group_links_report_faults(client);
  } else if (step->is_last) {
    finish_task(client, task);
  }
}

bool client_advance(struct client *client) {
  struct task_step step = {0};
  client_halt_if_failed(client);
  if (client->is_halted)
    return true;
  if (outruns_leaver(client))
    fail_for_leaver(client);
  else
    run_task(client, STAILQ_FIRST(&client->tasks), &step);
  client->is_stalled = !step.has_moved && !step.is_last;
  return !client->is_stalled;
}

static bool unstall_if(struct client *client, bool may_move) {
  client->is_stalled &= !may_move;
  return may_move;
}

static bool has_new_links(const struct client *client) {
  return client->shard_links && shard_links_have_news(client);
}

bool client_poll(struct client *client) {
  return unstall_if(client, engine_poll(&client->engine) || has_new_links(client));
}

bool client_flush(struct client *client) {
  bool was_idle = client->engine.idled;
  client->engine.idled = true;
  return unstall_if(client, !was_idle);
}

bool client_watch(struct client *client, double *seconds) {
  engine_watch(&client->engine, client->engine.fds, seconds);
  return !client->is_stalled || !client->engine.idled || node_is_halted(client->node) ||
         outruns_leaver(client) || has_new_links(client);
}

void client_notice(struct client *client, const struct pollfd *fds) {
  unstall_if(client, engine_notice(&client->engine, fds));
}

/* ---- Handing on ---- */

/* With the sleepers' lock too. */
static void set_unattended(struct client *client, bool is_unattended) {
  struct node *node = client->node;
  if (is_unattended)
    LIST_INSERT_HEAD(&node->unattended, client, unattended_entry);
  else
    LIST_REMOVE(client, unattended_entry);
  client->is_unattended = is_unattended;
  int count = atomic_load_explicit(&node->unattended_count, memory_order_relaxed);
  atomic_store_explicit(&node->unattended_count, count + (is_unattended ? 1 : -1),
                        memory_order_relaxed);
}

void client_attend(struct client *client) {
  client->waiters++;
  if (!client->is_unattended)
    return;
  lock_take(&client->node->sleepers.lock);
  set_unattended(client, false);
  lock_release(&client->node->sleepers.lock);
}

/* Visitors try a client's lock only with the sleepers', so those that are woken find it free. */
void client_unlock(struct client *client) {
  struct sleepers *sleepers = &client->node->sleepers;
  client_halt_if_failed(client);
  bool is_unattended = client_has_tasks(client) && client->waiters == 0;
  if (!is_unattended && !client->is_unattended && client->waiters == 0) {
    lock_release(&client->lock);
    return;
  }
  lock_take(&sleepers->lock);
  if (is_unattended != client->is_unattended)
    set_unattended(client, is_unattended);
  sleepers_wake(sleepers, (struct interests){client, .in_unattended = is_unattended});
  lock_release(&client->lock);
  lock_release(&sleepers->lock);
}

/* A client that is locked stays in the list, and so keeps the place of the walk. */
bool clients_visit_unattended(struct node *node, bool (*visit)(struct client *, void *context),
                              void *context) {
  bool any = false;
  lock_take(&node->sleepers.lock);
  for (struct client *client = LIST_FIRST(&node->unattended), *next; client; client = next) {
    next = LIST_NEXT(client, unattended_entry);
    if (lock_is_wanted(&client->lock) || !lock_try(&client->lock))
      continue;
    lock_release(&node->sleepers.lock);
    assert(client_has_tasks(client) && client->waiters == 0);
    any |= visit(client, context);
    lock_take(&node->sleepers.lock);
    next = LIST_NEXT(client, unattended_entry);
    if (!client_has_tasks(client))
      set_unattended(client, false);
    lock_release(&client->lock);
  }
  lock_release(&node->sleepers.lock);
  return any;
}
