/* The lower bounds that Bodlaender (1985) and Abrahamson, Adler, Higham and Kirkpatrick (1988)
 * prove or quote, with their misprints put right. Logarithms are base 2. */
#include "base/sized.h"
#include "base/util.h"
#include "protocol/elections/elections.h"
#include "protocol/ring/ring_node.h"
#include "study/ring/segments.h"
#include "study/ring/shapes.h"

#include <rondo/election.h>

struct ring_case {
  size_t nodes;
  double epsilon;
};

static double n_log_n(struct ring_case c) { return (double)c.nodes * log2((double)c.nodes); }

static double harmonic(struct ring_case c) {
  double sum = 0;
  for (size_t i = c.nodes; i >= 1; i--)
    sum += (double)c.nodes / (double)i;
  return sum;
}

static double triangular(struct ring_case c) { return triangular_bound(c.nodes); }

/* K(5) is Lemma 5.2, and K(8) is what rondo_message_set_optimal finds. Otherwise every node sends,
 * and one chain runs k - 1 links. */
static double known_worst(size_t k) { return k == 5 ? 12 : k == 8 ? 25 : 2 * (double)k - 2; }

/* Lemma 5.3 says that (K(n) - n + 1) / n at least adds up over the factors of n. An eight is worth
 * more than its three twos. */
static double composed(struct ring_case c) {
  double sum = 0;
  for (size_t rest = c.nodes, prime = 2; rest > 1;) {
    size_t k = rest % 8 == 0 ? 8 : prime;
    if (rest % k != 0) {
      prime++;
      continue;
    }
    size_t others = c.nodes / k;
    sum += (known_worst(k) - (double)k + 1) * (double)others;
    rest /= k;
  }
  return sum + (double)c.nodes - 1;
}

static double n_log_n_if_power(struct ring_case c, size_t base) {
  size_t rest = c.nodes;
  while (rest % base == 0)
    rest /= base;
  return rest == 1 ? n_log_n(c) : NAN;
}

static double for_powers_of_5(struct ring_case c) { return n_log_n_if_power(c, 5); }
static double for_powers_of_8(struct ring_case c) { return n_log_n_if_power(c, 8); }

static double prime_factors(struct ring_case c) {
  double sum = 0;
  for (size_t rest = c.nodes, prime = 2; rest > 1; prime++)
    for (; rest % prime == 0; rest /= prime)
      sum += 1 - 1 / (double)prime;
  return fmax(0, (double)c.nodes * sum - 1);
}

static double segment_merge(struct ring_case c, int level) {
  double length = (double)segment_length(c.nodes, level);
  double share = 1 - pow(c.epsilon, length / (double)c.nodes);
  return share * share * length / 32;
}

static double nested_segments(struct ring_case c) {
  double sum = 0;
  for (int level = 1; level <= segment_levels(c.nodes); level++)
    sum += ldexp(segment_merge(c, level), level - 1);
  return sum;
}

static double printed_attrition(struct ring_case c) {
  double levels = fmin(log2((double)c.nodes) - 4, log2(-log2(c.epsilon)) - 3);
  return levels > 0 ? (double)c.nodes / 2048 * levels : NAN;
}

#define LOG_OF_5 2.321928094887362
#define PKR "Pachl, Korach and Rotem 1982"
#define BODLAENDER "Bodlaender 1985, "
#define AAHK "Abrahamson, Adler, Higham and Kirkpatrick 1988, "
#define LEADING_TERM "the leading term only"
#define LEMMA_GAP "the proof of Lemma 5.3 omits messages that begin inside a block"

enum {
  UNIDIRECTIONAL,
  BIDIRECTIONAL,
  KNOWN_SIZE,
  KNOWN_SIZE_BIDIRECTIONAL,
  ANONYMOUS,
  VERIFICATION,
  FUNCTIONS,
  NO_MODEL
};

static const struct known_bound {
  int model; /* the one whose algorithms it is shown beside */
  const char *name, *claim, *formula, *source, *caveat;
  double (*messages)(struct ring_case); /* NULL if there is only an order of growth */
  double factor;
} entries[] = {
    {UNIDIRECTIONAL, "unidirectional", "unidirectional, mean and worst case", "n H(n)", PKR, NULL,
     harmonic, 1},
    {BIDIRECTIONAL, "bidirectional-worst", "bidirectional, worst case", "n log n / 4", "Burns 1980",
     NULL, n_log_n, 0.25},
    {NO_MODEL, "bidirectional-mean", "bidirectional, mean", "n log n / 8 + O(n)", PKR, LEADING_TERM,
     n_log_n, 0.125},
    {NO_MODEL, "synchronous", "bidirectional, comparisons or bounded time, worst case",
     "n log n / 2 + O(n)", "Frederickson and Lynch 1984", LEADING_TERM, n_log_n, 0.5},
    {NO_MODEL, "time-n-unidirectional", "A, C or E in time n, unidirectional, worst case",
     "n(n+1)/2", BODLAENDER "Theorems 4.2 and 4.4", NULL, triangular, 1},
    {NO_MODEL, "time-n-bidirectional", "A, C or E in time n, bidirectional, worst case",
     "Omega(n^2)", BODLAENDER "Theorems 4.3 and 4.4", NULL, NULL, 0},
    {NO_MODEL, "known-size-1982", "known size, unidirectional, worst case",
     "6/(5 log 5) n log n + O(n)", PKR, LEADING_TERM, n_log_n, 6 / (5 * LOG_OF_5)},
    {NO_MODEL, "known-size-asymptotic", "known size, unidirectional, worst case, n a power of 5",
     "8/(5 log 5) n log n + O(n)", BODLAENDER "Corollary 5.4", LEADING_TERM "; " LEMMA_GAP,
     for_powers_of_5, 8 / (5 * LOG_OF_5)},
    {NO_MODEL, "known-size-k8", "known size, unidirectional, worst case, n a power of 8",
     "0.75 n log n + O(n)", "follows from Lemma 5.3 and K(8) = 25", LEADING_TERM "; " LEMMA_GAP,
     for_powers_of_8, 0.75},
    {NO_MODEL, "known-size-composed", "known size, unidirectional, worst case",
     "K(kn) >= k K(n) + n K(k) - kn + k + n - 1, from K(5) >= 12, K(8) = 25 and K(p) >= 2p - 2",
     BODLAENDER "Lemmas 5.2 and 5.3; K(8) by rondo bound known-size", LEMMA_GAP, composed, 1},
    {KNOWN_SIZE, "known-size-mean", "known size, unidirectional, mean and worst case",
     "n sum(1 - 1/p) - 1, over the prime factors p of n", BODLAENDER "Theorems 5.6 and 5.8", NULL,
     prime_factors, 1},
    {KNOWN_SIZE_BIDIRECTIONAL, "known-size-bidirectional",
     "known size, a power of 2, bidirectional, mean", "Omega(n log n)", "Duris and Galil 1987",
     NULL, NULL, 0},
    {ANONYMOUS, "attrition", "anonymous, attrition or election with error epsilon, expected",
     "sum of 2^(i-1) (1 - epsilon^(l/n))^2 l/32 over the levels i, of length l",
     AAHK "Lemma 3.1 and Theorem 3.2", NULL, nested_segments, 1},
    {NO_MODEL, "attrition-as-printed", "anonymous, attrition with error epsilon, expected",
     "n min(log n - 4, log log(1/epsilon) - 3) / 2048", AAHK "Theorem 3.2",
     "vacuous unless n > 16 and epsilon < 2^-8; from n = 132, not all its levels need fit",
     printed_attrition, 1},
    {FUNCTIONS, "functions", "anonymous, AND, OR, PARITY or SUM with error epsilon, expected",
     "Omega(n min(log n, log log(1/epsilon)))", AAHK "Theorem 4.1", "for n > 2 and epsilon < e^-2",
     NULL, 0},
    {VERIFICATION, "solitude", "anonymous, solitude verification, in bits",
     "Theta(n sqrt(log n)) without error", "Abrahamson, Adler, Higham and Kirkpatrick 1986", NULL,
     NULL, 0},
};

size_t rondo_ring_bound_count(void) { return COUNT_OF(entries); }

rondo_status rondo_ring_bound_at(size_t index, size_t nodes, double epsilon,
                                 rondo_ring_bound *bound) {
  if (index >= COUNT_OF(entries))
    return FAIL(RONDO_INVALID, "there are only %zu bounds", COUNT_OF(entries));
  TRY(ring_check_size(nodes));
  if (!(epsilon >= 0 && epsilon < 1))
    return FAIL(RONDO_INVALID, "epsilon must be at least 0 and below 1, not %g", epsilon);
  const struct known_bound *entry = &entries[index];
  struct ring_case c = {nodes, epsilon};
  rondo_ring_bound ours = {.name = entry->name,
                           .claim = entry->claim,
                           .formula = entry->formula,
                           .source = entry->source,
                           .caveat = entry->caveat,
                           .messages = entry->messages ? entry->factor * entry->messages(c) : NAN};
  return sized_write(bound, &ours, sizeof ours, "rondo_ring_bound");
}

static int model_of(const rondo_protocol *protocol) {
  if (protocol->solves & RONDO_GOAL_VALUE)
    return FUNCTIONS;
  if (protocol->solves & RONDO_GOAL_SOLITUDE)
    return VERIFICATION;
  if (protocol->anonymous)
    return ANONYMOUS;
  if (protocol->knows_size)
    return protocol->bidirectional ? KNOWN_SIZE_BIDIRECTIONAL : KNOWN_SIZE;
  return protocol->bidirectional ? BIDIRECTIONAL : UNIDIRECTIONAL;
}

rondo_status rondo_ring_bound_for(const rondo_protocol *protocol, size_t nodes, double epsilon,
                                  rondo_ring_bound *bound) {
  rondo_protocol ours;
  TRY(protocol_read(&ours, protocol));
  size_t index = 0;
  while (entries[index].model != model_of(&ours))
    index++;
  return rondo_ring_bound_at(index, nodes, epsilon, bound);
}
