/* Going through every ring and every fall of the first coins, and keeping the worst run. */
#include "base/sized.h"
#include "base/util.h"
#include "protocol/ring/arrangement.h"
#include "study/ring/orders.h"
#include "study/ring/ring.h"

#include <math.h>
#include <string.h>

enum { MOST_CASES = 1 << 24, MOST_CASES_WITH_ORDERS = 1 << 19 };

/* Where orders branch, each further node makes about four times the states. */
enum { MOST_BRANCHING_NODES = 10, MOST_BRANCHING_WORK = 1 << 25 };

/* The election comes first, so that a pointer to it is one to the whole. */
struct witness {
  rondo_election election;
  struct pool pool; /* holds this struct too */
  uint64_t ids[ORDERS_MOST_NODES];
  char coins[ORDERS_MOST_NODES + 1];
};

struct searcher {
  struct setup setup;
  bool rings, orders, coins; /* what it goes through */
  char fallen[ORDERS_MOST_NODES + 1];
  rondo_search search;
  struct witness *worst;
  uint64_t most_messages;
  bool faulty;
};

void rondo_witness_free(rondo_election *witness) {
  if (witness)
    pool_free(&((struct witness *)witness)->pool);
}

/* Rotations of a ring are the same case, unless something is tied to positions. */
static bool rotations_differ(const struct setup *setup) {
  return setup->starts || setup->election.coins;
}

static double count_cases(const struct searcher *s) {
  double nodes = (double)s->setup.given.nodes;
  return (s->rings ? tgamma(nodes + rotations_differ(&s->setup)) : 1) *
         (s->coins ? exp2(nodes) : 1);
}

/* Takes over the pool, which holds the order if there is one. */
static rondo_status keep_as_worst(struct searcher *s, struct pool *pool, const char *order) {
  const struct setup *setup = &s->setup;
  struct witness *witness = POOL_NEW(pool, struct witness, 1);
  TRY(pool_status(pool));
  *witness = (struct witness){.election = setup->election, .pool = pool_take(pool)};
  memcpy(witness->ids, setup->ids, setup->given.nodes * sizeof *setup->ids);
  witness->election.ids = witness->ids;
  witness->election.ring = NULL;
  if (order)
    witness->election.order = order;
  if (s->coins)
    witness->election.coins = memcpy(witness->coins, s->fallen, sizeof s->fallen);
  rondo_witness_free((rondo_election *)s->worst);
  s->worst = witness;
  return RONDO_OK;
}

static rondo_status try_case(struct searcher *s) {
  SCOPED_POOL(pool);
  struct orders_result result = {0};
  if (s->orders) {
    TRY(orders_explore(&pool, &s->setup, true, &result));
  } else {
    rondo_outcome outcome;
    TRY(setup_run(&s->setup, &outcome));
    result.faulty = outcome.verdict != RONDO_SOLVED;
    result.messages = outcome.messages;
  }
  s->search.cases++;
  s->search.states += result.states;
  s->search.total_messages += result.messages;
  s->faulty = result.faulty;
  if (s->worst && !result.faulty && result.messages <= s->most_messages)
    return RONDO_OK;
  s->most_messages = result.messages;
  return keep_as_worst(s, &pool, result.order);
}

/* Counts in binary, and comes back to all zeros. */
static bool next_coins(char *coins) {
  for (; *coins == '1'; coins++)
    *coins = '0';
  if (*coins)
    *coins = '1';
  return *coins;
}

static bool next_case(struct searcher *s) {
  uint64_t *ids = s->setup.ids;
  size_t nodes = s->setup.given.nodes;
  if (s->coins && next_coins(s->fallen))
    return true;
  return s->rings && (rotations_differ(&s->setup) ? next_arrangement(ids, nodes, nodes)
                                                  : next_ring(ids, nodes));
}

static rondo_status check_scope(const struct searcher *s) {
  const rondo_election *election = &s->setup.election;
  if (s->rings && (election->ids || election->ring))
    return FAIL(
        RONDO_INVALID,
        "to go through every ring, give only the number of nodes, without ids or a named ring");
  if (s->orders && election->schedule)
    return FAIL(RONDO_INVALID, "give a schedule or go through every order, not both");
  if (election->order)
    return FAIL(RONDO_INVALID, "an order replays one run, and cannot be part of a search");

  int limit = s->orders ? MOST_CASES_WITH_ORDERS : MOST_CASES;
  if (election->nodes > ORDERS_MOST_NODES || count_cases(s) > limit)
    return FAIL(RONDO_TOO_LARGE, "this search is past the limit of %d nodes and %d cases",
                ORDERS_MOST_NODES, limit);
  double work = count_cases(s) * exp2(2 * (double)election->nodes);
  if (s->orders && orders_branch(&s->setup) &&
      (election->nodes > MOST_BRANCHING_NODES || work > MOST_BRANCHING_WORK))
    return FAIL(RONDO_TOO_LARGE,
                "going through every order of %s is limited to %d nodes, and to 2^25 for cases "
                "times 4^nodes",
                s->setup.algorithm.name, MOST_BRANCHING_NODES);
  return RONDO_OK;
}

static rondo_status go_through(struct searcher *s, rondo_search *search) {
  struct setup *setup = &s->setup;
  setup->is_lock_step &= !s->orders;
  if (s->rings)
    first_arrangement(setup->ids, setup->given.nodes);
  if (s->coins)
    setup->given.coins = memset(s->fallen, '0', setup->given.nodes);
  do
    TRY(try_case(s));
  while (!s->faulty && next_case(s));
  if (s->search.worst)
    TRY(rondo_elect(&s->worst->election, s->search.worst));
  return sized_write(search, &s->search, sizeof s->search, "rondo_search");
}

rondo_status rondo_elect_search(const rondo_election *election, unsigned every,
                                rondo_search *search, rondo_election **witness) {
  SCOPED_POOL(pool);
  struct searcher s = {.orders = every & RONDO_EVERY_ORDER};
  rondo_search theirs;
  TRY(sized_read(&theirs, sizeof theirs, search, "rondo_search"));
  s.search.worst = theirs.worst;
  TRY(setup_prepare(&pool, election, &s.setup));
  s.rings = (every & RONDO_EVERY_RING) && !s.setup.algorithm.anonymous;
  s.coins = s.setup.algorithm.randomized && !s.setup.election.coins;
  TRY(check_scope(&s));
  rondo_status status = go_through(&s, search);
  if (status == RONDO_OK && witness)
    *witness = &s.worst->election;
  else
    rondo_witness_free((rondo_election *)s.worst);
  return status;
}
