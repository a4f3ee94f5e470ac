/* Problems B and D in time n, with no more messages than the algorithm that is wrapped (Bodlaender
 * 1985, Theorems 4.5 and 4.6).
 *
 * Each message tells where its chain began. A chain that comes back to that node has seen every
 * id, and ends there, so none is longer than n. For B a chain carries its first and its largest
 * id. For D it carries all its ids; a node that gets them works out which other chains come back,
 * and the largest of their origins leads.
 *
 * A message is the inner protocol's words, then the ids, and for D the number of ids. */
#include "base/util.h"
#include "protocol/ring/chain.h"
#include "protocol/ring/wrapper.h"

enum { MOST_NODES_FOR_D = 512 };

struct trail {
  const uint64_t *ids;
  size_t count;
};

static bool keeps_all_ids(const rondo_node *node) { return node->protocol->solves == RONDO_GOAL_D; }

static void send_with_trail(rondo_node *inner, const rondo_message *message) {
  rondo_node *node = inner->outer;
  const struct trail *trail = inner->owner;
  uint64_t id = rondo_node_id(node), words[RONDO_MOST_WORDS + MOST_NODES_FOR_D + 1];
  size_t length = 0;
  for (; length < message->length; length++)
    words[length] = message->words[length];
  if (keeps_all_ids(node)) {
    for (size_t i = 0; i < trail->count; i++)
      words[length++] = trail->ids[i];
    words[length++] = id;
    words[length++] = trail->count + 1;
  } else {
    words[length++] = trail->count ? trail->ids[0] : id;
    words[length++] = trail->count ? MAX(trail->ids[1], id) : id;
  }
  rondo_node_send(node, RONDO_RIGHT, message->kind, words, length);
}

static rondo_node nest(rondo_node *node, struct trail *trail) {
  rondo_node inner = ring_node_nest(node, wrapper_inner(node), trail);
  inner.send = send_with_trail;
  inner.report = ring_node_ignore_fact;
  return inner;
}

/* Follows the ring twice, since a chain may begin anywhere in the first lap. */
static void lead_if_largest_origin(rondo_node *node, struct trail ring) {
  struct chain chain;
  bool outranked = false;
  if (chain_open(&chain, wrapper_inner(node)) == RONDO_OK) {
    struct envelope_queue link = {0};
    for (size_t i = 0; i + 1 < 2 * ring.count && !outranked; i++) {
      struct envelope_queue next = chain_step(&chain, ring.ids[i % ring.count], link, ring.count);
      chain_recycle(&chain, link);
      link = next;
      outranked = chain_longest(link) == ring.count && ring.ids[(i + 1) % ring.count] > ring.ids[0];
    }
  }
  rondo_status status = chain_close(&chain);
  if (status == RONDO_NO_MEMORY)
    node->host->store.pool.failed = true;
  else if (status != RONDO_OK)
    node->host->misuse = chain.host.misuse;
  else if (!outranked)
    rondo_node_declare_leader(node);
}

static void start(rondo_node *node, void *memory) {
  struct trail none = {0};
  rondo_node inner = nest(node, &none);
  inner.protocol->start(&inner, ((struct wrapper_state *)memory)->inner);
}

static void receive(rondo_node *node, void *memory, const rondo_message *message) {
  rondo_message bare = *message;
  size_t count = keeps_all_ids(node) ? bare.words[--bare.length] : 2;
  bare.length -= count;
  struct trail trail = {bare.words + bare.length, count};
  if (trail.ids[0] != rondo_node_id(node)) {
    rondo_node inner = nest(node, &trail);
    inner.protocol->receive(&inner, ((struct wrapper_state *)memory)->inner, &bare);
  } else if (keeps_all_ids(node)) {
    lead_if_largest_origin(node, trail);
  } else {
    rondo_node_know_maximum(node, trail.ids[1]);
  }
}

rondo_status wrap_time_n(struct pool *pool, rondo_goal goal, const rondo_protocol **protocol) {
  if (goal != RONDO_GOAL_B && goal != RONDO_GOAL_D)
    return FAIL(RONDO_INVALID, "in time n the goal must be B or D: A, C and E need n(n+1)/2 "
                               "messages, as in chang-roberts for C and le-lann for all");
  TRY(chain_accepts(*protocol));
  struct wrapper *wrapper = wrapper_make(pool, *protocol, goal);
  TRY(pool_status(pool));
  wrapper->protocol.start = start;
  wrapper->protocol.receive = receive;
  size_t *most = &wrapper->protocol.most_nodes;
  if (goal == RONDO_GOAL_D && (*most == 0 || *most > MOST_NODES_FOR_D))
    *most = MOST_NODES_FOR_D;
  *protocol = &wrapper->protocol;
  return RONDO_OK;
}
