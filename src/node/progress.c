/* A thread serves up to three things: its own client, the unattended clients, and the relay. It
 * advances them while any moves, spins for a moment when all are stalled, and then sleeps on their
 * links. A call on the job, or on a group whose links are direct, so touches only its own client.
 *
 * Invariant: a thread holds one client's lock at most, never waits for one that is not its own, and
 * holds the relay's only to serve the relay. So planning and reducing hold up nothing else. */
#include "node/progress.h"

#include "base/util.h"
#include "node/failure.h"

#include <math.h>

typedef bool client_step(struct client *client, void *worker);

static void leave_home(struct worker *w) {
  if (w->home)
    lock_release(w->home);
}

static void return_home(struct worker *w) {
  if (w->home)
    lock_take(w->home);
}

static bool is_at_relay(const struct worker *w) { return w->home == &w->node->relay.lock; }
static bool needs_relay(const struct worker *w) { return w->serves_relay || w->uses_circuits; }

static void enter_relay(struct worker *w) {
  if (!is_at_relay(w))
    lock_take(&w->node->relay.lock);
}

static void exit_relay(struct worker *w) {
  if (!is_at_relay(w))
    lock_release(&w->node->relay.lock);
}

static bool has_own_tasks(const struct worker *w) {
  return w->client && client_has_tasks(w->client);
}

static bool has_others(const struct worker *w) {
  return w->runs_unattended &&
         atomic_load_explicit(&w->node->unattended_count, memory_order_relaxed) > 0;
}

/* ---- One step of all that a thread serves ---- */

static bool step_others(struct worker *w, client_step *step) {
  if (!has_others(w))
    return false;
  w->has_run_others = true;
  leave_home(w);
  bool any = clients_visit_unattended(w->node, step, w);
  return_home(w);
  return any;
}

static bool step_clients(struct worker *w, client_step *step) {
  bool any = has_own_tasks(w) && step(w->client, w);
  return step_others(w, step) || any;
}

static bool step_relay(struct worker *w, bool (*step)(struct node *node)) {
  struct shared_relay *relay = &w->node->relay;
  if (!needs_relay(w))
    return false;
  enter_relay(w);
  if (!is_at_relay(w))
    lock_share(&relay->lock);
  if (!w->is_background || !w->serves_relay)
    shared_relay_count_turn(relay);
  bool has_changed_circuits = w->uses_circuits && w->relay_moves != relay->moves;
  bool any = step(w->node) || has_changed_circuits;
  w->relay_moves = relay->moves;
  exit_relay(w);
  return any;
}

static void note_circuits(struct worker *w, const struct client *client) {
  w->uses_circuits |= client->circuits_in_use > 0;
}

static bool advance_client(struct client *client, void *worker) {
  note_circuits(worker, client);
  bool has_moved = client_advance(client);
  note_circuits(worker, client);
  return has_moved;
}

static bool poll_client(struct client *client, void *worker) {
  note_circuits(worker, client);
  return client_poll(client);
}

static bool flush_client(struct client *client, __attribute__((unused)) void *worker) {
  return client_flush(client);
}

static bool advance_all(struct worker *w) {
  bool any = step_clients(w, advance_client);
  return step_relay(w, shared_relay_advance) || any;
}

static bool poll_all(struct worker *w) {
  bool any = step_relay(w, shared_relay_poll);
  return step_clients(w, poll_client) || any;
}

/* ---- Spinning ---- */

static bool poll_or_give_way(void *worker) {
  struct worker *w = worker;
  return poll_all(w) || lock_is_wanted(w->home);
}

/* The spinner is copied, since its lock may be let go of meanwhile. */
static bool spin_for_work(struct worker *w, double start) {
  if (w->is_background || w->skips_spin || !(has_own_tasks(w) || needs_relay(w) || has_others(w)))
    return false;
  struct spinner *shared = w->client ? &w->client->spinner : &w->node->relay.spinner;
  struct spinner spinner = *shared;
  bool has_work = spin(&spinner, start, poll_or_give_way, w);
  *shared = spinner;
  return has_work;
}

/* ---- Sleeping ---- */

/* What is polled first. The own client's ports follow, then other clients', and then the relay's.
 */
enum { FAILURE_BELL, WORKERS_BELL, BELLS };

/* poll refuses more entries than the limit on descriptors, so other clients' unused ones are left
 * out. */
static bool watch_client(struct client *client, void *worker) {
  struct worker *w = worker;
  const struct engine *engine = &client->engine;
  bool has_work = client_watch(client, &w->sleeper->seconds);
  note_circuits(w, client);
  for (int port = 0; port < engine->port_count; port++) {
    bool is_wanted = client == w->client || engine->fds[port].fd >= 0;
    struct pollfd *fd = is_wanted ? sleeper_add_fds(w->sleeper, 1) : NULL;
    if (fd)
      *fd = engine->fds[port];
  }
  return has_work;
}

static bool is_over(void *worker) { return ((struct worker *)worker)->is_over(worker); }

static void watch_relay(struct worker *w, struct relay_sleeper *s) {
  struct shared_relay *relay = &w->node->relay;
  *s = (struct relay_sleeper){w->sleeper, w->is_background && w->serves_relay, w->uses_circuits,
                              is_at_relay(w) ? is_over : NULL, .subject = w};
  enter_relay(w);
  if (w->uses_circuits && w->relay_moves != relay->moves)
    w->sleeper->seconds = 0;
  shared_relay_watch(w->node, s);
  exit_relay(w);
}

/* A thread that was serving the relay a moment ago must not leave it to wait for the end of a nap.
 */
static void give_up_relay(struct worker *w) {
  if (!atomic_load_explicit(&w->node->relay.is_napping, memory_order_relaxed))
    return;
  enter_relay(w);
  shared_relay_hand_over(w->node);
  exit_relay(w);
}

/* A failure from now on ends the sleep. An earlier one is found by the looks that follow. */
static void watch_bells(struct worker *w) {
  struct pollfd *fds = sleeper_add_fds(w->sleeper, BELLS);
  if (!fds)
    return;
  int failure_bell = node_is_halted(w->node) ? -1 : monitor_failure_bell(w->node->monitor);
  fds[FAILURE_BELL] = (struct pollfd){failure_bell, POLLIN, 0};
  fds[WORKERS_BELL] = (struct pollfd){w->bell, POLLIN, 0};
}

/* The relay is given up before the thread returns home, where it may have to wait. */
static void sleep_enrolled(struct worker *w) {
  struct sleeper *s = w->sleeper;
  size_t own_ports = has_own_tasks(w) ? w->client->engine.port_count : 0;
  struct relay_sleeper at_relay = {0};
  w->uses_circuits = false;
  watch_bells(w);
  bool has_work = step_clients(w, watch_client);
  if (needs_relay(w))
    watch_relay(w, &at_relay);
  else
    give_up_relay(w);
  if (has_work || w->is_over(w))
    s->seconds = 0;

  leave_home(w);
  sleeper_sleep(s);
  if (at_relay.sleeper) {
    lock_take(&w->node->relay.lock);
    shared_relay_unwatch(w->node, &at_relay);
    exit_relay(w);
  }
  if (!is_at_relay(w))
    return_home(w);

  if (has_own_tasks(w) && own_ports == (size_t)w->client->engine.port_count &&
      BELLS + own_ports <= s->fd_count)
    client_notice(w->client, s->fds + BELLS);
  step_others(w, poll_client);
}

static void sleep_for_work(struct worker *w) {
  struct sleepers *all = &w->node->sleepers;
  double seconds = w->before_sleep ? w->before_sleep(w) : INFINITY;
  w->has_slept = true;
  w->sleeper = sleepers_enrol(
      all, (struct interests){w->client, w->runs_unattended, w->awaits_requests}, seconds);
  if (w->sleeper) {
    sleep_enrolled(w);
    sleepers_withdraw(all, w->sleeper);
    return;
  }
  leave_home(w);
  poll_for(NULL, 0, BLIND_NAP_SECONDS);
  return_home(w);
  poll_all(w);
}

/* ---- The loop's turns ---- */

static void idle(struct worker *w) {
  double start = clock_now();
  if (spin_for_work(w, start))
    return;
  w->skips_spin = true;
  if (step_clients(w, flush_client))
    return;
  sleep_for_work(w);
  /* On slow cables, spinning for every packet would take a core for nothing. */
  w->skips_spin = clock_now() - start >= SPIN_SECONDS;
}

void progress_turn(struct worker *w) {
  bool has_moved = advance_all(w);
  if (w->is_over(w))
    return;
  if (has_moved)
    poll_all(w);
  else
    idle(w);
  if (w->home)
    lock_share(w->home);
}

void progress_try(struct worker *w, int rounds) {
  for (int round = 0; round < rounds && !w->is_over(w); round++) {
    bool has_moved = advance_all(w);
    if (w->is_over(w) || (!poll_all(w) && !has_moved && !step_clients(w, flush_client)))
      return;
  }
}

void progress_end(struct worker *w) {
  if (w->uses_circuits && !is_at_relay(w)) {
    node_lock_relay(w->node);
    node_unlock_relay(w->node);
  }
  if (w->has_run_others && has_others(w))
    sleepers_lock_and_wake(&w->node->sleepers, (struct interests){.in_unattended = true});
}
