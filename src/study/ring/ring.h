/* A ring of nodes in one process. It carries out deliveries, in whatever order it is told. */
#ifndef RONDO_STUDY_RING_RING_H
#define RONDO_STUDY_RING_RING_H

#include "study/ring/checker.h"

struct ring_counts {
  uint64_t messages, bits, announcement, time;
};

/* It must not move once it is open. */
struct ring {
  const struct setup *setup;
  struct ring_node_host host;
  rondo_node node;
  char *memories;
  size_t nodes, stride;
  int algorithm_kinds;

  struct envelope_queue sent; /* oldest first, and not yet taken by a scheduler */
  struct ring_checker checker;
  struct ring_counts counts;
  uint64_t message_limit; /* the messages after which a run is given up */

  /* If not NULL, sees each message as its delivery begins, when the node's clock has moved. */
  void (*watch)(void *watcher, const struct ring *ring, const struct envelope *envelope);
  void *watcher;
};

#define SCOPED_RING(name) __attribute__((cleanup(ring_close))) struct ring name = {0}

rondo_status ring_open(struct ring *ring, const struct setup *setup);
void ring_close(struct ring *ring);

static inline struct ring_node_memory *ring_memory(const struct ring *ring, size_t position) {
  return (struct ring_node_memory *)(ring->memories + position * ring->stride);
}

/* Links are numbered by where they lead. */
static inline size_t link_into(size_t position, rondo_side from) { return 2 * position + from; }
static inline size_t link_of(const struct envelope *envelope) {
  return link_into(envelope->to, envelope->from);
}

/* Starts one node, or all, if they start by themselves. */
void ring_start_node(struct ring *ring, size_t position);
rondo_status ring_start(struct ring *ring);

/* Takes over the envelope. */
void ring_deliver(struct ring *ring, struct envelope *envelope);

static inline bool ring_is_exhausted(const struct ring *ring) {
  return ring->counts.messages + ring->counts.announcement > ring->message_limit;
}

/* Attrition never ends by itself. */
static inline bool ring_has_last_contender(const struct ring *ring) {
  return (ring->setup->goals & RONDO_GOAL_ATTRITION) && checker_contenders(&ring->checker) == 1;
}

/* Whether deliveries must stop, although there may be messages. */
static inline bool ring_must_stop(const struct ring *ring) {
  return ring_is_exhausted(ring) || ring_has_last_contender(ring) || ring->host.misuse ||
         ring->host.store.pool.failed;
}

/* Judges a ring that has fallen silent, or must stop. */
rondo_status ring_judge(const struct ring *ring, rondo_outcome *outcome);

/* Starts the ring, delivers as the election's schedule or order says, and judges. */
rondo_status ring_run(struct ring *ring, rondo_outcome *outcome);

/* Opens a ring and runs it. */
rondo_status setup_run(const struct setup *setup, rondo_outcome *outcome);

#endif
