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

enum { ROUNDS_A_RUN = 16 };

typedef bool client_step(struct client *client, void *runner);

static void unlock_own(struct runner *r) {
  if (r->own_lock)
    lock_release(r->own_lock);
}

static void lock_own(struct runner *r) {
  if (r->own_lock)
    lock_take(r->own_lock);
}

static bool is_at_relay(const struct runner *r) { return r->own_lock == &r->node->relay.lock; }
static bool needs_relay(const struct runner *r) { return r->serves_relay || r->uses_circuits; }

static void enter_relay(struct runner *r) {
  if (!is_at_relay(r))
    lock_take(&r->node->relay.lock);
}

static void exit_relay(struct runner *r) {
  if (!is_at_relay(r))
    lock_release(&r->node->relay.lock);
}

static bool is_over(const struct runner *r) { return r->is_over(r->subject); }

static bool has_own_tasks(const struct runner *r) {
  return r->client && client_has_tasks(r->client);
}

static bool has_others(const struct runner *r) {
  return r->runs_unattended &&
         atomic_load_explicit(&r->node->unattended_count, memory_order_relaxed) > 0;
}

/* ---- One step of all that a thread serves ---- */

static bool visit_others(struct runner *r, client_step *step) {
  r->has_run_others = true;
  unlock_own(r);
  bool any = clients_visit_unattended(r->node, step, r);
  lock_own(r);
  return any;
}

static inline bool step_others(struct runner *r, client_step *step) {
  return has_others(r) && visit_others(r, step);
}

static inline bool step_clients(struct runner *r, client_step *step) {
  bool any = has_own_tasks(r) && step(r->client, r);
  return step_others(r, step) || any;
}

static inline bool step_relay(struct runner *r, bool (*step)(struct node *node)) {
  struct shared_relay *relay = &r->node->relay;
  if (!needs_relay(r))
    return false;
  if (!is_at_relay(r)) {
    lock_take(&relay->lock);
    lock_share(&relay->lock);
  }
  if (r->role != RUNNER_RELAY_THREAD && !r->is_in_event_loop)
    shared_relay_count_turn(relay);
  bool has_changed_circuits = r->uses_circuits && r->relay_moves != relay->moves;
  bool any = step(r->node) || has_changed_circuits;
  r->relay_moves = relay->moves;
  exit_relay(r);
  return any;
}

static void note_circuits(struct runner *r, const struct client *client) {
  r->uses_circuits |= client->circuits_in_use > 0;
}

static bool advance_client(struct client *client, void *runner) {
  note_circuits(runner, client);
  bool has_moved = client_advance(client);
  note_circuits(runner, client);
  return has_moved;
}

static bool poll_client(struct client *client, void *runner) {
  note_circuits(runner, client);
  return client_poll(client);
}

static bool flush_client(struct client *client, __attribute__((unused)) void *runner) {
  return client_flush(client);
}

static bool advance_all(struct runner *r) {
  bool any = step_clients(r, advance_client);
  return step_relay(r, shared_relay_advance) || any;
}

static bool poll_all(struct runner *r) {
  bool any = step_relay(r, shared_relay_poll);
  return step_clients(r, poll_client) || any;
}

/* ---- Spinning ---- */

static bool poll_or_give_way(void *runner) {
  struct runner *r = runner;
  return poll_all(r) || lock_is_wanted(r->own_lock);
}

static struct spinner *spinner_of(const struct runner *r) {
  return r->client ? &r->client->spinner : &r->node->relay.spinner;
}

/* The spinner is copied, since its lock may be let go of meanwhile. */
static bool spin_for_work(struct runner *r, double *start) {
  if (r->role != RUNNER_CALLER || r->skips_spin ||
      !(has_own_tasks(r) || needs_relay(r) || has_others(r)))
    return false;
  struct spinner spinner = *spinner_of(r);
  bool has_work = spin(&spinner, start, poll_or_give_way, r);
  *spinner_of(r) = spinner;
  return has_work;
}

static bool may_spin_again(struct runner *r, double failed_spin_start) {
  if (r->stalled_since == 0)
    r->stalled_since = failed_spin_start;
  return spinner_goes_on(spinner_of(r), clock_now() - r->stalled_since);
}

/* ---- Sleeping ---- */

/* What is polled first. The own client's ports follow, then other clients', and then the relay's.
 */
enum { FAILURE_BELL, RUNNERS_BELL, BELLS };

/* poll refuses more entries than the limit on descriptors, so other clients' unused ones are left
 * out. */
static bool watch_client(struct client *client, void *runner) {
  struct runner *r = runner;
  const struct engine *engine = &client->engine;
  bool has_work = client_watch(client, &r->sleeper->seconds);
  note_circuits(r, client);
  for (size_t i = 0; i < engine_fd_count(engine); i++) {
    bool is_wanted = client == r->client || engine->fds[i].fd >= 0;
    struct pollfd *fd = is_wanted ? sleeper_add_fds(r->sleeper, 1) : NULL;
    if (fd)
      *fd = engine->fds[i];
  }
  return has_work;
}

static void watch_relay(struct runner *r, struct relay_sleeper *s) {
  struct shared_relay *relay = &r->node->relay;
  *s = (struct relay_sleeper){r->sleeper, r->role == RUNNER_RELAY_THREAD, r->uses_circuits,
                              is_at_relay(r) ? r->is_over : NULL, .subject = r->subject};
  enter_relay(r);
  if (r->uses_circuits && r->relay_moves != relay->moves)
    r->sleeper->seconds = 0;
  shared_relay_watch(r->node, s);
  exit_relay(r);
}

/* A thread that was serving the relay a moment ago must not leave it to wait for the end of a nap.
 */
static void give_up_relay(struct runner *r) {
  if (!atomic_load_explicit(&r->node->relay.is_napping, memory_order_relaxed))
    return;
  enter_relay(r);
  shared_relay_hand_over(r->node);
  exit_relay(r);
}

/* A failure from now on ends the sleep. An earlier one is found by the looks that follow. */
static void watch_bells(struct runner *r) {
  struct pollfd *fds = sleeper_add_fds(r->sleeper, BELLS);
  if (!fds)
    return;
  int failure_bell = node_is_halted(r->node) ? -1 : monitor_failure_bell(r->node->monitor);
  fds[FAILURE_BELL] = (struct pollfd){failure_bell, POLLIN, 0};
  fds[RUNNERS_BELL] = (struct pollfd){r->bell, POLLIN, 0};
}

/* The relay is given up before the thread takes its own lock, for which it may have to wait. */
static void sleep_enrolled(struct runner *r) {
  struct sleeper *s = r->sleeper;
  size_t own_fds = has_own_tasks(r) ? engine_fd_count(&r->client->engine) : 0;
  struct relay_sleeper at_relay = {0};
  r->uses_circuits = false;
  watch_bells(r);
  bool has_work = step_clients(r, watch_client);
  if (needs_relay(r))
    watch_relay(r, &at_relay);
  else
    give_up_relay(r);
  if (has_work || is_over(r) || (r->is_cut_short && r->is_cut_short(r)))
    s->seconds = 0;

  unlock_own(r);
  sleeper_sleep(s);
  if (at_relay.sleeper) {
    lock_take(&r->node->relay.lock);
    shared_relay_unwatch(r->node, &at_relay);
    exit_relay(r);
  }
  if (!is_at_relay(r))
    lock_own(r);

  if (has_own_tasks(r) && own_fds == engine_fd_count(&r->client->engine) &&
      BELLS + own_fds <= s->fd_count)
    client_notice(r->client, s->fds + BELLS);
  step_others(r, poll_client);
}

__attribute__((noinline)) static void sleep_for_work(struct runner *r, double seconds) {
  struct sleepers *all = &r->node->sleepers;
  r->sleeper = sleepers_enrol(
      all, (struct interests){r->client, r->runs_unattended, r->awaits_requests}, seconds);
  if (r->sleeper) {
    sleep_enrolled(r);
    sleepers_withdraw(all, r->sleeper);
    return;
  }
  unlock_own(r);
  poll_for(NULL, 0, BLIND_NAP_SECONDS);
  lock_own(r);
  poll_all(r);
}

/* ---- The loop ---- */

/* Returns whether the thread has slept, or spun in vain. Between two spins it does all that it does
 * for others before a sleep, since what it waits for may depend on that. */
static bool idle(struct runner *r) {
  double start = 0;
  if (spin_for_work(r, &start))
    return false;
  r->skips_spin = start == 0 || !may_spin_again(r, start);
  start = start > 0 ? start : clock_now();
  if (step_clients(r, flush_client))
    return false;
  double seconds = r->before_sleep ? r->before_sleep(r) : INFINITY;
  if (!r->skips_spin && seconds > SPIN_SECONDS) {
    if (!needs_relay(r))
      give_up_relay(r);
    return true;
  }
  sleep_for_work(r, seconds);
  /* On slow cables, spinning for every packet would take a core for nothing. */
  r->skips_spin = clock_now() - start >= SPIN_SECONDS;
  return true;
}

bool progress_run(struct runner *r) {
  bool has_waited = false;
  for (int round = 0; round < ROUNDS_A_RUN && !has_waited; round++) {
    bool has_moved = advance_all(r);
    if (has_moved && is_over(r))
      return true;
    if (has_moved)
      poll_all(r);
    else
      has_waited = idle(r);
    bool is_wanted = r->own_lock && lock_is_wanted(r->own_lock);
    if (is_wanted)
      lock_share(r->own_lock);
    if ((is_wanted || r->serves_relay) && is_over(r)) /* a poll of the relay also delivers */
      return true;
  }
  return is_over(r);
}

void progress_try(struct runner *r, int rounds) {
  for (int round = 0; round < rounds && !is_over(r); round++) {
    bool has_moved = advance_all(r);
    if (is_over(r) || (!poll_all(r) && !has_moved && !step_clients(r, flush_client)))
      return;
  }
}

void progress_end(struct runner *r) {
  if (r->stalled_since > 0)
    spinner_note_wait(spinner_of(r), clock_now() - r->stalled_since);
  if (r->uses_circuits && !is_at_relay(r)) {
    node_lock_relay(r->node);
    node_unlock_relay(r->node);
  }
  if (r->has_run_others && has_others(r))
    sleepers_lock_and_wake(&r->node->sleepers, (struct interests){.in_unattended = true});
}
