/* A caller's wait: the progress loop, until the wait is over, the generation fails, the deadline
 * passes or the program interrupts. */
#include "node/wait.h"

#include "base/float_mode.h"
#include "base/util.h"
#include "node/failure.h"
#include "node/progress.h"
#include "node/siblings.h"

#include <math.h>

#define INTERRUPT_EVERY 0.05

/* Most waits end within this many turns, and so never read the clock. */
enum { TURNS_WITHOUT_CLOCK = 16 };

enum { ROUNDS_A_TRY = 16 };

struct waiter {
  struct worker worker; /* first, so that it leads to the waiter */
  const struct wait *wait;
  unsigned aborts; /* when it began */
  uint32_t generation;
  double deadline, next_interrupt; /* 0 until the wait has had to look at the clock */
};

static bool is_cut_short(const struct waiter *w) {
  const struct node *node = w->worker.node;
  if (w->wait->kind == WAIT_FOR_MONITOR)
    return node->is_closed || node->aborts != w->aborts;
  return node_is_halted(node) || node->generation != w->generation;
}

static bool must_return(struct worker *worker) {
  const struct waiter *w = (struct waiter *)worker;
  return w->wait->is_over(w->wait->subject) || is_cut_short(w);
}

static rondo_status reason_for_stopping(const struct waiter *w) {
  struct node *node = w->worker.node;
  if (w->wait->kind == WAIT_FOR_MONITOR)
    return FAIL(RONDO_ABORTED, "rank %d called rondo_abort or rondo_leave", node->job.rank);
  TRY(node_check(node));
  return FAIL(RONDO_PEER_FAILED, "the call was still waiting at a recovery");
}

/* ---- Deadlines and interruptions ---- */

static rondo_status time_out(const struct waiter *w) {
  struct node *node = w->worker.node;
  if (w->wait->kind == WAIT_FOR_MONITOR)
    return FAIL(RONDO_TIMEOUT, "the call passed its deadline of %g s", w->wait->timeout);
  error_set("a call on rank %d passed its deadline of %g s", node->job.rank, w->wait->timeout);
  return node_fail(node, RONDO_TIMEOUT);
}

static rondo_status ask_program(const struct waiter *w) {
  struct node *node = w->worker.node;
  lock_take(&node->sleepers.lock);
  rondo_interrupt_function *interrupt = node->interrupt;
  void *context = node->interrupt_context;
  lock_release(&node->sleepers.lock);
  lock_release(w->worker.home);
  bool must_stop = interrupt && interrupt(context);
  lock_take(w->worker.home);
  if (!must_stop)
    return node->is_closed ? node_check(node) : RONDO_OK;
  if (node->generation == w->generation)
    node_fail(node, FAIL(RONDO_ABORTED, "a call on rank %d was interrupted", node->job.rank));
  return FAIL(RONDO_ABORTED, "a call on rank %d was interrupted", node->job.rank);
}

static bool has_clock(const struct waiter *w) {
  return w->wait->timeout > 0 || w->worker.node->interrupt;
}

static double read_clock(struct waiter *w) {
  const struct wait *wait = w->wait;
  double now = clock_now();
  if (w->deadline == 0) {
    double began = wait->began > 0 ? wait->began : now;
    w->deadline = wait->timeout > 0 ? began + wait->timeout : INFINITY;
    w->next_interrupt = now + INTERRUPT_EVERY;
  }
  return now;
}

static double time_to_next_check(struct waiter *w) {
  if (!has_clock(w))
    return INFINITY;
  double now = read_clock(w);
  double due = w->worker.node->interrupt ? MIN(w->deadline, w->next_interrupt) : w->deadline;
  return due - now;
}

static rondo_status check_clock(struct waiter *w) {
  if (!has_clock(w))
    return RONDO_OK;
  double now = read_clock(w);
  if (now >= w->deadline)
    return time_out(w);
  if (!w->worker.node->interrupt || now < w->next_interrupt)
    return RONDO_OK;
  w->next_interrupt = now + INTERRUPT_EVERY;
  return ask_program(w);
}

/* ---- Waiting ---- */

static double before_sleep(struct worker *worker) {
  struct node *node = worker->node;
  double seconds =
      external_transport_progress(&node->external, time_to_next_check((struct waiter *)worker));
  return siblings_advance(node, worker->home) ? MIN(seconds, BLIND_NAP_SECONDS) : seconds;
}

static void begin(struct waiter *w, struct client *client, const struct wait *wait) {
  struct node *node = client->node;
  bool is_at_relay = wait->kind == WAIT_FOR_MESSAGE || wait->kind == WAIT_FOR_REQUESTS;
  *w = (struct waiter){{.node = node,
                        .home = is_at_relay ? &node->relay.lock : &client->lock,
                        .client = is_at_relay ? NULL : client,
                        .serves_relay = is_at_relay,
                        .runs_unattended = !node->has_task_thread,
                        .is_over = must_return,
                        .awaits_requests = wait->kind == WAIT_FOR_REQUESTS,
                        .bell = wait->kind == WAIT_FOR_MONITOR ? wait->answer_bell : -1,
                        .before_sleep = before_sleep},
                       wait,
                       node->aborts,
                       .generation = node->generation};
  if (is_at_relay)
    client->relay_waiters++;
  else
    client_attend(client);
}

static void end(struct waiter *w, struct client *client) {
  progress_end(&w->worker);
  if (w->worker.client)
    client_stop_attending(client);
  else
    client->relay_waiters--;
}

static rondo_status wait_until_over(struct waiter *w) {
  for (int turns = 0; !w->wait->is_over(w->wait->subject); turns += turns < TURNS_WITHOUT_CLOCK) {
    if (is_cut_short(w))
      return reason_for_stopping(w);
    if (w->worker.has_slept || turns == TURNS_WITHOUT_CLOCK)
      TRY(check_clock(w));
    progress_turn(&w->worker);
  }
  return RONDO_OK;
}

rondo_status client_wait(struct client *client, const struct wait *wait) {
  DEFAULT_FLOAT_MODE(); /* whatever the call, it may run a request's reductions */
  if (client->node->is_closed)
    return node_check(client->node);
  struct waiter w;
  begin(&w, client, wait);
  rondo_status status = wait_until_over(&w);
  end(&w, client);
  return status;
}

static void try_rounds(struct client *client, const struct wait *wait, int rounds) {
  struct waiter w;
  begin(&w, client, wait);
  progress_try(&w.worker, rounds);
  if (!must_return(&w.worker))
    siblings_advance(client->node, w.worker.home);
  end(&w, client);
}

void client_try(struct client *client, const struct wait *wait) {
  try_rounds(client, wait, ROUNDS_A_TRY);
}

/* A task thread is there so that the caller can get on with its work. */
void client_set_off(struct client *client, const struct wait *wait) {
  struct node *node = client->node;
  if (!node->has_task_thread)
    atomic_store_explicit(&node->starter, thread_identity(), memory_order_relaxed);
  try_rounds(client, wait, node->has_task_thread ? 1 : ROUNDS_A_TRY);
}
