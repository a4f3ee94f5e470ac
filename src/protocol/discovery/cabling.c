#include "protocol/discovery/cabling.h"

#include "base/util.h"
#include "protocol/discovery/flooding.h"
#include "protocol/discovery/numbering.h"
#include "protocol/discovery/phrases.h"
#include "topology/topology.h"

#include <arpa/inet.h>
#include <assert.h>
#include <stdlib.h>
#include <string.h>

struct machine_graph {
  struct pool *pool;
  const struct machine_map *map;
  link_list links;
  int *place;            /* by machine: its node among the machines */
  int *unlaunched_place; /* the same, were there no launcher; or NULL, if that is `place` */
  int *first_rank;       /* by place, and one more */
};

/* ---- What all machines refuse alike ---- */

static rondo_status check_sizes(const struct machine_map *map) {
  const struct record *first = map->machines[0];
  for (int i = 1; i < map->machine_count; i++)
    if (map->machines[i]->job_size != first->job_size)
      return FAIL(RONDO_MISMATCH, "%s expects %u ranks, but %s expects %u; see RONDO_SIZE or -n",
                  first->host, first->job_size, map->machines[i]->host, map->machines[i]->job_size);
  if ((uint32_t)map->rank_count > first->job_size)
    return FAIL(RONDO_MISMATCH,
                "the job has %u ranks, but %d were started with its secret, on %s; raise "
                "RONDO_SIZE or -n, or give each job its own RONDO_JOB",
                first->job_size, map->rank_count, describe_machines(map).text);
  if (map->machine_count > FLOODING_MOST_MACHINES)
    return FAIL(RONDO_TOO_LARGE, "%d machines are past discovery's limit of %d; use a cluster file",
                map->machine_count, FLOODING_MOST_MACHINES);
  return RONDO_OK;
}

static bool is_numbered(const struct machine_map *map) {
  return map->machines[0]->ranks[0] != UNNUMBERED;
}

static rondo_status check_given_ranks(struct pool *pool, const struct machine_map *map) {
  const char **holder = POOL_NEW(pool, const char *, map->rank_count);
  TRY(pool_status(pool));
  for (int machine = 0; machine < map->machine_count; machine++)
    for (int local = 0; local < map->machines[machine]->rank_count; local++) {
      const char *host = map->machines[machine]->host, *first = map->machines[0]->host;
      int rank = map->machines[machine]->ranks[local];
      if ((rank != UNNUMBERED) != is_numbered(map))
        return FAIL(RONDO_MISMATCH,
                    "a process on %s was given a rank, but one on %s was not; set RONDO_RANK for "
                    "all or for none",
                    is_numbered(map) ? first : host, is_numbered(map) ? host : first);
      if (rank >= map->rank_count)
        return FAIL(RONDO_MISMATCH, "%s has rank %d, but the job has %d", host, rank,
                    map->rank_count);
      if (rank == UNNUMBERED)
        continue;
      if (holder[rank])
        return FAIL(RONDO_MISMATCH,
                    "%s and %s were both given rank %d; to have discovery number them, unset "
                    "RONDO_RANK, or set rondo_options.rank to -1",
                    holder[rank], host, rank);
      holder[rank] = host;
    }
  return RONDO_OK;
}

/* A connection to that address would come back to the caller. */
static rondo_status check_addresses(const struct machine_graph *c) {
  for (const struct machine_link *l = c->links.items; l < c->links.items + c->links.count; l++) {
    const struct port_record *near = machine_map_port(c->map, l->ends[0]);
    if (l->family == FAMILY_IPV6 &&
        !memcmp(near->address, machine_map_port(c->map, l->ends[1])->address, sizeof near->address))
      return FAIL(RONDO_INVALID,
                  "%s and %s have the same link-local address; give one of them another hardware "
                  "address, with ip link set",
                  describe_port(c->map, l->ends[0]).text, describe_port(c->map, l->ends[1]).text);
  }
  return RONDO_OK;
}

/* ---- The graph of the machines ---- */

struct placed_link {
  struct machine_link link;
  int places[2];
  const char *port; /* one end's: unlike its index, its name outlasts a restart */
};

static int by_places(const void *a, const void *b) {
  const struct placed_link *x = a, *y = b;
  for (int end = 0; end < 2; end++)
    if (x->places[end] != y->places[end])
      return COMPARE(x->places[end], y->places[end]);
  return strverscmp(x->port, y->port);
}

static struct placed_link place_link(const struct machine_graph *c, struct machine_link link) {
  if (c->place[link.ends[0].machine] > c->place[link.ends[1].machine]) {
    struct port_ref higher = link.ends[0];
    link.ends[0] = link.ends[1];
    link.ends[1] = higher;
  }
  const int *order = c->unlaunched_place ? c->unlaunched_place : c->place;
  int end = order[link.ends[0].machine] > order[link.ends[1].machine];
  return (struct placed_link){link,
                              {c->place[link.ends[0].machine], c->place[link.ends[1].machine]},
                              machine_map_port(c->map, link.ends[end])->name};
}

static const char *address_of(struct pool *pool, const struct port_record *port,
                              enum ip_family family) {
  char text[INET6_ADDRSTRLEN];
  if (family == FAMILY_IPV4)
    inet_ntop(AF_INET, port->ipv4, text, sizeof text);
  else
    inet_ntop(AF_INET6, port->address, text, sizeof text);
  return pool_printf(pool, "%s%%%s", text, port->name);
}

static const struct port_record *port_of_arc(const struct machine_graph *c,
                                             const struct placed_link *links, int arc) {
  return machine_map_port(c->map, links[arc_cable(arc)].link.ends[arc % 2]);
}

/* Each PCIe link that its cables could overfill is a limit. */
static rondo_status add_limits(const struct machine_graph *c, const struct placed_link *links,
                               rondo_topology *t) {
  struct limits *limits = &t->limits;
  int *sharers = POOL_NEW(c->pool, int, t->cables);
  TRY(pool_status(c->pool));
  TRY(limits_start(&t->pool, NULL, t->cables, 2 * t->cables, limits));
  for (int node = 0; node < t->nodes; node++)
    for (int port = 0; port < topology_degree(t, node); port++) {
      const struct port_record *own = port_of_arc(c, links, port_arc(t, node, port));
      double rate = own->pcie_megabits * 1e6 / 8, cables_rate = 0;
      if (rate == 0 || limits->of_arc[port_arc(t, node, port)] != NO_LIMIT)
        continue;
      int count = 0;
      for (int other = 0; other < topology_degree(t, node); other++) {
        int arc = port_arc(t, node, other);
        if (port_of_arc(c, links, arc)->pcie_link == own->pcie_link) {
          sharers[count++] = arc;
          cables_rate += t->rates[arc_cable(arc)];
        }
      }
      if (cables_rate <= rate)
        continue;
      for (int i = 0; i < count; i++)
        limits->of_arc[sharers[i]] = limits->count;
      limits->rates[limits->count++] = rate;
    }
  return RONDO_OK;
}

static rondo_status build_graph(const struct machine_graph *c, rondo_topology **graph) {
  int cables = (int)c->links.count;
  struct placed_link *sorted = POOL_NEW(c->pool, struct placed_link, cables);
  TRY(pool_status(c->pool));
  for (int i = 0; i < cables; i++)
    sorted[i] = place_link(c, c->links.items[i]);
  qsort(sorted, cables, sizeof *sorted, by_places);

  TRY(topology_allocate("auto", c->map->machine_count, cables, graph));
  rondo_topology *t = *graph;
  t->rates = POOL_NEW(&t->pool, double, cables);
  t->addresses = POOL_NEW(&t->pool, const char *, 2 * cables);
  t->is_shared = POOL_NEW(&t->pool, bool, cables);
  t->host_names = POOL_NEW(&t->pool, const char *, t->nodes);
  TRY(pool_status(&t->pool));
  for (int arc = 0; arc < 2 * cables; arc++) {
    const struct placed_link *l = &sorted[arc_cable(arc)];
    t->tails[arc] = l->places[arc % 2];
    t->addresses[arc] = address_of(&t->pool, port_of_arc(c, sorted, arc), l->link.family);
    t->rates[arc_cable(arc)] = l->link.rate;
    t->is_shared[arc_cable(arc)] = l->link.is_shared;
  }
  for (int machine = 0; machine < t->nodes; machine++)
    t->host_names[c->place[machine]] = pool_printf(&t->pool, "%s", c->map->machines[machine]->host);
  TRY(pool_status(&t->pool));
  TRY(topology_finish(t));
  t->name = t->shape ? t->shape : t->name;
  return add_limits(c, sorted, t);
}

/* ---- Numbering ---- */

static rondo_status follow_shape(struct machine_graph *c) {
  rondo_topology *graph = NULL;
  rondo_status status = build_graph(c, &graph);
  for (int machine = 0; status == RONDO_OK && machine < c->map->machine_count; machine++)
    c->place[machine] = topology_place_of(graph, c->place[machine]);
  rondo_topology_free(graph);
  return status;
}

static void move_to_front(struct machine_graph *c, int first) {
  int vacated = c->place[first];
  for (int machine = 0; machine < c->map->machine_count; machine++)
    c->place[machine] += c->place[machine] < vacated;
  c->place[first] = 0;
}

/* The shape's order begins at the first node if it can. From the middle of a line or a mesh it
 * cannot, and the shape is then recognised under that numbering. */
static rondo_status place_by_shape(struct machine_graph *c) {
  TRY(numbering_by_identity(c->map, &c->links, c->place));
  TRY(follow_shape(c));
  int launcher = machine_map_find_launcher(c->map), count = c->map->machine_count;
  if (launcher < 0 || c->place[launcher] == 0)
    return RONDO_OK;
  c->unlaunched_place = POOL_NEW(c->pool, int, count);
  TRY(pool_status(c->pool));
  memcpy(c->unlaunched_place, c->place, count * sizeof *c->place);
  move_to_front(c, launcher);
  TRY(follow_shape(c));
  move_to_front(c, launcher);
  return RONDO_OK;
}

static void place_by_given_ranks(struct machine_graph *c) {
  const struct machine_map *map = c->map;
  memset(c->place, 0, map->machine_count * sizeof *c->place);
  for (int machine = 0; machine < map->machine_count; machine++)
    for (int other = 0; other < map->machine_count; other++)
      c->place[machine] += map->machines[other]->ranks[0] < map->machines[machine]->ranks[0];
}

static void count_ranks(struct machine_graph *c) {
  const struct machine_map *map = c->map;
  for (int machine = 0; machine < map->machine_count; machine++)
    c->first_rank[c->place[machine] + 1] = map->machines[machine]->rank_count;
  for (int place = 0; place < map->machine_count; place++)
    c->first_rank[place + 1] += c->first_rank[place];
}

/* A launcher may deal ranks out to the machines in turn. The graph is then the same, but plans no
 * longer know which ranks share a machine. */
static rondo_status keep_given_ranks(const struct machine_graph *c, rondo_topology **topology) {
  const struct machine_map *map = c->map;
  int *given = POOL_NEW(c->pool, int, map->rank_count);
  TRY(pool_status(c->pool));
  bool is_in_order = true;
  for (int machine = 0; machine < map->machine_count; machine++)
    for (int local = 0; local < map->machines[machine]->rank_count; local++) {
      int node = c->first_rank[c->place[machine]] + local;
      given[node] = map->machines[machine]->ranks[local];
      is_in_order &= given[node] == node;
    }
  if (is_in_order)
    return RONDO_OK;
  rondo_topology *ordered = *topology;
  *topology = NULL;
  rondo_status status = topology_copy_part(ordered, ordered->name, given, NULL, topology);
  rondo_topology_free(ordered);
  return status == RONDO_OK ? topology_finish(*topology) : status;
}

static int rank_of(const struct machine_graph *c, int machine, int local) {
  return is_numbered(c->map) ? c->map->machines[machine]->ranks[local]
                             : c->first_rank[c->place[machine]] + local;
}

static rondo_status add_unlaunched_ranks(const struct machine_graph *c, rondo_topology *t) {
  const struct machine_map *map = c->map;
  t->unlaunched_ranks = POOL_NEW(&t->pool, int, t->nodes);
  TRY(pool_status(&t->pool));
  for (int machine = 0; machine < map->machine_count; machine++) {
    int first = 0;
    for (int other = 0; other < map->machine_count; other++)
      if (c->unlaunched_place[other] < c->unlaunched_place[machine])
        first += map->machines[other]->rank_count;
    for (int local = 0; local < map->machines[machine]->rank_count; local++)
      t->unlaunched_ranks[rank_of(c, machine, local)] = first + local;
  }
  return RONDO_OK;
}

static rondo_status add_remark(const struct machine_graph *c, rondo_topology *t) {
  struct phrase shared = describe_shared_links(c->map, &c->links), left = describe_left_out(c->map);
  if (*shared.text || *left.text)
    t->remark = pool_printf(&t->pool, "%s%s%s", shared.text,
                            *shared.text && *left.text ? ". Also, " : "", left.text);
  return pool_status(&t->pool);
}

rondo_status cabling_make(const struct machine_map *map, int local, rondo_topology **topology,
                          int *rank) {
  assert(machine_map_is_full(map));
  SCOPED_POOL(pool);
  struct machine_graph c = {&pool, map, .place = POOL_NEW(&pool, int, map->machine_count),
                            .first_rank = POOL_NEW(&pool, int, map->machine_count + 1)};
  TRY(check_sizes(map));
  TRY(check_given_ranks(&pool, map));
  TRY(links_choose(&pool, map, &c.links));
  TRY(check_addresses(&c));
  if (!is_numbered(map) || machine_map_find_launcher(map) >= 0)
    TRY(place_by_shape(&c));
  if (is_numbered(map))
    place_by_given_ranks(&c);
  count_ranks(&c);

  TRY(build_graph(&c, topology));
  if (map->rank_count > map->machine_count) {
    TRY(topology_expand(topology, c.first_rank));
    TRY(topology_inherit_addresses(*topology));
  }
  *rank = rank_of(&c, map->own, local);
  if (is_numbered(map))
    TRY(keep_given_ranks(&c, topology));
  if (c.unlaunched_place)
    TRY(add_unlaunched_ranks(&c, *topology));
  return add_remark(&c, *topology);
}
