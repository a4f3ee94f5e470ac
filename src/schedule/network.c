#include "schedule/network.h"

#include "base/util.h"
#include "topology/flow.h"

#include <math.h>

rondo_status network_init(struct network *network, struct pool *pool,
                          const rondo_topology *topology, bool one_port,
                          struct cable_figures figures) {
  *network = (struct network){topology, one_port, figures, NULL};
  if (!topology->rates)
    return RONDO_OK;
  struct cable_figures *by_cable = POOL_NEW(pool, struct cable_figures, topology->cables);
  TRY(pool_status(pool));
  for (int cable = 0; cable < topology->cables; cable++) {
    by_cable[cable] = figures;
    if (topology->rates[cable] > 0)
      by_cable[cable].rate = topology->rates[cable];
  }
  network_set_figures(network, by_cable);
  return RONDO_OK;
}

void network_set_figures(struct network *network, const struct cable_figures *by_cable) {
  network->by_cable = NULL;
  for (int cable = 0; cable < network->topology->cables; cable++) {
    network->figures = by_cable[0];
    if (by_cable[cable].rate != by_cable[0].rate || by_cable[cable].latency != by_cable[0].latency)
      network->by_cable = by_cable;
  }
}

struct network network_of_hosts(const struct network *network) {
  struct network hosts = *network;
  if (network->topology->hosts)
    hosts.topology = network->topology->hosts;
  if (network->by_cable)
    network_set_figures(&hosts, network->by_cable);
  return hosts;
}

bool network_has_all_jumps(const struct network *network) {
  const rondo_topology *t = network->topology;
  int distinct = t->symmetric && t->dimensions == 1 ? 1 : t->nodes;
  for (int place = 0; place < distinct; place++)
    for (int jump = 1; jump < t->nodes; jump *= 2)
      if (arc_between(t, topology_node_at(t, place),
                      topology_node_at(t, (place + jump) % t->nodes)) < 0)
        return false;
  return true;
}

int arc_to_parent(const struct network *network, const int *hops, int node) {
  const rondo_topology *t = network->topology;
  int best = -1;
  for (int port = 0; port < topology_degree(t, node); port++) {
    int arc = port_arc(t, node, port);
    if (hops[arc_head(t, arc)] < hops[node] &&
        (best < 0 || arc_rate(network, arc) > arc_rate(network, best)))
      best = arc;
  }
  return best;
}

double network_node_rate(const struct network *network, int node) {
  double total = 0;
  for (int port = 0; port < topology_degree(network->topology, node); port++) {
    double rate = arc_rate(network, port_arc(network->topology, node, port));
    total = network->one_port ? MAX(total, rate) : total + rate;
  }
  return total;
}

rondo_status network_narrowest_cut(const struct network *network, double *rate) {
  const rondo_topology *t = network->topology;
  struct network all_port = *network;
  all_port.one_port = false;
  *rate = network_node_rate(&all_port, topology_node_at(t, 0));
  /* In an even torus or mesh, no cut is narrower than the one around a corner. */
  if (t->strands > 0 && !network->by_cable)
    return RONDO_OK;

  SCOPED_POOL(pool);
  struct flow flow;
  TRY(flow_init(&flow, &pool, t->nodes));
  double unit = INFINITY;
  for (int arc = 0; arc < 2 * t->cables; arc++)
    unit = MIN(unit, arc_rate(network, arc) / 0x1p20);
  for (int arc = 0; arc < 2 * t->cables; arc++)
    flow_add(&flow, arc_tail(t, arc), arc_head(t, arc),
             (int64_t)ceil(MIN(arc_rate(network, arc) / unit, 0x1p44)));
  TRY(pool_status(&pool));
  int64_t narrowest = FLOW_UNLIMITED;
  /* Each node in turn is parted from those before it, and then joins them. That keeps the searches
   * short, and the old flow can stay, since it crosses every later cut as much back as forth. */
  for (int node = 1; node < t->nodes && !pool.failed; node++) {
    narrowest = flow_push(&flow, node, 0, narrowest);
    flow_add(&flow, node, 0, FLOW_UNLIMITED);
    *rate = MIN(*rate, (double)narrowest * unit);
  }
  return pool_status(&pool);
}
