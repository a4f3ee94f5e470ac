/* Any thread that needs the relay serves it while it is awake, so a short message never waits for
 * another thread to wake. Of those that sleep, only the watcher polls the links. The others are
 * woken by whoever finds that their wait is over.
 *
 * Invariant: the watcher's list of links is never stale, since whoever leaves work that it
 * cannot see wakes it. With no watcher, the relay thread takes over within two of its naps. */
#include "node/shared_relay.h"

#include "base/util.h"
#include "node/failure.h"
#include "node/state.h"

struct relay *node_relay(struct node *node) {
  return &node->relay.io.relay;
}

uint64_t node_bytes_beside_job(const struct node *node, int port) {
  const struct link *link = node->relay.io.ports[port].link;
  return (link ? link->sent : 0) + node->relay.group_sent[port];
}

/* ---- Telling other threads ---- */

static void tell_client(struct node *node, struct client *client) {
  if (client->bell >= 0)
    bell_ring(client->bell);
  uint64_t collectives = client->endpoint.leavers_collectives;
  if (client->is_group && collectives != client->leavers_collectives) {
    client->leavers_collectives = collectives;
    sleepers_wake_all(&node->sleepers);
  }
}

static void announce(struct node *node) {
  for (struct endpoint *endpoint; (endpoint = relay_take_news(node_relay(node)));)
    tell_client(node, CONTAINER_OF(endpoint, struct client, endpoint));
  struct relay_sleeper *s;
  LIST_FOREACH(s, &node->relay.sleepers, entry) {
    bool has_news = s->has_circuits && s->moves != node->relay.moves;
    if (has_news || (s->is_over && s->is_over(s->subject)))
      sleeper_wake(s->sleeper);
  }
}

/* Lets go of the program's buffers, once the generation has failed. */
static void halt_if_failed(struct node *node) {
  if (!node->relay.is_live || !node_notice_failure(node))
    return;
  node->relay.is_live = false;
  relay_end_generation(node_relay(node), (uint16_t)(node->generation + 1));
  announce(node);
  sleepers_wake_all(&node->sleepers);
}

static void wake_stale_watcher(struct node *node) {
  if (node->relay.watcher && relay_io_has_unseen_work(&node->relay.io))
    sleeper_wake(node->relay.watcher->sleeper);
}

void shared_relay_hand_over(struct node *node) {
  struct shared_relay *r = &node->relay;
  if (r->watcher)
    return;
  if (!LIST_EMPTY(&r->sleepers)) {
    sleeper_wake(LIST_FIRST(&r->sleepers)->sleeper);
    return;
  }
  r->turns_known = r->turns;
  if (r->standby)
    sleeper_wake(r->standby);
}

static void hand_on(struct node *node) {
  if (node->relay.watcher)
    wake_stale_watcher(node);
  else if (!LIST_EMPTY(&node->relay.sleepers) || relay_has_output(node_relay(node)))
    shared_relay_hand_over(node);
}

void node_lock_relay(struct node *node) { lock_take(&node->relay.lock); }

void node_unlock_relay(struct node *node) {
  halt_if_failed(node);
  announce(node);
  if (!node->is_closed)
    hand_on(node);
  lock_release(&node->relay.lock);
}

/* ---- Serving ---- */

/* A relay channel that breaks costs its cable. Mostly the control connection says so first. Returns
 * whether one is still within its delay. */
static bool report_broken_channels(struct node *node) {
  struct relay_io *io = &node->relay.io;
  bool any_left = false;
  for (int index = 0; index < io->port_count; index++) {
    const struct relay_io_port *port = &io->ports[index];
    if (port->broke_at == 0)
      continue;
    if (clock_now() < port->broke_at + REASON_DELAY) {
      any_left = true;
      continue;
    }
    if (!node->is_finalizing)
      monitor_lose_port(node->monitor, index, node->incarnations[index], port->is_garbled);
    relay_io_close_port(io, index);
  }
  return any_left;
}

static bool note_move(struct node *node, bool has_moved) {
  if (has_moved) {
    node->relay.moves++;
    announce(node);
  }
  return has_moved;
}

bool shared_relay_advance(struct node *node) {
  halt_if_failed(node);
  bool has_moved = note_move(node, relay_io_advance(&node->relay.io));
  report_broken_channels(node);
  if (relay_lacks_memory(node_relay(node)))
    node_fail(node, FAIL_NO_MEMORY());
  wake_stale_watcher(node);
  return has_moved;
}

bool shared_relay_poll(struct node *node) {
  return note_move(node, relay_io_poll(&node->relay.io));
}

/* ---- Sleeping ---- */

void shared_relay_watch(struct node *node, struct relay_sleeper *s) {
  struct shared_relay *r = &node->relay;
  struct sleeper *sleeper = s->sleeper;
  if (shared_relay_advance(node)) /* other threads may have had the lock since the last round */
    sleeper->seconds = 0;
  announce(node);
  s->moves = r->moves;
  LIST_INSERT_HEAD(&r->sleepers, s, entry);
  if (r->watcher && !r->watcher->is_relay_thread)
    return;
  if (r->watcher)
    sleeper_wake(r->watcher->sleeper);
  r->watcher = s;
  s->first_fd = sleeper->fd_count;
  if (report_broken_channels(node))
    sleeper->seconds = MIN(sleeper->seconds, REASON_DELAY);
  struct pollfd *fds = sleeper_add_fds(sleeper, r->io.port_count);
  if (fds)
    relay_io_watch(&r->io, fds, &sleeper->seconds);
}

void shared_relay_unwatch(struct node *node, struct relay_sleeper *s) {
  struct shared_relay *r = &node->relay;
  LIST_REMOVE(s, entry);
  if (r->watcher != s)
    return;
  r->watcher = NULL;
  if (s->first_fd < s->sleeper->fd_count)
    relay_io_notice(&r->io, s->sleeper->fds + s->first_fd);
  if (r->standby && !r->is_napping)
    sleeper_wake(r->standby);
}
