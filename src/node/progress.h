/* What the threads that move a node's work have in common. All but the functions on siblings and on
 * starting and stopping need the lock. */
#ifndef RONDO_NODE_PROGRESS_H
#define RONDO_NODE_PROGRESS_H

#include "node/node.h"

/* A rank that fails tells its neighbours why, and then closes its links. If we find a link closed,
 * the reason may be this far behind. */
#define REASON_DELAY 0.05

/* For what has no descriptor to sleep on: another node's tasks, or a bell that could not be had. */
#define BLIND_NAP_SECONDS 0.5e-3

/* What a thread looks after. */
struct duties {
  bool relay, tasks;
};

/* ---- progress.c ---- */

/* One bounded round of work. Returns whether there was any. A failure halts the node. */
bool progress_advance(struct node *node, struct duties duties);

/* Likewise, for the first task of one client. */
bool progress_advance_client(struct node *node, struct client *client);

/* Finds the stalled links that can go on, and returns whether there are any. */
bool progress_poll(struct node *node, struct duties duties);

/* Before a sleep: lets signatures go that waited for data. Returns whether that may be new work. */
bool progress_go_idle(struct node *node);

enum { SLEEP_BELLS = 4 };

/* Sleeps without the lock, until a link can go on, the epoch fails, a bell rings or the time is up.
 * Only the first bell is silenced; the second may be -1. */
void progress_sleep(struct node *node, struct duties duties, struct pollfd *fds, const int bells[2],
                    double seconds);
static inline size_t sleep_most_fds(int ports) { return 2 * ports + SLEEP_BELLS; }

/* Rings the bells of the clients that have news, and wakes the callers whose waits are over. */
void progress_announce(struct node *node);

static inline bool progress_has_tasks(const struct node *node) { return node->task_count > 0; }
bool progress_has_group_tasks(const struct node *node);

/* ---- wait.c ---- */

void callers_wake_finished(struct node *node);

/* Only the lock's holder writes the count. */
static inline void callers_count_relay_turn(struct callers *callers) {
  atomic_store_explicit(&callers->relay_turns, callers->relay_turns + 1, memory_order_relaxed);
}

/* ---- background.c ---- */

rondo_status background_start(struct node *node, bool runs_tasks);
void background_stop(struct node *node);

/* Makes the thread look at the node afresh, and take over whatever no caller is serving. */
void background_rouse(struct node *node);

/* Likewise, but only if work would be left lying otherwise. */
void background_hand_over(struct node *node);

/* ---- siblings.c ---- */

void siblings_add(struct node *node);
void siblings_remove(struct node *node);

/* Moves the tasks that this thread has started on the process's other nodes. Returns whether any
 * are left, in which case the thread should not sleep for long. */
bool siblings_advance(const struct node *node);

#endif
