#include "protocol/ring/chain.h"

#include <string.h>

rondo_status chain_accepts(const rondo_protocol *protocol) {
  if (protocol->bidirectional || protocol->anonymous || protocol->randomized ||
      protocol->knows_size)
    return FAIL(RONDO_INVALID,
                "this needs a deterministic algorithm for unidirectional rings of unknown size, "
                "which %s is not",
                protocol->name);
  return RONDO_OK;
}

static void keep(rondo_node *node, const rondo_message *message) {
  struct chain *chain = node->owner;
  struct envelope *envelope = envelope_make(&chain->host.store, message);
  if (envelope) {
    envelope->time = chain->time;
    QUEUE_PUSH(chain->output, envelope);
  }
}

rondo_status chain_open(struct chain *chain, const rondo_protocol *protocol) {
  *chain = (struct chain){
      .node = ring_node_make(protocol, &chain->host, keep, ring_node_ignore_fact, chain)};
  chain->host.memory = pool_alloc(&chain->host.store.pool, 1, ring_node_memory_size(protocol));
  return pool_status(&chain->host.store.pool);
}

rondo_status chain_close(struct chain *chain) {
  if (chain->host.holds)
    chain->host.misuse = "holds messages, so it has no full-information form";
  rondo_status status = ring_node_status(&chain->node);
  pool_free(&chain->host.store.pool);
  return status;
}

struct envelope_queue chain_step(struct chain *chain, uint64_t id, struct envelope_queue input,
                                 size_t longest) {
  struct envelope_queue output = {0};
  struct ring_node_memory *memory = chain->host.memory;
  memset(memory, 0, ring_node_memory_size(chain->node.protocol));
  memory->id = id;
  chain->output = &output;
  chain->time = 1;
  ring_node_start(&chain->node);
  for (const struct envelope *in = input.first; in && in->time < longest; in = in->next) {
    rondo_message message = envelope_message(in);
    chain->time = in->time + 1;
    chain->node.protocol->receive(&chain->node, memory->state, &message);
  }
  chain->output = NULL;
  return output;
}

void chain_recycle(struct chain *chain, struct envelope_queue queue) {
  for (struct envelope *envelope; (envelope = QUEUE_POP(&queue));)
    envelope_recycle(&chain->host.store, envelope);
}
