/* The one way in which a thread waits. Whatever it waits for, all the node's requests move. */
#ifndef RONDO_NODE_WAIT_H
#define RONDO_NODE_WAIT_H

#include "node/client.h"

/* The first two hold the client's lock, and run its engine. The others hold the relay's lock, and
 * serve the relay. */
enum wait_kind {
  WAIT_FOR_TASK,
  WAIT_FOR_MONITOR, /* it goes on after a failure, and its deadline fails no epoch */
  WAIT_FOR_MESSAGE,
  WAIT_FOR_REQUESTS, /* which may be tasks of any client */
};

struct wait {
  enum wait_kind kind;
  bool (*is_over)(void *subject); /* any thread that holds that lock may ask this */
  void *subject;

  /* Only for a wait on the monitor. */
  double began;
  int answer_bell;
};

/* With the lock, which it lets go of at times, and in the default floating-point mode. Returns
 * RONDO_OK once the wait is over. */
rondo_status client_wait(struct client *client, const struct wait *wait);

/* Likewise, for a task that this thread has just added. */
rondo_status client_await_task(struct client *client, struct task *task);

/* Likewise, but does only a few rounds of the same work, and never sleeps. */
void client_try(struct client *client, const struct wait *wait);

/* Likewise, for a request that the program is about to get. */
void client_start_request(struct client *client, const struct wait *wait);

#endif
