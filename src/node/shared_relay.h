/* The relay as a node's threads share it. All of these need its lock. */
#ifndef RONDO_NODE_SHARED_RELAY_H
#define RONDO_NODE_SHARED_RELAY_H

#include "engine/spin.h"
#include "node/relay_io.h"
#include "node/sleepers.h"

struct node;

/* A thread that sleeps until the relay has something for it. */
struct relay_sleeper {
  struct sleeper *sleeper;
  bool is_relay_thread;
  bool has_circuits;              /* so any packet may concern it */
  bool (*is_over)(void *subject); /* or NULL */
  void *subject;
  uint64_t moves;  /* the relay's, when it fell asleep */
  size_t first_fd; /* of the links, among the sleeper's */
  LIST_ENTRY(relay_sleeper) entry;
};

struct shared_relay {
  struct lock lock;
  struct relay_io io;
  bool is_live;         /* it is equipped, and its generation has not failed */
  uint64_t moves;       /* so far; while this stays, no circuit changes */
  uint64_t *group_sent; /* by port: on groups' direct links that have closed */
  struct spinner spinner;

  LIST_HEAD(, relay_sleeper) sleepers;
  struct relay_sleeper *watcher; /* the one of those that polls the links; or NULL */

  /* The relay thread stands by while callers serve the relay; see background.c. */
  atomic_uint turns;    /* that callers have taken */
  unsigned turns_known; /* it stands by while `turns` differs from this */
  struct sleeper *standby;
  atomic_bool is_napping; /* so it will look again by itself */
};

/* Only the lock's holder writes the count. */
static inline void shared_relay_count_turn(struct shared_relay *relay) {
  unsigned turns = atomic_load_explicit(&relay->turns, memory_order_relaxed);
  atomic_store_explicit(&relay->turns, turns + 1, memory_order_relaxed);
}

/* One bounded round of work, and a look for arrivals. Each returns whether there was any. */
bool shared_relay_advance(struct node *node);
bool shared_relay_poll(struct node *node);

/* Around a sleep. The first adds the links' descriptors, unless another caller sleeps on them. */
void shared_relay_watch(struct node *node, struct relay_sleeper *sleeper);
void shared_relay_unwatch(struct node *node, struct relay_sleeper *sleeper);

/* Makes a sleeper, or else the relay thread, take over at once, unless there is a watcher. */
void shared_relay_hand_over(struct node *node);

#endif
