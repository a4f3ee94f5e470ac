/* For hosts of several ranks: plan among the hosts, and let each host's ranks share what it gets.
 *
 * Every step of the hosts' pattern becomes one step on the cables and then a few inside the hosts,
 * where the rank at the cable's end spreads the data down a binomial tree. So a byte enters a host
 * once, and in a reduction, which is the same backwards, a host combines before it sends. A host
 * that has lost a rank may lack the links for that tree, and then has a breadth-first one.
 *
 * Invariant: before each step on the cables, every rank holds all that its host does. */
#include "base/util.h"
#include "schedule/algorithm.h"

struct lift {
  struct pattern *ranks;
  const rondo_topology *topology; /* of the ranks */
  struct network network;         /* of the hosts */
  struct pattern hosts;
  int rounds;                         /* of the tallest tree inside a host */
  bool is_intact[EXPANDED_MAX_NODES]; /* by host */
  struct host_visit visits[EXPANDED_MAX_NODES];
};

static bool has_binomial_trees(const rondo_topology *t, int host) {
  int first = host_first_rank(t, host), size = host_size(t, host);
  for (int from = 0; from < size; from++)
    for (int jump = 1; jump < size; jump *= 2)
      if (arc_between(t, first + from, first + (from + jump) % size) < 0)
        return false;
  return true;
}

static int tallest_tree(struct lift *l, int host) {
  const rondo_topology *t = l->topology;
  if (l->is_intact[host])
    return log2_up(host_size(t, host));
  int tallest = 0;
  for (int rank = host_first_rank(t, host); rank < host_first_rank(t, host + 1); rank++) {
    int count = host_search(t, rank, NULL, l->visits);
    tallest = MAX(tallest, l->visits[count - 1].hops);
  }
  return tallest;
}

/* `l` must not move, and its hosts' pool needs freeing. */
static void begin(struct lift *l, struct pattern *pattern) {
  const rondo_topology *t = pattern->network->topology;
  *l = (struct lift){pattern, t, network_of_hosts(pattern->network), .rounds = 0};
  l->hosts = (struct pattern){.network = &l->network,
                              .ranks = l->network.topology->nodes,
                              .root = host_of_rank(t, pattern->root),
                              .may_route = pattern->may_route,
                              .blocks = 1};
  for (int host = 0; t->hosts && host < l->hosts.ranks; host++) {
    l->is_intact[host] = has_binomial_trees(t, host);
    l->rounds = MAX(l->rounds, tallest_tree(l, host));
  }
}

/* Copies from a rank to the others of its host, in the `rounds` steps from `step` on. */
static void spread(struct lift *l, int step, int host, int source, int block, struct share share) {
  int first = host_first_rank(l->topology, host), size = host_size(l->topology, host);
  if (size > 1 && !l->is_intact[host]) {
    host_search(l->topology, source, NULL, l->visits);
    for (const struct host_visit *visit = l->visits + 1; visit < l->visits + size; visit++)
      pattern_copy(l->ranks, step + visit->hops - 1, visit->arc, block, share);
    return;
  }
  for (int jump = 1; jump < size; jump *= 2, step++)
    for (int holder = 0; holder < jump && holder + jump < size; holder++) {
      int from = first + (source - first + holder) % size;
      int to = first + (from - first + jump) % size;
      pattern_copy(l->ranks, step, arc_between(l->topology, from, to), block, share);
    }
}

/* A cable has the same number among the hosts and among the ranks. */
static void cross(struct lift *l, int first_step, const struct move *move, int block) {
  const rondo_topology *t = l->topology;
  int arc = move_arc(&l->hosts, move), step = first_step + move->step * (1 + l->rounds);
  pattern_add(l->ranks, (struct move){step, arc_tail(t, arc), arc_head(t, arc), arc_port(t, arc),
                                      block, move->share, .action = move->action});
  spread(l, step + 1, move->to, arc_head(t, arc), block, move->share);
}

/* A share of a host's block is that share of each of its ranks' blocks. */
static void lift_moves(struct lift *l, int first_step) {
  const struct pattern *hosts = &l->hosts;
  for (size_t i = 0; i < hosts->moves.count && l->ranks->status == RONDO_OK; i++)
    for (int by = 0; by < (hosts->symmetric ? hosts->ranks : 1); by++) {
      struct move move = hosts->moves.items[i];
      move = hosts->symmetric ? move_shifted(hosts, move, by) : move;
      int first = host_first_rank(l->topology, move.block);
      for (int k = 0; k < (l->ranks->blocks > 1 ? host_size(l->topology, move.block) : 1); k++)
        cross(l, first_step, &move, first + k);
    }
}

static rondo_status finish(struct lift *l, rondo_status status, rondo_collective collective,
                           int first_step) {
  if (status == RONDO_OK)
    status = pattern_route(&l->hosts, collective);
  if (status == RONDO_OK)
    status = pool_status(&l->hosts.pool);
  if (status == RONDO_OK)
    lift_moves(l, first_step);
  pool_free(&l->hosts.pool);
  return status;
}

/* The hosts' blocks as in struct call, or NULL if they are alike. */
static const size_t *host_starts(struct lift *l, struct pool *pool) {
  size_t *starts = POOL_NEW(pool, size_t, l->hosts.ranks + 1);
  bool alike = true;
  for (int host = 1; starts && host <= l->hosts.ranks; host++) {
    size_t rank = host_first_rank(l->topology, host);
    starts[host] = l->ranks->starts ? l->ranks->starts[rank] : rank;
    alike &= starts[host] == host * starts[1];
  }
  return alike ? NULL : starts;
}

rondo_status hierarchical_allgather(struct pattern *pattern) {
  SCOPED_POOL(pool);
  struct lift l;
  TRY(pattern_expect(pattern, (double)pattern->ranks * pattern->ranks));
  begin(&l, pattern);
  l.hosts.starts = host_starts(&l, &pool);
  TRY(pool_status(&pool));
  pattern->blocks = pattern->ranks;
  for (int rank = 0; rank < pattern->ranks; rank++)
    spread(&l, 0, host_of_rank(l.topology, rank), rank, rank, WHOLE_SHARE);
  rondo_status status;
  if (network_is_switch(&l.network))
    status = bruck_allgather(&l.hosts);
  else
    status = breadth_first_allgather(&l.hosts);
  return finish(&l, status, RONDO_ALLGATHER, l.rounds);
}

rondo_status hierarchical_broadcast(struct pattern *pattern) {
  struct lift l;
  begin(&l, pattern);
  spread(&l, 0, l.hosts.root, pattern->root, 0, WHOLE_SHARE);
  return finish(&l, disjoint_trees(&l.hosts), RONDO_BROADCAST, l.rounds);
}

/* For small vectors. In recursive doubling a host hears from one other in a step, so the rank that
 * adds that in holds all that its host does. Where the hosts lack its cables, a tree serves. */
rondo_status hierarchical_allreduce(struct pattern *pattern) {
  struct lift l;
  begin(&l, pattern);
  l.hosts.may_route = false;
  if (cube_allreduce(&l.hosts) != RONDO_OK &&
      (doubling_allreduce(&l.hosts) != RONDO_OK || l.hosts.status != RONDO_OK)) {
    pool_free(&l.hosts.pool);
    begin(&l, pattern);
    spread(&l, 0, l.hosts.root, pattern->root, 0, WHOLE_SHARE);
    TRY(finish(&l, tree_broadcast(&l.hosts), RONDO_BROADCAST, l.rounds));
    pattern_mirror(pattern);
    return RONDO_OK;
  }
  for (int host = 0; host < l.hosts.ranks; host++)
    spread(&l, 0, host, host_first_rank(l.topology, host), 0, WHOLE_SHARE);
  pattern_mirror(pattern);
  return finish(&l, RONDO_OK, RONDO_ALLREDUCE, 2 * l.rounds);
}
