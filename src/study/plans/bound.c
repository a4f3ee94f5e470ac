/* Lower bounds in the α-β model. src/study/README.md gives the argument for each. */
#include "study/plans/bound.h"
#include "base/util.h"

#include <math.h>

struct network_summary {
  double least_latency;
  double total_rate;  /* of all nodes */
  double mean_hops;   /* between two nodes, counting a node and itself */
  int hops_from_root; /* to the farthest node */
};

static rondo_status summarize(const struct network *network, const struct call *call,
                              struct network_summary *s) {
  const rondo_topology *t = network->topology;
  SCOPED_POOL(pool);
  int *hops = POOL_NEW(&pool, int, t->nodes);
  int *order = POOL_NEW(&pool, int, t->nodes);
  TRY(pool_status(&pool));
  topology_search(t, call->root, hops, order);
  *s = (struct network_summary){network->figures.latency,
                                .hops_from_root = hops[order[t->nodes - 1]]};

  for (int cable = 0; network->by_cable && cable < t->cables; cable++)
    s->least_latency = MIN(s->least_latency, network->by_cable[cable].latency);
  for (int node = 0; node < t->nodes; node++)
    s->total_rate += network_cables_rate(network, node);
  int sources = call->collective != RONDO_ALLTOALL ? 0 : t->symmetric ? 1 : t->nodes;
  for (int source = 0; source < sources; source++) {
    topology_search(t, source, hops, order);
    for (int node = 0; node < t->nodes; node++)
      s->mean_hops += (double)hops[node] / sources / t->nodes;
  }
  return RONDO_OK;
}

static double least_block(const struct call *call) {
  size_t elements = call->elements / call_blocks(call);
  for (int64_t block = 0; call->starts && block < call_blocks(call); block++)
    elements = MIN(elements, call->starts[block + 1] - call->starts[block]);
  return (double)(elements * call->element_size);
}

/* The bytes that must enter a node, or leave it, whichever is more. */
static double node_traffic(const struct call *call, int node) {
  double buffer = (double)call_buffer_bytes(call);
  if (!collective_counts_blocks(call->collective))
    return buffer;
  if (call->collective == RONDO_ALLTOALL)
    return least_block(call) * (call->ranks - 1);
  struct region own = call_block(call, node, call->ranks);
  double own_bytes = (double)(own.end - own.start);
  return collective_has_root(call->collective) && node != call->root ? own_bytes
                                                                     : buffer - own_bytes;
}

/* The bytes that all cables together must carry. */
static double total_traffic(const struct call *call, const struct network_summary *s) {
  double to_all_others = (double)call_buffer_bytes(call) * (call->ranks - 1);
  switch (call->collective) {
  case RONDO_ALLREDUCE: return 2 * to_all_others;
  case RONDO_ALLTOALL: return least_block(call) * call->ranks * call->ranks * s->mean_hops;
  case RONDO_GATHER:
  case RONDO_SCATTER: return 0;
  default: return to_all_others;
  }
}

/* The time that the worst cut takes. */
static rondo_status bound_at_cut(const struct network *network, const struct call *call,
                                 double *seconds) {
  if (call->collective == RONDO_ALLTOALL) {
    TRY(cut_bound_of_pairs(network, seconds));
    *seconds *= least_block(call);
    return RONDO_OK;
  }
  if (collective_counts_blocks(call->collective))
    return cut_bound_of_blocks(network, call, seconds);
  double rate;
  TRY(network_narrowest_cut(network, &rate));
  *seconds = (double)call_buffer_bytes(call) / rate;
  return RONDO_OK;
}

static bool is_limited(const struct network *network, int node) {
  for (int port = 0; port < topology_degree(network->topology, node); port++)
    if (limit_of_arc(&network->limits, port_arc(network->topology, node, port)) != NO_LIMIT)
      return true;
  return false;
}

/* The terms for a node and for all together once more, with the rates that the limits leave. */
static double bound_at_limits(const struct network *network, const struct call *call,
                              const struct network_summary *s) {
  double most = 0, total_rate = 0;
  for (int node = 0; node < network->topology->nodes; node++) {
    double rate = network_node_rate(network, node);
    total_rate += rate;
    if (is_limited(network, node))
      most = MAX(most, node_traffic(call, node) / rate);
  }
  return MAX(most, total_traffic(call, s) / total_rate);
}

static rondo_status bound_on_nodes(const struct network *network, const struct call *call,
                                   struct bound *bound) {
  const rondo_topology *t = network->topology;
  rondo_collective collective = call->collective;
  *bound = (struct bound){0};
  if (t->nodes == 1 || call->elements == 0)
    return RONDO_OK;
  struct network_summary s;
  TRY(summarize(network, call, &s));

  bool whole_buffers = !collective_counts_blocks(collective);
  int hops = collective_has_root(collective) ? s.hops_from_root : t->diameter;
  if (!whole_buffers && (call->starts || least_block(call) == 0))
    hops = 0;                 /* the farthest ranks may have nothing to say */
  else if (network->one_port) /* the ranks that have heard from one rank can only double */
    hops = MAX(hops, log2_up(t->nodes));
  bound->latency = hops * s.least_latency;

  double most = 0;
  for (int node = 0; node < t->nodes; node++)
    most = MAX(most, node_traffic(call, node) / network_cables_rate(network, node));
  bound->bandwidth = MAX(most, total_traffic(call, &s) / s.total_rate);
  double at_cut;
  TRY(bound_at_cut(network, call, &at_cut));
  bound->bandwidth = MAX(bound->bandwidth, at_cut);

  /* Where all links are equally busy, none can pay its latencies while another carries bytes. */
  bool terms_add = network_is_symmetric(network) && collective != RONDO_ALLTOALL &&
                   collective != RONDO_GATHER && collective != RONDO_SCATTER;
  bound->time =
      terms_add ? bound->latency + bound->bandwidth : MAX(bound->latency, bound->bandwidth);
  if (network->limits.count > 0) { /* one cable's latency may pass while another takes the limit */
    bound->at_limits = bound_at_limits(network, call, &s);
    bound->bandwidth = MAX(bound->bandwidth, bound->at_limits);
    bound->time = MAX(bound->time, bound->at_limits);
  }
  return RONDO_OK;
}

/* A call among the hosts that asks no more of the cables: as if each had the fewest ranks. */
static struct call call_on_hosts(const rondo_topology *t, const struct call *call) {
  int hosts = t->hosts->nodes;
  size_t elements = call_buffer_bytes(call) / call->element_size, fewest = t->nodes;
  for (int host = 0; host < hosts; host++)
    fewest = MIN(fewest, (size_t)host_size(t, host));
  if (collective_counts_blocks(call->collective))
    elements = elements / call->ranks * fewest * hosts;
  if (call->collective == RONDO_ALLTOALL)
    elements *= fewest;
  return call_on_buffer(call->collective, hosts, host_of_rank(t, call->root), elements,
                        call->element_size);
}

rondo_status lower_bound(const struct network *network, const struct call *call,
                         struct bound *bound) {
  TRY(bound_on_nodes(network, call, bound));
  if (!network->topology->hosts || call->starts)
    return RONDO_OK;
  struct network hosts = network_of_hosts(network);
  struct call among_hosts = call_on_hosts(network->topology, call);
  struct bound cables;
  TRY(bound_on_nodes(&hosts, &among_hosts, &cables));
  *bound =
      (struct bound){MAX(bound->latency, cables.latency), MAX(bound->bandwidth, cables.bandwidth),
                     bound->time, MAX(bound->at_limits, cables.at_limits)};
  bound->time = MAX(bound->time, MAX(bound->latency, bound->bandwidth));
  return RONDO_OK;
}
