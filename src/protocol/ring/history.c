/* The strings of Bodlaender (1985, section 2) that can arise on one ring, found without going
 * through its runs. A history holds all that led up to it. So a node can receive a neighbour's
 * message if that is the next on their link, and if the two are consistent: of each node, what
 * the one knows is a prefix of what the other does. Some run then has both pasts.
 *
 * Invariant: each history before the one in hand has met every earlier one. */
#include "protocol/ring/history.h"

#include "base/util.h"

#include <string.h>

struct history_search {
  struct ring_node_host host;
  rondo_node node;
  const uint64_t *ids;
  size_t nodes, longest;
  struct node_history *first, *last;
  struct node_history *answering; /* NULL while a node's past is being replayed */
};

static void keep_answer(rondo_node *node, const rondo_message *message) {
  struct history_search *s = node->owner;
  struct envelope *envelope = s->answering ? envelope_make(&s->host.store, message) : NULL;
  if (!envelope)
    return;
  QUEUE_PUSH(&s->answering->answers, envelope);
  s->answering->sent[rondo_opposite(message->from)]++;
}

/* Brings the node from the history before to this. */
static void learn(struct history_search *s, const struct node_history *k) {
  if (!k->before) {
    memset(s->host.memory, 0, ring_node_memory_size(s->node.protocol));
    s->host.memory->id = s->ids[k->position];
    ring_node_start(&s->node);
    return;
  }
  rondo_message message = envelope_message(k->envelope);
  struct envelope *copy = envelope_make(&s->host.store, &message);
  if (copy)
    ring_node_deliver(&s->node, copy);
}

static void replay(struct history_search *s, const struct node_history *k) {
  if (k->before)
    replay(s, k->before);
  learn(s, k);
}

static void add(struct history_search *s, const struct node_history *draft) {
  struct node_history *k = POOL_NEW(&s->host.store.pool, struct node_history, 1);
  if (!k)
    return;
  *k = *draft;
  k->latest[k->position] = k;
  if (k->before)
    replay(s, k->before);
  s->answering = k;
  learn(s, k);
  s->answering = NULL;
  QUEUE_PUSH(s, k);
}

/* Not knowing of a node is the beginning of anything. */
static bool begins(const struct node_history *earlier, const struct node_history *later) {
  while (later && later != earlier)
    later = later->before;
  return later == earlier;
}

/* Returns whether the two are consistent. */
static bool join_pasts(const struct node_history *own, const struct node_history *heard,
                       const struct node_history **latest) {
  for (size_t position = 0; position < HISTORY_MOST_IDS; position++) {
    const struct node_history *ours = own->latest[position], *theirs = heard->latest[position];
    if (begins(theirs, ours))
      latest[position] = ours;
    else if (position != own->position && begins(ours, theirs))
      latest[position] = theirs;
    else
      return false;
  }
  return true;
}

/* The next message that a node awaits from a side, if it is among the neighbour's answers. */
static const struct envelope *next_on_link(const struct node_history *own, rondo_side from,
                                           const struct node_history *heard) {
  unsigned number = heard->before ? heard->before->sent[rondo_opposite(from)] : 0;
  for (const struct envelope *e = heard->answers.first; e; e = e->next)
    if (e->from == from && number++ == own->received[from])
      return e;
  return NULL;
}

static void try_hearing(struct history_search *s, const struct node_history *own,
                        const struct node_history *heard) {
  if (own->length + heard->length > s->longest)
    return;
  for (rondo_side from = RONDO_LEFT; from <= RONDO_RIGHT; from++) {
    if (heard->position != ring_neighbour(s->nodes, own->position, from))
      continue;
    struct node_history draft = {.position = own->position,
                                 .length = own->length + heard->length,
                                 .before = own,
                                 .heard = heard,
                                 .envelope = next_on_link(own, from, heard)};
    memcpy(draft.received, own->received, sizeof draft.received);
    memcpy(draft.sent, own->sent, sizeof draft.sent);
    draft.received[from]++;
    if (draft.envelope && join_pasts(own, heard, draft.latest))
      add(s, &draft);
  }
}

static rondo_status find_all(struct history_search *s) {
  s->host.memory = pool_alloc(&s->host.store.pool, 1, ring_node_memory_size(s->node.protocol));
  TRY(pool_status(&s->host.store.pool));
  for (size_t position = 0; position < s->nodes; position++)
    add(s, &(struct node_history){.position = position, .length = 1});
  for (const struct node_history *k = s->first; k; k = k->next)
    for (const struct node_history *earlier = s->first; earlier != k; earlier = earlier->next) {
      try_hearing(s, k, earlier);
      try_hearing(s, earlier, k);
    }
  return ring_node_status(&s->node);
}

rondo_status history_find(struct pool *pool, const rondo_protocol *protocol, const uint64_t *ids,
                          size_t nodes, size_t longest, const struct node_history **first) {
  struct history_search s = {
      .host.store.pool = pool_take(pool),
      .node = ring_node_make(protocol, &s.host, keep_answer, ring_node_ignore_fact, &s),
      .ids = ids,
      .nodes = nodes,
      .longest = longest};
  rondo_status status = find_all(&s);
  *pool = pool_take(&s.host.store.pool);
  *first = s.first;
  return status;
}
