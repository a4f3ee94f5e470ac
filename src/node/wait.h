/* The one way in which a call waits. Whatever it waits for, all the node's requests move. */
#ifndef RONDO_NODE_WAIT_H
#define RONDO_NODE_WAIT_H

#include "node/node.h"

struct wait {
  /* Any thread that holds the lock may ask this. */
  bool (*is_over)(void *subject);
  void *subject;

  bool needs_relay;
  bool has_spun;  /* in vain, so it sleeps at once */
  double timeout; /* in seconds; 0 for none */
  double began;   /* if that was before this wait; or 0 */

  /* Only for a wait on the monitor. It goes on after a failure, and its deadline fails no epoch. */
  const int *answer_bell;
};

/* With the lock, which it lets go of at times. Returns RONDO_OK once the wait is over. */
rondo_status node_wait(struct node *node, const struct wait *wait);

/* With the lock: does some rounds of the same work, without sleeping. */
enum { ROUNDS_A_TEST = 16 };
void node_try(struct node *node, const struct wait *wait, int rounds);

#endif
