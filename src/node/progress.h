/* The loop in which every thread of a node works and waits: callers, and the node's own. */
#ifndef RONDO_NODE_PROGRESS_H
#define RONDO_NODE_PROGRESS_H

#include "node/state.h"

enum runner_role { RUNNER_CALLER, RUNNER_RELAY_THREAD, RUNNER_TASK_THREAD };

/* A thread in that loop. */
struct runner {
  struct node *node;
  struct lock *own_lock; /* held, but for when it sleeps or runs other clients; or NULL */
  enum runner_role role;

  /* What it serves. It also serves the relay for any client that it runs and that needs it. */
  bool serves_relay, runs_unattended;
  bool is_in_event_loop; /* so it will soon sleep elsewhere, and the relay thread must stay */
  struct client *client; /* whose lock is its own; or NULL */

  /* What it waits for. It must be woken when that comes, or be asked by the relay. */
  bool (*is_over)(void *subject);
  void *subject;
  int bell; /* one more to wake by; or -1 */
  bool awaits_requests;

  /* These start zeroed. */
  bool uses_circuits, has_run_others, skips_spin;
  double stalled_since; /* the start of its first spin that failed */
  uint64_t relay_moves; /* when it last served the relay */
  struct sleeper *sleeper;

  /* Only a caller has these. The first gives the longest sleep that it allows, and the second is
   * asked last of all before that sleep. */
  double (*before_sleep)(struct runner *runner);
  bool (*is_cut_short)(const struct runner *runner);
};

/* Works, and spins while there is no work. It returns true once the wait is over, and false after a
 * sleep or a few rounds, so that its caller can look at the clock. */
bool progress_run(struct runner *runner);

/* Up to this many rounds, for as long as there is work and the wait is not over. */
void progress_try(struct runner *runner, int rounds);

/* After the last of those: hands on what it has served on others' behalf. */
void progress_end(struct runner *runner);

#endif
