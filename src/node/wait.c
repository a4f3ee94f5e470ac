/* A caller's wait: the progress loop, until the wait is over, the generation fails, the deadline
 * passes or the program interrupts. */
#include "node/wait.h"

#include "base/util.h"
#include "node/failure.h"
#include "node/progress.h"
#include "node/siblings.h"

#include <math.h>

#define INTERRUPT_EVERY 0.05

enum { ROUNDS_A_TRY = 16 };

struct waiter {
  struct runner runner; /* first, so that it leads to the waiter */
  const struct wait *wait;
  double timeout;
  unsigned aborts; /* when it began */
  uint32_t generation;
  double deadline, next_interrupt; /* 0 until the wait has had to look at the clock */
};

static bool is_cut_short(const struct runner *runner) {
  const struct waiter *w = (const struct waiter *)runner;
  const struct node *node = runner->node;
  if (w->wait->kind == WAIT_FOR_MONITOR)
    return node->is_closed || node->aborts != w->aborts;
  return node_is_halted(node) || node->generation != w->generation;
}

static rondo_status reason_for_stopping(const struct waiter *w) {
  struct node *node = w->runner.node;
  if (w->wait->kind == WAIT_FOR_MONITOR)
    return FAIL(RONDO_ABORTED, "rank %d called rondo_abort or rondo_leave", node->job.rank);
  TRY(node_check(node));
  return FAIL(RONDO_PEER_FAILED, "the call was still waiting at a recovery");
}

/* ---- Deadlines and interruptions ---- */

static rondo_status time_out(const struct waiter *w) {
  struct node *node = w->runner.node;
  if (w->wait->kind == WAIT_FOR_MONITOR)
    return FAIL(RONDO_TIMEOUT, "the call passed its deadline of %g s", w->timeout);
  error_set("a call on rank %d passed its deadline of %g s", node->job.rank, w->timeout);
  return node_fail(node, RONDO_TIMEOUT);
}

static rondo_status ask_program(const struct waiter *w) {
  struct node *node = w->runner.node;
  lock_take(&node->sleepers.lock);
  rondo_interrupt_function *interrupt = node->interrupt;
  void *context = node->interrupt_context;
  lock_release(&node->sleepers.lock);
  lock_release(w->runner.own_lock);
  bool must_stop = interrupt && interrupt(context);
  lock_take(w->runner.own_lock);
  if (!must_stop)
    return node->is_closed ? node_check(node) : RONDO_OK;
  if (node->generation == w->generation)
    node_fail(node, FAIL(RONDO_ABORTED, "a call on rank %d was interrupted", node->job.rank));
  return FAIL(RONDO_ABORTED, "a call on rank %d was interrupted", node->job.rank);
}

static bool has_clock(const struct waiter *w) {
  return w->timeout > 0 || w->runner.node->interrupt;
}

/* Most waits end at once, and so never read the clock. */
static double read_clock(struct waiter *w) {
  const struct wait *wait = w->wait;
  double now = clock_now();
  if (w->deadline == 0) {
    double began = wait->began > 0 ? wait->began : now;
    w->deadline = w->timeout > 0 ? began + w->timeout : INFINITY;
    w->next_interrupt = now + INTERRUPT_EVERY;
  }
  return now;
}

static double time_to_next_check(struct waiter *w) {
  if (!has_clock(w))
    return INFINITY;
  double now = read_clock(w);
  double due = w->runner.node->interrupt ? MIN(w->deadline, w->next_interrupt) : w->deadline;
  return due - now;
}

static rondo_status check_clock(struct waiter *w) {
  if (!has_clock(w))
    return RONDO_OK;
  double now = read_clock(w);
  if (now >= w->deadline)
    return time_out(w);
  if (!w->runner.node->interrupt || now < w->next_interrupt)
    return RONDO_OK;
  w->next_interrupt = now + INTERRUPT_EVERY;
  return ask_program(w);
}

/* ---- Waiting ---- */

static double before_sleep(struct runner *runner) {
  struct node *node = runner->node;
  double seconds =
      external_transport_progress(&node->external, time_to_next_check((struct waiter *)runner));
  return siblings_advance(node, runner->own_lock) ? MIN(seconds, BLIND_NAP_SECONDS) : seconds;
}

static bool holds_relay(const struct wait *wait) {
  return wait->kind == WAIT_FOR_MESSAGE || wait->kind == WAIT_FOR_REQUESTS;
}

/* Every field is named, since a short call would feel the clearing of the whole. */
static void set_up(struct waiter *w, struct client *client, const struct wait *wait) {
  struct node *node = client->node;
  w->runner = (struct runner){.node = node,
                              .own_lock = holds_relay(wait) ? &node->relay.lock : &client->lock,
                              .client = holds_relay(wait) ? NULL : client,
                              .serves_relay = holds_relay(wait),
                              .is_in_event_loop = false,
                              .runs_unattended = !node->has_task_thread,
                              .is_over = wait->is_over,
                              .subject = wait->subject,
                              .awaits_requests = wait->kind == WAIT_FOR_REQUESTS,
                              .bell = wait->kind == WAIT_FOR_MONITOR ? wait->answer_bell : -1,
                              .before_sleep = before_sleep,
                              .is_cut_short = is_cut_short,
                              .role = RUNNER_CALLER,
                              .uses_circuits = false,
                              .has_run_others = false,
                              .skips_spin = false,
                              .stalled_since = 0,
                              .relay_moves = 0,
                              .sleeper = NULL};
  w->wait = wait;
  w->timeout = client->timeout;
  w->aborts = node->aborts;
  w->generation = node->generation;
  w->deadline = 0;
}

/* Returns whether the wait is over. A task's first bytes leave before anything else is done, so the
 * rest of the preparation costs a short call no time. */
static inline bool begin(struct client *client, const struct wait *wait) {
  if (holds_relay(wait)) {
    client->relay_waiters++;
    return wait->is_over(wait->subject);
  }
  client_attend(client);
  if (client_has_tasks(client) && client->circuits_in_use == 0)
    client_advance(client);
  return wait->is_over(wait->subject);
}

static void end(struct client *client, const struct wait *wait) {
  if (holds_relay(wait))
    client->relay_waiters--;
  else
    client_stop_attending(client);
}

static rondo_status run_until_over(struct waiter *w) {
  while (!is_cut_short(&w->runner)) {
    if (progress_run(&w->runner))
      return RONDO_OK;
    if (!is_cut_short(&w->runner))
      TRY(check_clock(w));
  }
  return w->wait->is_over(w->wait->subject) ? RONDO_OK : reason_for_stopping(w);
}

static rondo_status await(struct client *client, const struct wait *wait) {
  struct waiter w;
  set_up(&w, client, wait);
  rondo_status status = run_until_over(&w);
  progress_end(&w.runner);
  return status;
}

static inline rondo_status wait_with(struct client *client, const struct wait *wait) {
  rondo_status status = begin(client, wait) ? RONDO_OK : await(client, wait);
  end(client, wait);
  return status;
}

rondo_status client_wait(struct client *client, const struct wait *wait) {
  return client->node->is_closed ? node_check(client->node) : wait_with(client, wait);
}

static bool is_done(void *task) { return task_is_done(task); }

rondo_status client_await_task(struct client *client, struct task *task) {
  return wait_with(client, &(struct wait){WAIT_FOR_TASK, is_done, .subject = task});
}

static void try_rounds(struct client *client, const struct wait *wait, int rounds) {
  if (!begin(client, wait) && !node_is_halted(client->node)) {
    struct waiter w;
    set_up(&w, client, wait);
    w.runner.is_in_event_loop = holds_relay(wait) && client->bell >= 0;
    progress_try(&w.runner, rounds);
    if (!wait->is_over(wait->subject))
      siblings_advance(client->node, w.runner.own_lock);
    progress_end(&w.runner);
    if (w.runner.is_in_event_loop && !client->node->is_closed)
      shared_relay_hand_over(client->node);
  }
  end(client, wait);
}

void client_try(struct client *client, const struct wait *wait) {
  try_rounds(client, wait, ROUNDS_A_TRY);
}

/* A task thread is there so that the caller can get on with its work. */
void client_start_request(struct client *client, const struct wait *wait) {
  struct node *node = client->node;
  if (!node->has_task_thread)
    atomic_store_explicit(&node->starter, thread_identity(), memory_order_relaxed);
  try_rounds(client, wait, node->has_task_thread ? client->circuits_in_use > 0 : ROUNDS_A_TRY);
}
