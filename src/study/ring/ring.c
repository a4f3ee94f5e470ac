#include "study/ring/ring.h"

#include "base/sized.h"
#include "base/util.h"

#include <inttypes.h>
#include <stdlib.h>

static void count_message(struct ring_counts *counts, int algorithm_kinds,
                          const rondo_message *message) {
  if (message->kind >= algorithm_kinds) {
    counts->announcement++;
    return;
  }
  uint64_t bits = log2_up(algorithm_kinds);
  for (size_t i = 0; i < message->length; i++)
    bits += 64 - __builtin_clzll(message->words[i] | 1);
  counts->messages++;
  counts->bits += bits;
}

static void post(rondo_node *node, const rondo_message *message) {
  struct ring *ring = node->owner;
  struct envelope *envelope = envelope_make(&ring->host.store, message);
  if (!envelope)
    return;
  envelope->to = ring_neighbour(ring->nodes, ring->host.position, rondo_opposite(message->from));
  envelope->time = ring->host.memory->clock + 1;
  __builtin_prefetch(ring_memory(ring, envelope->to));
  QUEUE_PUSH(&ring->sent, envelope);
  count_message(&ring->counts, ring->algorithm_kinds, message);
}

static void report(rondo_node *node, enum fact fact, uint64_t value) {
  struct ring *ring = node->owner;
  checker_record(&ring->checker, ring->host.memory, fact, value);
}

rondo_status ring_open(struct ring *ring, const struct setup *setup) {
  size_t nodes = setup->given.nodes;
  *ring = (struct ring){.setup = setup,
                        .host.given = setup->given,
                        .node = ring_node_make(setup->protocol, &ring->host, post, report, ring),
                        .nodes = nodes,
                        .stride = ring_node_memory_size(setup->protocol),
                        .algorithm_kinds = protocol_kinds(&setup->algorithm),
                        .message_limit = MIN(64 * (uint64_t)nodes * nodes + 1024, MOST_MESSAGES)};
  ring->memories = pool_alloc(&ring->host.store.pool, nodes, ring->stride);
  TRY(pool_status(&ring->host.store.pool));
  for (size_t position = 0; position < nodes; position++)
    ring_memory(ring, position)->id = setup->ids[position];
  checker_begin(&ring->checker, setup);
  return RONDO_OK;
}

void ring_close(struct ring *ring) { pool_free(&ring->host.store.pool); }

static void turn_to(struct ring *ring, size_t position) {
  ring->host.position = position;
  ring->host.memory = ring_memory(ring, position);
}

void ring_start_node(struct ring *ring, size_t position) {
  turn_to(ring, position);
  if (!ring->setup->starts || ring->setup->starts[position])
    ring_node_start(&ring->node);
}

static int by_falling_id(const void *a, const void *b) {
  return COMPARE(**(const uint64_t *const *)b, **(const uint64_t *const *)a);
}

static rondo_status start_from_largest(struct ring *ring) {
  SCOPED_POOL(pool);
  const uint64_t **ids = POOL_NEW(&pool, const uint64_t *, ring->nodes);
  TRY(pool_status(&pool));
  for (size_t i = 0; i < ring->nodes; i++)
    ids[i] = &ring->setup->ids[i];
  qsort(ids, ring->nodes, sizeof *ids, by_falling_id);
  for (size_t i = 0; i < ring->nodes; i++)
    ring_start_node(ring, ids[i] - ring->setup->ids);
  return RONDO_OK;
}

rondo_status ring_start(struct ring *ring) {
  if (ring->node.protocol->larger_first)
    return start_from_largest(ring);
  for (size_t position = 0; position < ring->nodes; position++)
    ring_start_node(ring, position);
  return RONDO_OK;
}

void ring_deliver(struct ring *ring, struct envelope *envelope) {
  turn_to(ring, envelope->to);
  struct ring_node_memory *memory = ring->host.memory;
  memory->clock = MAX(memory->clock, envelope->time);
  ring->counts.time = MAX(ring->counts.time, memory->clock);
  if (ring->watch)
    ring->watch(ring->watcher, ring, envelope);
  ring_node_deliver(&ring->node, envelope);
}

rondo_status ring_judge(const struct ring *ring, rondo_outcome *outcome) {
  TRY(ring_node_status(&ring->node));
  if (ring_is_exhausted(ring) && ring->message_limit == MOST_MESSAGES)
    return FAIL(RONDO_TOO_LARGE, "the run went past the limit of %" PRIu64 " messages",
                MOST_MESSAGES);
  *outcome = (rondo_outcome){.messages = ring->counts.messages,
                             .bits = ring->counts.bits,
                             .announcement = ring->counts.announcement,
                             .time = ring->counts.time};
  checker_judge(&ring->checker, ring->setup, !ring_is_exhausted(ring), outcome);
  return RONDO_OK;
}

rondo_status setup_run(const struct setup *setup, rondo_outcome *outcome) {
  SCOPED_RING(ring);
  TRY(ring_open(&ring, setup));
  return ring_run(&ring, outcome);
}

rondo_status rondo_elect(const rondo_election *election, rondo_outcome *outcome) {
  SCOPED_POOL(pool);
  struct setup setup;
  rondo_outcome ours;
  TRY(setup_prepare(&pool, election, &setup));
  TRY(setup_run(&setup, &ours));
  return sized_write(outcome, &ours, sizeof ours, "rondo_outcome");
}
