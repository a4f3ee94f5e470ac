/* The node's own thread. It serves the relay whenever no caller does, so a rank relays for others
 * whatever its program is doing. With RONDO_PROGRESS=thread it also runs the tasks.
 *
 * If it slept on the links while a caller polls them, every short message would wake it for
 * nothing. So while callers keep serving the relay it naps, away from the links, and takes over
 * after a nap in which none has. A caller that leaves work behind does not wait for that, and
 * rouses it. */
#include "node/progress.h"

#include <math.h>

#define NAP_SECONDS 1e-3

static unsigned relay_turns(const struct node *node) {
  return atomic_load_explicit(&node->callers.relay_turns, memory_order_relaxed);
}

/* Returns whether the bell rang. */
static bool await_bell(struct background *b, double seconds) {
  bool rang = poll_for(&(struct pollfd){b->bell, POLLIN, 0}, 1, seconds) > 0;
  if (rang)
    bell_silence(b->bell);
  return rang;
}

/* Without the lock, which the callers are busy with. Returns their turns before the last nap. */
static unsigned nap(struct node *node) {
  node->background.state = BACKGROUND_NAPPING;
  lock_release(&node->lock);
  unsigned turns;
  do
    turns = relay_turns(node);
  while (!await_bell(&node->background, NAP_SECONDS) && relay_turns(node) != turns);
  lock_take(&node->lock);
  return turns;
}

static void park(struct node *node) {
  node->background.state = BACKGROUND_PARKED;
  lock_release(&node->lock);
  await_bell(&node->background, INFINITY);
  lock_take(&node->lock);
}

static void work(struct node *node) {
  struct background *b = &node->background;
  struct duties duties = {true, b->runs_tasks && !node->callers.driver};
  if (progress_advance(node, duties)) {
    progress_poll(node, duties);
    lock_share(&node->lock);
  } else if (!duties.tasks || !progress_go_idle(node)) {
    b->state = BACKGROUND_WATCHING;
    progress_sleep(node, duties, b->fds, (int[]){b->bell, -1}, INFINITY);
  }
}

static void *run(void *data) {
  struct node *node = data;
  struct background *b = &node->background;
  lock_take(&node->lock);
  for (unsigned seen = relay_turns(node); !b->must_stop; b->state = BACKGROUND_WORKING) {
    if (b->is_summoned)
      seen = relay_turns(node);
    bool was_summoned = b->is_summoned;
    b->is_summoned = false;
    if (relay_turns(node) != seen || (was_summoned && node->callers.driver_serves_relay))
      seen = nap(node);
    else if (node->callers.driver_serves_relay)
      park(node);
    else
      work(node);
  }
  lock_release(&node->lock);
  return NULL;
}

rondo_status background_start(struct node *node, bool runs_tasks) {
  struct background *b = &node->background;
  b->runs_tasks = runs_tasks;
  if (node->relay_io.port_count == 0 && !runs_tasks)
    return RONDO_OK;
  TRY(bell_open(&b->bell));
  TRY(thread_start(&b->thread, "rondo-relay", run, node));
  b->is_running = true;
  return RONDO_OK;
}

void background_stop(struct node *node) {
  struct background *b = &node->background;
  if (b->is_running) {
    lock_take(&node->lock);
    b->is_running = false;
    b->must_stop = true;
    bell_ring(b->bell);
    lock_release(&node->lock);
    thread_join(b->thread);
  }
  descriptor_close(&b->bell);
}

void background_rouse(struct node *node) {
  struct background *b = &node->background;
  if (!b->is_running || b->is_summoned)
    return;
  b->is_summoned = true;
  bell_ring(b->bell);
}

void background_hand_over(struct node *node) {
  const struct background *b = &node->background;
  if (!b->is_running || node->callers.driver_serves_relay)
    return;
  bool leaves_tasks = b->runs_tasks && !node->callers.driver && progress_has_tasks(node);
  if (b->state == BACKGROUND_PARKED || leaves_tasks || relay_has_output(&node->relay_io.relay))
    background_rouse(node);
}
