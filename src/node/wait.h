/* The one way in which a thread waits. Whatever it waits for, all the node's requests move. */
#ifndef RONDO_NODE_WAIT_H
#define RONDO_NODE_WAIT_H

#include "node/client.h"

/* It tells which lock the thread holds, and what it serves first. */
enum wait_kind {
  WAIT_FOR_TASK,     /* the client's; its engine */
  WAIT_FOR_MESSAGE,  /* the relay's; the relay */
  WAIT_FOR_REQUESTS, /* likewise, but tasks of any client may end it too */
  WAIT_FOR_MONITOR, /* as the first. It goes on after a failure, and its deadline fails no epoch. */
};

struct wait {
  enum wait_kind kind;
  bool (*is_over)(void *subject); /* any thread that holds that lock may ask this */
  void *subject;
  double timeout; /* in seconds; 0 for none */

  /* Only for a wait on the monitor. */
  double began;
  int answer_bell;
};

/* With the lock, which it lets go of at times. Returns RONDO_OK once the wait is over. */
rondo_status client_wait(struct client *client, const struct wait *wait);

/* Likewise, but does only a few rounds of the same work, and never sleeps. */
void client_try(struct client *client, const struct wait *wait);

/* Likewise, for a request that the program is about to get. */
void client_set_off(struct client *client, const struct wait *wait);

#endif
