/* Reductions in which nothing is combined on the way: the inputs travel as they are, and meet in
 * one fold, in the order of their ranks. So no result depends on the topology or on where the data
 * was cut. Each pattern here is that of a collective which only moves data, with its blocks read as
 * terms.
 *
 * gather-sum brings whole inputs to every rank that needs the result. For an allreduce that is an
 * allgather, which takes as few steps as the graph's diameter, but N / 2 times the least bytes.
 *
 * owner-sum brings block j of every input to rank j, which is an all-to-all. That is a
 * reduce-scatter already. An allgather after it makes an allreduce, and a gather a reduce.
 *
 * Invariant: lane 1 + r only ever holds the input of rank r. */
#include "base/util.h"
#include "schedule/algorithm.h"

typedef rondo_status builder(struct pattern *pattern);

/* The builders to borrow from. None of them needs a cable that is not there. */
struct base_builders {
  builder *allgather, *alltoall, *scatter;
};

static struct base_builders builders_for(const struct network *network, bool splits) {
  if (network_is_switch(network))
    return (struct base_builders){bruck_allgather, splits ? shortest_path_alltoall : bruck_alltoall,
                                  knomial_scatter};
  if (!splits)
    return (struct base_builders){whole_block_allgather, shortest_path_alltoall,
                                  shortest_path_scatter};
  builder *allgather = network->topology->hosts ? hierarchical_allgather
                       : network->by_cable      ? forest_allgather
                                                : breadth_first_allgather;
  return (struct base_builders){allgather, many_path_alltoall, many_path_scatter};
}

/* Builds for equal blocks, since the borrowed collective's blocks are not those of the call. */
static rondo_status borrow(struct pattern *pattern, builder *build) {
  TRY(pattern_limit_ranks(pattern, GRAPH_MAX_NODES));
  const size_t *starts = pattern->starts;
  pattern->starts = NULL;
  pattern->radix = 2;
  TRY(build(pattern));
  pattern->starts = starts;
  TRY(pattern->status);
  return pool_status(&pattern->pool);
}

static rondo_status borrow_gather(struct pattern *pattern, builder *scatter) {
  TRY(borrow(pattern, scatter));
  pattern_reverse(pattern, ACTION_COPY);
  return RONDO_OK;
}

static void carry_input(struct move *move, int ranks, int source, int block, bool is_folded) {
  *move = move_of_term(*move, (struct term){source, ranks, move->from == source, is_folded});
  move->block = block;
}

/* ---- gather-sum ---- */

static rondo_status gather_everywhere(struct pattern *pattern, builder *allgather) {
  TRY(borrow(pattern, allgather));
  for (size_t i = 0; i < pattern->moves.count; i++) {
    struct move *move = &pattern->moves.items[i];
    carry_input(move, pattern->ranks, move->block, 0, true);
  }
  pattern->blocks = 1;
  return RONDO_OK;
}

rondo_status whole_gather_sum_allreduce(struct pattern *pattern) {
  return gather_everywhere(pattern, builders_for(pattern->network, false).allgather);
}

rondo_status gather_sum_allreduce(struct pattern *pattern) {
  return gather_everywhere(pattern, breadth_first_allgather);
}

rondo_status whole_gather_sum_reduce(struct pattern *pattern) {
  TRY(borrow_gather(pattern, builders_for(pattern->network, false).scatter));
  for (size_t i = 0; i < pattern->moves.count; i++) {
    struct move *move = &pattern->moves.items[i];
    carry_input(move, pattern->ranks, move->block, 0, move->to == pattern->root);
  }
  pattern->blocks = 1;
  return RONDO_OK;
}

/* ---- owner-sum ---- */

static rondo_status sum_at_owners(struct pattern *pattern, builder *alltoall) {
  int ranks = pattern->ranks;
  TRY(borrow(pattern, alltoall));
  for (size_t i = 0; i < pattern->moves.count; i++) {
    struct move *move = &pattern->moves.items[i];
    int source = move->block / ranks, owner = move->block % ranks;
    carry_input(move, ranks, source, owner, move->to == owner);
  }
  pattern->blocks = ranks;
  if (pattern->starts)
    pattern_expand(pattern);
  return RONDO_OK;
}

static rondo_status append(struct pattern *pattern, struct pattern *sequel) {
  if (pattern->symmetric != sequel->symmetric) {
    pattern_expand(pattern);
    pattern_expand(sequel);
  }
  int first_step = pattern_length(pattern);
  for (size_t i = 0; i < sequel->moves.count; i++) {
    struct move move = sequel->moves.items[i];
    move.step += first_step;
    pattern_add(pattern, move);
  }
  TRY(sequel->status);
  return pool_status(&sequel->pool);
}

static rondo_status owner_sum(struct pattern *pattern, rondo_collective collective, bool splits) {
  struct base_builders builders = builders_for(pattern->network, splits);
  TRY(sum_at_owners(pattern, builders.alltoall));
  if (collective == RONDO_REDUCE_SCATTER)
    return RONDO_OK;
  struct pattern sequel = {
      .network = pattern->network, .ranks = pattern->ranks, .root = pattern->root, .blocks = 1};
  rondo_status status = collective == RONDO_REDUCE ? borrow_gather(&sequel, builders.scatter)
                                                   : borrow(&sequel, builders.allgather);
  if (status == RONDO_OK)
    status = append(pattern, &sequel);
  pool_free(&sequel.pool);
  return status;
}

rondo_status whole_owner_sum_allreduce(struct pattern *pattern) {
  return owner_sum(pattern, RONDO_ALLREDUCE, false);
}

rondo_status whole_owner_sum_scatter(struct pattern *pattern) {
  return owner_sum(pattern, RONDO_REDUCE_SCATTER, false);
}

rondo_status owner_sum_allreduce(struct pattern *pattern) {
  return owner_sum(pattern, RONDO_ALLREDUCE, true);
}

rondo_status owner_sum_scatter(struct pattern *pattern) {
  return owner_sum(pattern, RONDO_REDUCE_SCATTER, true);
}

rondo_status owner_sum_reduce(struct pattern *pattern) {
  return owner_sum(pattern, RONDO_REDUCE, true);
}
