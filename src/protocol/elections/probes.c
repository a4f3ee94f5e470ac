/* Hirschberg and Sinclair (1980), in the textbook form that sends no refusals. In phase k a
 * candidate probes 2^k links each way, and goes on if no larger id stops either probe. Those that
 * do are more than 2^k apart, so a phase costs O(n).
 *
 * Alternating probes is the same with one probe a phase, to the right and left in turn. It stands
 * in for the 3 n log n algorithm of Burns (1980), but is not his. */
#include "protocol/elections/elections.h"
#include "protocol/elections/probes_worst.h"

enum { PROBE, REPLY };
enum { ID, HOPS };
static const char *const kinds[] = {"PROBE", "REPLY", NULL};

struct probes_state {
  unsigned phase, awaited;
};

static void begin_phase(rondo_node *node, void *memory) {
  struct probes_state *state = memory;
  bool alternates = rondo_node_context(node) == &alternating_probes_protocol;
  uint64_t id = rondo_node_id(node), hops = (uint64_t)1 << state->phase;
  state->awaited = alternates ? 1 : 2;
  if (!alternates || state->phase % 2 == 1)
    RONDO_SEND(node, RONDO_LEFT, PROBE, id, hops);
  if (!alternates || state->phase % 2 == 0)
    RONDO_SEND(node, RONDO_RIGHT, PROBE, id, hops);
}

static void receive(rondo_node *node, void *memory, const rondo_message *message) {
  struct probes_state *state = memory;
  uint64_t id = rondo_node_id(node), sender = message->words[ID];
  if (message->kind == REPLY) {
    if (sender != id) {
      rondo_node_forward(node, message);
    } else if (--state->awaited == 0) {
      state->phase++;
      begin_phase(node, state);
    }
  } else if (sender == id) {
    elect_knowing(node, id);
  } else if (sender > id && message->words[HOPS] > 1) {
    RONDO_SEND(node, rondo_opposite(message->from), PROBE, sender, message->words[HOPS] - 1);
  } else if (sender > id) {
    RONDO_SEND(node, message->from, REPLY, sender);
  }
}

static double bound(size_t n) { return 8 * (double)n * (1 + log2_up(n)); }

/* Of two candidates in phase k, the smaller has probed both ways, in phases k - 1 and k - 2. So
 * they are over 2^(k-2) apart, and the same bound holds where the exact one is too slow to find. */
static double alternating_bound(size_t n) {
  return n <= PROBES_MOST_EXACT_NODES ? (double)probes_worst_messages(n) : bound(n);
}

const rondo_protocol hirschberg_sinclair_protocol = {
    .size = sizeof(rondo_protocol),
    .name = "hirschberg-sinclair",
    .solves = ELECTED_OWNS_MAXIMUM,
    .start = begin_phase,
    .receive = receive,
    .state_size = sizeof(struct probes_state),
    .kinds = kinds,
    .bidirectional = true,
    .title = "Hirschberg and Sinclair 1980",
    .provenance = SECONDARY,
    .bound_text = "8n(1 + ceil(log n))",
    .bound = bound,
    .bound_is_proved = true,
};

const rondo_protocol alternating_probes_protocol = {
    .size = sizeof(rondo_protocol),
    .name = "alternating-probes",
    .solves = ELECTED_OWNS_MAXIMUM,
    .start = begin_phase,
    .receive = receive,
    .state_size = sizeof(struct probes_state),
    .kinds = kinds,
    .context = &alternating_probes_protocol,
    .bidirectional = true,
    .title = "Alternating probes",
    .provenance = "stand-in",
    .bound_text = "its worst case up to n = 4,096, and then 8n(1 + ceil(log n))",
    .bound = alternating_bound,
    .bound_is_proved = true,
};
