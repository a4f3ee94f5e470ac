/* A file may give the same address to several machines, as with fe80::1 on every first port, and a
 * port that is switched off has lost its own. So a rank is here if it has some of its addresses
 * here, and no rank lacks fewer. The file's host names settle what the addresses leave open. */
#include "join/job/own_rank.h"

#include "base/ascii.h"
#include "base/util.h"
#include "join/connect/cable_end.h"
#include "os/system.h"

struct evidence {
  int held, lacked; /* addresses */
};

static rondo_status weigh_addresses(struct pool *pool, const rondo_topology *t, bool *is_here) {
  struct evidence *evidence = POOL_NEW(pool, struct evidence, t->nodes);
  bool *is_held = POOL_NEW(pool, bool, 2 * t->cables);
  TRY(pool_status(pool));
  cable_end_mark_own(t->addresses, 2 * t->cables, is_held);
  for (int arc = 0; arc < 2 * t->cables; arc++) {
    if (address_is_loopback(t->addresses[arc]))
      continue;
    evidence[arc_tail(t, arc)].held += is_held[arc];
    evidence[arc_tail(t, arc)].lacked += !is_held[arc];
  }
  int fewest_lacked = INT_MAX;
  for (int rank = 0; rank < t->nodes; rank++)
    if (evidence[rank].held > 0)
      fewest_lacked = MIN(fewest_lacked, evidence[rank].lacked);
  for (int rank = 0; rank < t->nodes; rank++)
    is_here[rank] = evidence[rank].held > 0 && evidence[rank].lacked == fewest_lacked;
  return RONDO_OK;
}

static void weigh_names(const rondo_topology *t, bool *is_here) {
  struct host_name own = host_name();
  int by_address = 0, by_both = 0;
  for (int rank = 0; rank < t->nodes; rank++) {
    by_address += is_here[rank];
    by_both += is_here[rank] && same_word(t->host_names[rank], own.text);
  }
  for (int rank = 0; rank < t->nodes && (by_address == 0 || by_both > 0); rank++)
    is_here[rank] = (by_address == 0 || is_here[rank]) && same_word(t->host_names[rank], own.text);
}

/* Ranks that are joined over loopback are on one machine. */
static void follow_loopback(const rondo_topology *t, bool *is_here) {
  for (bool has_grown = true; has_grown;) {
    has_grown = false;
    for (int arc = 0; arc < 2 * t->cables; arc++)
      if (is_here[arc_tail(t, arc)] && !is_here[arc_head(t, arc)] &&
          address_is_loopback(t->addresses[arc])) {
        is_here[arc_head(t, arc)] = true;
        has_grown = true;
      }
  }
}

rondo_status own_rank_mark(const rondo_topology *t, bool *is_here) {
  SCOPED_POOL(pool);
  bool is_all_loopback = true;
  for (int arc = 0; arc < 2 * t->cables; arc++)
    is_all_loopback &= address_is_loopback(t->addresses[arc]);
  TRY(weigh_addresses(&pool, t, is_here));
  if (t->host_names)
    weigh_names(t, is_here);
  is_here[0] |= is_all_loopback;
  follow_loopback(t, is_here);
  return RONDO_OK;
}

rondo_status own_rank_find(const rondo_topology *t, int local_rank, int local_ranks, int *rank) {
  SCOPED_POOL(pool);
  bool *is_here = POOL_NEW(&pool, bool, t->nodes);
  TRY(pool_status(&pool));
  TRY(own_rank_mark(t, is_here));
  int count = 0;
  for (int node = 0; node < t->nodes; node++)
    if (is_here[node] && count++ == local_rank)
      *rank = node;
  if (count == 0)
    return FAIL(RONDO_INVALID,
                "this machine has none of the addresses in %s, so it has no rank among the %d; see "
                "ip addr, or set RONDO_RANK",
                t->name, t->nodes);
  if (count != local_ranks)
    return FAIL(
        RONDO_INVALID,
        "this machine has the addresses of %d of the ranks in %s, so this process has no "
        "rank among the %d; start it with rondo run or another launcher, or set RONDO_RANK, "
        "or RONDO_LOCAL_RANK and RONDO_LOCAL_SIZE=%d",
        count, t->name, t->nodes, count);
  return RONDO_OK;
}
