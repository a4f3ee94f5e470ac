/* One round of a node's work, and one sleep, for whichever thread does them. */
#include "node/progress.h"

#include "base/util.h"

/* The first from this one on that has a task, or NULL. */
static struct client *next_busy(struct client *client) {
  while (client && STAILQ_EMPTY(&client->tasks))
    client = LIST_NEXT(client, entry);
  return client;
}

#define FOR_BUSY_CLIENTS(client, node)                                               \
  for (struct client * (client) = next_busy(LIST_FIRST(&(node)->clients)); (client); \
       (client) = next_busy(LIST_NEXT(client, entry)))

enum { FAILURE_BELL, LEAVERS_BELL, FIRST_BELL, SECOND_BELL };

static rondo_status fail_for_leaver(const struct client *client, int leaver) {
  return FAIL(RONDO_PEER_FAILED,
              "rank %d of a group has ended or finalized it, but its rank %d makes another call",
              leaver, client->engine.rank);
}

/* Only the member at its other end closes a circuit. */
static rondo_status explain_failure(const struct client *client, rondo_status status) {
  for (int i = 0; client->is_group && i < client->engine.port_count; i++)
    if (client->engine.ports[i].link->broken)
      return fail_for_leaver(client, client->engine.ports[i].peer);
  return status;
}

bool progress_advance_client(struct node *node, struct client *client) {
  struct task *task = STAILQ_FIRST(&client->tasks);
  bool moved = false;
  const struct endpoint *endpoint = &client->endpoint;
  rondo_status status = endpoint->collectives > endpoint->leavers_collectives
                            ? fail_for_leaver(client, endpoint->earliest_leaver)
                            : task->advance(task, &moved);
  if (status != RONDO_OK) {
    node_fail(node, explain_failure(client, status));
    return true;
  }
  if (task->is_done) {
    STAILQ_REMOVE_HEAD(&client->tasks, entry);
    node->task_count--;
    client->endpoint.has_news = true;
    if (endpoint->has_left)
      node_leave_client(node, client);
  }
  return moved || task->is_done;
}

/* A relay channel that breaks costs its cable. Mostly the control connection says so first. */
static void report_broken_channels(struct node *node) {
  for (int index = 0; index < node->relay_io.port_count; index++) {
    const struct relay_io_port *port = &node->relay_io.ports[index];
    if (port->broke_at == 0 || clock_now() < port->broke_at + REASON_DELAY)
      continue;
    if (!node->is_finalizing)
      monitor_lose_port(node->monitor, index, node->incarnations[index], port->is_garbled);
    relay_io_close_port(&node->relay_io, index);
  }
}

static void halt_if_failed(struct node *node) {
  if (node->is_halted)
    return;
  monitor_check_leavers(node->monitor, node->collectives);
  if (monitor_has_failed(node->monitor))
    node_halt(node);
}

bool progress_advance(struct node *node, struct duties duties) {
  halt_if_failed(node);
  bool moved = false;
  if (duties.relay) {
    moved = relay_io_advance(&node->relay_io);
    report_broken_channels(node);
  }
  if (duties.tasks && progress_has_tasks(node)) {
    FOR_BUSY_CLIENTS(client, node) {
      if (client->is_group)
        engine_poll(&client->engine);
      moved |= progress_advance_client(node, client);
    }
  }
  if (relay_lacks_memory(&node->relay_io.relay))
    node_fail(node, FAIL_NO_MEMORY());
  if (moved)
    progress_announce(node);
  return moved;
}

bool progress_poll(struct node *node, struct duties duties) {
  bool any_ready = duties.relay && relay_io_poll(&node->relay_io);
  if (duties.tasks && progress_has_tasks(node)) {
    FOR_BUSY_CLIENTS(client, node) { any_ready |= engine_poll(&client->engine); }
  }
  return any_ready;
}

bool progress_go_idle(struct node *node) {
  bool any_changed = false;
  FOR_BUSY_CLIENTS(client, node) {
    any_changed |= !client->engine.idled;
    client->engine.idled = true;
  }
  return any_changed;
}

/* The one engine whose links have descriptors, if it is at work. */
static struct engine *busy_job_engine(const struct node *node) {
  FOR_BUSY_CLIENTS(client, node) {
    if (!client->is_group)
      return &client->engine;
  }
  return NULL;
}

static bool has_broken_channel(const struct relay_io *relay_io) {
  for (int port = 0; port < relay_io->port_count; port++)
    if (relay_io->ports[port].broke_at > 0)
      return true;
  return false;
}

void progress_sleep(struct node *node, struct duties duties, struct pollfd *fds, const int bells[2],
                    double seconds) {
  struct engine *engine = duties.tasks ? busy_job_engine(node) : NULL;
  struct pollfd *relay_fds = fds + SLEEP_BELLS;
  struct pollfd *engine_fds = relay_fds + (duties.relay ? node->relay_io.port_count : 0);
  size_t count = engine_fds + (engine ? engine->port_count : 0) - fds;
  fds[FAILURE_BELL] =
      (struct pollfd){node->is_halted ? -1 : monitor_failure_bell(node->monitor), POLLIN, 0};
  fds[LEAVERS_BELL] = (struct pollfd){engine ? monitor_leavers_bell(node->monitor) : -1, POLLIN, 0};
  fds[FIRST_BELL] = (struct pollfd){bells[0], POLLIN, 0};
  fds[SECOND_BELL] = (struct pollfd){bells[1], POLLIN, 0};
  if (duties.relay)
    relay_io_watch(&node->relay_io, relay_fds, &seconds);
  if (duties.relay && has_broken_channel(&node->relay_io))
    seconds = MIN(seconds, REASON_DELAY);
  if (engine)
    engine_watch(engine, engine_fds, &seconds);

  uint32_t epoch = node->epoch;
  lock_release(&node->lock);
  poll_for(fds, count, seconds);
  if (fds[FIRST_BELL].revents)
    bell_silence(bells[0]);
  if (fds[LEAVERS_BELL].revents)
    bell_silence(fds[LEAVERS_BELL].fd);
  lock_take(&node->lock);

  halt_if_failed(node); /* or the failure bell would wake a follower again and again */
  if (duties.relay)
    relay_io_notice(&node->relay_io, relay_fds);
  if (engine && !node->is_halted && node->epoch == epoch) /* or its ports may be replaced */
    engine_notice(engine, engine_fds);
}

void progress_announce(struct node *node) {
  struct client *client;
  LIST_FOREACH(client, &node->clients, entry) {
    if (client->endpoint.has_news && client->bell >= 0)
      bell_ring(client->bell);
    client->endpoint.has_news = false;
  }
  if (!LIST_EMPTY(&node->callers.sleepers))
    callers_wake_finished(node);
}

bool progress_has_group_tasks(const struct node *node) {
  FOR_BUSY_CLIENTS(client, node) {
    if (client->is_group)
      return true;
  }
  return false;
}
