/* The loop in which every thread of a node works and waits: callers, and the node's own. */
#ifndef RONDO_NODE_PROGRESS_H
#define RONDO_NODE_PROGRESS_H

#include "node/state.h"

/* A thread in that loop. */
struct worker {
  struct node *node;
  struct lock *home; /* which it holds, but for when it sleeps or runs other clients; or NULL */

  /* What it serves. It also serves the relay for any client that it runs and that needs it. */
  struct client *client; /* whose lock is `home`; or NULL */
  bool serves_relay, runs_unattended;
  bool is_background; /* so it never spins, and gives the relay up to callers */

  /* What it waits for. It must be woken when that comes, or be asked by the relay. */
  bool (*is_over)(struct worker *worker);
  bool awaits_requests;
  int bell; /* one more to wake by; or -1 */

  /* If not NULL: runs without `home`, and says for how long the thread may sleep. */
  double (*before_sleep)(struct worker *worker);

  /* These start zeroed. */
  bool uses_circuits, has_run_others, skips_spin, has_slept;
  uint64_t relay_moves; /* when it last served the relay */
  struct sleeper *sleeper;
};

/* One bounded round of work; or if there is none, a spin or a sleep until there may be. */
void progress_turn(struct worker *worker);

/* Up to this many rounds, for as long as there is work and the wait is not over. */
void progress_try(struct worker *worker, int rounds);

/* After the last of those: hands on what it has served on others' behalf. */
void progress_end(struct worker *worker);

#endif
