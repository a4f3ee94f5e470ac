/* Of the threads that wait in a node, one is the driver. It advances the tasks of every client,
 * spins when all are stalled, and then sleeps on their links. The others each sleep on a bell,
 * which rings when their wait is over, or when the driver leaves and one of them must take its
 * place.
 *
 * The driver also serves the relay if its own wait or a group's task needs that, so a short message
 * never waits for another thread to wake. Otherwise the relay is left to the background thread, and
 * a collective of the whole job polls nothing but its own links.
 *
 * Invariant: no thread sleeps on a stale list of links. Whoever may have changed what the driver
 * should watch rings its bell on leaving the node. */
#include "node/wait.h"

#include "base/float_mode.h"
#include "base/util.h"
#include "node/progress.h"

#include <math.h>

#define INTERRUPT_EVERY 0.05

struct waiter {
  struct node *node;
  const struct wait *wait;
  struct duties duties;
  double deadline, next_interrupt; /* 0 until the wait has had to look at the clock */
  unsigned aborts;                 /* when it began */
  bool spins;
  int bell;
  bool is_woken;
  LIST_ENTRY(waiter) entry; /* while it sleeps */
};

static bool is_over(const struct waiter *w) { return w->wait->is_over(w->wait->subject); }

static bool is_cut_short(const struct waiter *w) {
  const struct node *node = w->node;
  return node->is_closed || (w->wait->answer_bell ? node->aborts != w->aborts : node->is_halted);
}

static void wake(struct waiter *w) {
  if (!w->is_woken && w->bell >= 0)
    bell_ring(w->bell);
  w->is_woken = true;
}

void callers_wake_finished(struct node *node) {
  struct waiter *w;
  LIST_FOREACH(w, &node->callers.sleepers, entry) {
    if (is_cut_short(w) || is_over(w))
      wake(w);
  }
}

void node_leave(struct node *node) {
  if (!node->is_closed) {
    progress_announce(node);
    if (node->callers.driver)
      wake(node->callers.driver);
    background_hand_over(node);
  }
  lock_release(&node->lock);
}

static struct duties duties_of(struct node *node, const struct wait *wait) {
  struct duties duties = {wait->needs_relay || progress_has_group_tasks(node), true};
  if (duties.relay)
    callers_count_relay_turn(&node->callers);
  return duties;
}

/* ---- Deadlines and interruptions ---- */

static rondo_status time_out(const struct waiter *w) {
  if (w->wait->answer_bell)
    return FAIL(RONDO_TIMEOUT, "the call passed its deadline of %g s", w->wait->timeout);
  error_set("a call on rank %d passed its deadline of %g s", w->node->job.rank, w->wait->timeout);
  return node_fail(w->node, RONDO_TIMEOUT);
}

static rondo_status ask_program(struct node *node) {
  rondo_interrupt_function *interrupt = node->interrupt;
  void *context = node->interrupt_context;
  lock_release(&node->lock);
  bool must_stop = interrupt(context);
  lock_take(&node->lock);
  if (!must_stop)
    return RONDO_OK;
  node_fail(node, FAIL(RONDO_ABORTED, "a call on rank %d was interrupted", node->job.rank));
  return FAIL(RONDO_ABORTED, "a call on rank %d was interrupted", node->job.rank);
}

static bool has_clock(const struct waiter *w) { return w->wait->timeout > 0 || w->node->interrupt; }

/* Most waits end at once, and so never read the clock. */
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
  double due = w->node->interrupt ? MIN(w->deadline, w->next_interrupt) : w->deadline;
  return due - now;
}

static rondo_status check_clock(struct waiter *w) {
  if (!has_clock(w))
    return RONDO_OK;
  double now = read_clock(w);
  if (now >= w->deadline)
    return time_out(w);
  if (!w->node->interrupt || now < w->next_interrupt)
    return RONDO_OK;
  w->next_interrupt = now + INTERRUPT_EVERY;
  return ask_program(w->node);
}

/* ---- Sleeping ---- */

static void sleep_for_news(struct waiter *w, struct pollfd *fds) {
  struct node *node = w->node;
  double seconds = external_transport_progress(&node->external, time_to_next_check(w));
  if (siblings_advance(node) || w->bell < 0)
    seconds = MIN(seconds, BLIND_NAP_SECONDS);
  int bells[] = {w->bell, w->wait->answer_bell ? *w->wait->answer_bell : -1};
  w->is_woken = false;
  LIST_INSERT_HEAD(&node->callers.sleepers, w, entry);
  progress_sleep(node, w->duties, fds, bells, seconds);
  LIST_REMOVE(w, entry);
  w->is_woken = true;
}

static void follow(struct waiter *w) {
  struct node *node = w->node;
  struct pollfd bells[SLEEP_BELLS];
  wake(node->callers.driver); /* this thread may have started something */
  background_hand_over(node);
  w->duties = (struct duties){0};
  bell_open(&w->bell);
  sleep_for_news(w, bells);
  descriptor_close(&w->bell);
}

static bool poll_or_give_way(void *waiter) {
  struct waiter *w = waiter;
  return progress_poll(w->node, w->duties) || lock_is_wanted(&w->node->lock);
}

static void idle(struct waiter *w) {
  struct node *node = w->node;
  double start = clock_now();
  bool has_links = w->duties.relay || progress_has_tasks(node);
  if (w->spins && has_links && spin(&node->callers.spinner, start, poll_or_give_way, w))
    return;
  w->spins = false;
  if (progress_go_idle(node))
    return;
  if (!w->duties.relay && node->background.state >= BACKGROUND_NAPPING)
    background_rouse(node);
  sleep_for_news(w, node->callers.fds);
  /* On slow cables, spinning for every packet would take a core for nothing. */
  w->spins = clock_now() - start < SPIN_SECONDS;
}

/* ---- Driving ---- */

static void drive(struct waiter *w) {
  struct node *node = w->node;
  node->callers.driver = w;
  w->bell = node->callers.driver_bell;
  w->duties = duties_of(node, w->wait);
  bool gives_up_relay = node->callers.driver_serves_relay && !w->duties.relay;
  node->callers.driver_serves_relay = w->duties.relay;
  if (gives_up_relay)
    background_hand_over(node);
  bool moved = progress_advance(node, w->duties);
  if (is_over(w) || is_cut_short(w))
    return;
  if (moved)
    progress_poll(node, w->duties);
  else
    idle(w);
  lock_share(&node->lock);
}

/* A follower that was woken to take over may find its own wait over, and must then pass that on. */
static void step_down(struct waiter *w) {
  struct callers *callers = &w->node->callers;
  if (callers->driver == w) {
    callers->driver = NULL;
    callers->driver_serves_relay = false;
  }
  if (!callers->driver && !LIST_EMPTY(&callers->sleepers))
    wake(LIST_FIRST(&callers->sleepers));
}

static rondo_status reason_for_stopping(const struct waiter *w) {
  if (w->wait->answer_bell)
    return FAIL(RONDO_ABORTED, "rank %d called rondo_abort or rondo_leave", w->node->job.rank);
  return node_check(w->node);
}

static rondo_status wait_until_over(struct waiter *w) {
  struct node *node = w->node;
  uint32_t generation = node->generation;
  for (bool has_tried = false; !is_over(w); has_tried = true) {
    if (is_cut_short(w))
      return reason_for_stopping(w);
    if (node->generation != generation)
      return FAIL(RONDO_PEER_FAILED, "the call was still waiting at a recovery");
    if (has_tried)
      TRY(check_clock(w));
    if (!node->callers.driver || node->callers.driver == w)
      drive(w);
    else if (!is_over(w))
      follow(w);
  }
  return RONDO_OK;
}

rondo_status node_wait(struct node *node, const struct wait *wait) {
  DEFAULT_FLOAT_MODE(); /* whatever the call, it may run a request's reductions */
  if (node->is_closed)
    return node_check(node);
  struct waiter w = {node, wait, .aborts = node->aborts, .spins = !wait->has_spun,
                     .is_woken = true};
  rondo_status status = wait_until_over(&w);
  step_down(&w);
  return status;
}

void node_try(struct node *node, const struct wait *wait, int rounds) {
  for (int round = 0; round < rounds && !wait->is_over(wait->subject); round++) {
    struct duties duties = duties_of(node, wait);
    bool moved = progress_advance(node, duties);
    if (wait->is_over(wait->subject))
      return;
    if (!progress_poll(node, duties) && !moved && !progress_go_idle(node))
      break;
  }
  siblings_advance(node);
}
