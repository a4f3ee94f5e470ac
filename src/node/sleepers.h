/* The threads that sleep in a node, each in poll() with a bell of its own.
 *
 * A thread enrols before it takes its last look at what it waits for. So whatever changes after
 * that look finds it here, and wakes it. */
#ifndef RONDO_NODE_SLEEPERS_H
#define RONDO_NODE_SLEEPERS_H

#include "os/lock.h"

#include <sys/queue.h>

/* For what has no descriptor to sleep on: another node's tasks, or a bell that could not be had. */
#define BLIND_NAP_SECONDS 0.5e-3

struct client;

/* What a thread is woken for, apart from its descriptors and the relay's news. */
struct interests {
  const struct client *client; /* whose tasks it waits for; or NULL */
  bool in_unattended;          /* clients, which it runs */
  bool in_requests;            /* of any client */
};

struct sleeper {
  struct interests interests;
  int bell; /* or -1 */
  atomic_bool is_woken;
  struct pollfd *fds;
  size_t fd_count, fd_room;
  double seconds; /* to sleep for, at most */
  LIST_ENTRY(sleeper) entry;
};

/* It starts zeroed. */
struct sleepers {
  struct lock lock; /* which is taken last, and never for long */
  LIST_HEAD(, sleeper) enrolled, spare;
};

/* So that one more thread can sleep on this many descriptors without allocating. */
rondo_status sleepers_add_spare(struct sleepers *all, size_t fds);

/* Returns NULL if memory runs out. A sleeper is kept for the next, with its bell and its room. */
struct sleeper *sleepers_enrol(struct sleepers *all, struct interests interests, double seconds);
void sleepers_withdraw(struct sleepers *all, struct sleeper *sleeper);
void sleepers_clear(struct sleepers *all);

/* Gives places for more descriptors, which are good until the next call. If memory runs out it
 * returns NULL, and shortens the sleep. */
struct pollfd *sleeper_add_fds(struct sleeper *sleeper, size_t count);

void sleeper_sleep(struct sleeper *sleeper);

/* The caller holds the lock of a list that the sleeper leaves before it withdraws. */
void sleeper_wake(struct sleeper *sleeper);

void sleepers_wake_all(struct sleepers *all);

/* These wake the sleepers that have any of the interests. The first needs the lock. */
void sleepers_wake(struct sleepers *all, struct interests news);
void sleepers_lock_and_wake(struct sleepers *all, struct interests news);

#endif
