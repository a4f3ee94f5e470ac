#include "protocol/ring/ring_node.h"

#include "base/random.h"
#include "base/sized.h"

#include <math.h>

enum { LARGEST_STATE = 1 << 16 };

int protocol_kinds(const rondo_protocol *protocol) {
  int count = 0;
  while (protocol->kinds && protocol->kinds[count])
    count++;
  return count ? count : 1;
}

rondo_status protocol_read(rondo_protocol *ours, const rondo_protocol *theirs) {
  TRY(sized_read(ours, sizeof *ours, theirs, "rondo_protocol"));
  ours->size = sizeof *ours;
  if (!ours->name || !ours->solves || !ours->start || !ours->receive)
    return FAIL(RONDO_INVALID, "a protocol needs a name, goals that it solves, start and receive");
  if ((ours->solves & RONDO_GOAL_VALUE) && !ours->fold)
    return FAIL(RONDO_INVALID, "%s computes a value, so it needs a fold", ours->name);
  if (ours->state_size > LARGEST_STATE || protocol_kinds(ours) > RONDO_MOST_KINDS)
    return FAIL(RONDO_TOO_LARGE, "%s is past the limit of %d bytes of state and %d message kinds",
                ours->name, LARGEST_STATE, RONDO_MOST_KINDS);
  return RONDO_OK;
}

static void send_outward(rondo_node *node, const rondo_message *message) {
  node->outer->send(node->outer, message);
}

static void report_outward(rondo_node *node, enum fact fact, uint64_t value) {
  node->outer->report(node->outer, fact, value);
}

void ring_node_ignore_fact(rondo_node *node, enum fact fact, uint64_t value) {
  (void)node, (void)fact, (void)value;
}

rondo_node ring_node_make(const rondo_protocol *protocol, struct ring_node_host *host,
                          ring_sender *send, ring_reporter *report, void *owner) {
  return (rondo_node){protocol,     protocol_kinds(protocol), host,
                      .send = send, .report = report,         .owner = owner};
}

rondo_node ring_node_nest(rondo_node *outer, const rondo_protocol *inner, void *owner) {
  rondo_node node = ring_node_make(inner, outer->host, send_outward, report_outward, owner);
  node.outer = outer;
  return node;
}

void ring_node_start(rondo_node *node) {
  struct ring_node_memory *memory = node->host->memory;
  if (!memory->started) {
    memory->started = true;
    node->protocol->start(node, memory->state);
  }
}

static bool takes(rondo_node *node, const struct envelope *envelope) {
  rondo_message message = envelope_message(envelope);
  node->host->holds = false;
  node->protocol->receive(node, node->host->memory->state, &message);
  return !node->host->holds;
}

void ring_node_deliver(rondo_node *node, struct envelope *envelope) {
  struct ring_node_host *host = node->host;
  ring_node_start(node);
  struct envelope **place = &host->memory->held;
  if (!takes(node, envelope)) {
    while (*place)
      place = &(*place)->next;
    envelope->next = NULL;
    *place = envelope;
    return;
  }
  envelope_recycle(&host->store, envelope);
  while ((envelope = *place))
    if (takes(node, envelope)) {
      *place = envelope->next;
      envelope_recycle(&host->store, envelope);
      place = &host->memory->held;
    } else {
      place = &envelope->next;
    }
}

rondo_status ring_node_status(const rondo_node *node) {
  if (node->host->misuse)
    return FAIL(RONDO_INVALID, "%s %s", node->protocol->name, node->host->misuse);
  return pool_status(&node->host->store.pool);
}

static bool require(rondo_node *node, bool condition, const char *misuse) {
  if (!condition && !node->host->misuse)
    node->host->misuse = misuse;
  return condition;
}

uint64_t rondo_node_id(rondo_node *node) {
  require(node, !node->protocol->anonymous, "is anonymous, but asked for an id");
  return node->host->memory->id;
}

size_t rondo_node_ring_size(rondo_node *node) {
  require(node, node->protocol->knows_size, "asked for the ring's size without .knows_size");
  return node->host->given.nodes;
}

uint64_t rondo_node_input(rondo_node *node) {
  const uint64_t *inputs = node->host->given.inputs;
  return inputs ? inputs[node->host->position] : 0;
}

const void *rondo_node_context(rondo_node *node) { return node->protocol->context; }

void rondo_node_send(rondo_node *node, rondo_side to, int kind, const uint64_t *words,
                     size_t length) {
  if (require(node, to == RONDO_RIGHT || node->protocol->bidirectional,
              "sent to the left without .bidirectional") &&
      require(node, kind >= 0 && kind < node->kinds, "sent a kind that is not in .kinds") &&
      require(node, length <= RONDO_MOST_WORDS, "sent more than RONDO_MOST_WORDS words"))
    node->send(node, &(rondo_message){rondo_opposite(to), kind, length, words});
}

void rondo_node_forward(rondo_node *node, const rondo_message *message) {
  rondo_node_send(node, rondo_opposite(message->from), message->kind, message->words,
                  message->length);
}

void rondo_node_hold(rondo_node *node) { node->host->holds = true; }

/* A node's draws depend on nothing that other nodes do, so every host sees the same ones. */
static struct random next_draw(rondo_node *node) {
  struct ring_node_host *host = node->host;
  require(node, node->protocol->randomized, "drew a random number without .randomized");
  uint64_t draw = (uint64_t)host->position << 32 | host->memory->draws++;
  return (struct random){fingerprint(host->given.seed, draw)};
}

uint64_t rondo_node_draw(rondo_node *node, uint64_t bound) {
  struct random random = next_draw(node);
  return random_below(&random, bound);
}

bool rondo_node_coin(rondo_node *node) {
  struct ring_node_host *host = node->host;
  bool is_set = host->given.coins && host->memory->draws == 0;
  bool coin = rondo_node_draw(node, 2);
  return is_set ? host->given.coins[host->position] == '1' : coin;
}

double expected_contenders(size_t nodes, double epsilon) {
  return fmin((double)nodes, -log(epsilon));
}

double chance_of_no_contender(size_t nodes, double expected) {
  return exp((double)nodes * log1p(-expected / (double)nodes));
}

bool ring_node_tosses_to_contend(rondo_node *node, double expected) {
  const struct run_parameters *given = &node->host->given;
  if (given->contenders && !given->contenders[node->host->position])
    return false;
  if (expected >= (double)given->nodes)
    return true;
  struct random random = next_draw(node);
  return random_unit(&random) * (double)given->nodes < expected;
}

bool rondo_node_contends(rondo_node *node) {
  const struct run_parameters *given = &node->host->given;
  bool contends = node->is_chosen || ring_node_tosses_to_contend(
                                         node, expected_contenders(given->nodes, given->epsilon));
  if (contends)
    node->report(node, FACT_CONTENDS, 0);
  return contends;
}

void rondo_node_withdraw(rondo_node *node) { node->report(node, FACT_WITHDRAWS, 0); }
void rondo_node_declare_leader(rondo_node *node) { node->report(node, FACT_IS_LEADER, 0); }
void rondo_node_know_leader(rondo_node *node, uint64_t id) { node->report(node, FACT_LEADER, id); }
void rondo_node_answer(rondo_node *node, uint64_t value) { node->report(node, FACT_ANSWER, value); }

void rondo_node_know_maximum(rondo_node *node, uint64_t id) {
  node->report(node, FACT_MAXIMUM, id);
}
