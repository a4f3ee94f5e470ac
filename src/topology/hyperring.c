/* The relatives of the hyper-ring in Altman, Igarashi and Motegi: semi hyper-rings, and the
 * construction by doubling. shapes.c has the direct construction. */
#include "base/util.h"
#include "topology/paths/paths.h"

#include <inttypes.h>

rondo_status semi_hyperring_check(uint64_t nodes, uint64_t extra_jump) {
  if (nodes < 1)
    return FAIL(RONDO_INVALID, "a semi hyper-ring needs at least 1 node");
  if (extra_jump && (extra_jump >= nodes || is_power_of_two(extra_jump)))
    return FAIL(RONDO_INVALID,
                "the extra jump is %" PRId64 ", but must be below %" PRIu64 " and no power of two",
                (int64_t)extra_jump, nodes);
  return RONDO_OK;
}

struct cable_list {
  struct pool *pool;
  VECTOR(int) tails;
};

static void add_cable(struct cable_list *list, int a, int b) {
  VECTOR_PUSH(list->pool, &list->tails, a);
  VECTOR_PUSH(list->pool, &list->tails, b);
}

static rondo_status build(const struct cable_list *list, const char *name, int nodes,
                          rondo_topology **topology) {
  TRY(pool_status(list->pool));
  return topology_of_cables(name, nodes, (int)list->tails.count / 2, list->tails.items, topology);
}

static rondo_status check_size(int nodes) {
  if (nodes > GRAPH_MAX_NODES)
    return FAIL(RONDO_TOO_LARGE, "%d nodes are past the limit of %d for building this graph", nodes,
                GRAPH_MAX_NODES);
  return RONDO_OK;
}

rondo_status rondo_semi_hyperring(int nodes, int extra_jump, rondo_topology **topology) {
  NEED(topology);
  TRY(semi_hyperring_check(MAX(nodes, 0), extra_jump));
  TRY(check_size(nodes));
  SCOPED_POOL(pool);
  struct cable_list list = {.pool = &pool};
  for (int jump = 1; jump < nodes; jump++)
    if (is_power_of_two(jump) || jump == extra_jump)
      for (int node = 0; node + jump < nodes; node++)
        add_cable(&list, node, node + jump);
  return build(&list,
               extra_jump ? pool_printf(&pool, "semihyperring:%d+%d", nodes, extra_jump)
                          : pool_printf(&pool, "semihyperring:%d", nodes),
               nodes, topology);
}

static bool is_hyperring(const rondo_topology *t) {
  for (int node = 0; node < t->nodes; node++) {
    int degree = 0;
    for (int jump = 1; jump < t->nodes; jump *= 2) {
      if (arc_between(t, node, (node + jump) % t->nodes) < 0)
        return false;
      degree += is_power_of_two(t->nodes - jump) ? 1 : 2;
    }
    if (degree != topology_degree(t, node))
      return false;
  }
  return true;
}

rondo_status rondo_hyperring_double(const rondo_topology *hyperring, rondo_topology **doubled) {
  NEED(hyperring, doubled);
  int nodes = 2 * hyperring->nodes;
  TRY(check_size(nodes));
  if (!is_hyperring(hyperring))
    return FAIL(RONDO_INVALID, "%s is not a hyper-ring", hyperring->name);
  SCOPED_POOL(pool);
  struct cable_list list = {.pool = &pool};
  for (int copy = 0; copy < 2; copy++)
    for (int arc = 0; arc < 2 * hyperring->cables; arc += 2)
      add_cable(&list, 2 * arc_tail(hyperring, arc) + copy, 2 * arc_head(hyperring, arc) + copy);
  /* A ring of two nodes is one cable. */
  for (int node = 0; node < (nodes == 2 ? 1 : nodes); node++)
    add_cable(&list, node, (node + 1) % nodes);
  return build(&list, pool_printf(&pool, "hyperring:%d", nodes), nodes, doubled);
}
