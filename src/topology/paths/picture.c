/* Paths drawn on their topology, one colour each. */
#include "topology/drawing.h"
#include "topology/paths/paths.h"

enum { MOST_NODES_IN_LEGEND = 16 };

static const char *describe(struct pool *pool, const struct path *path) {
  const char *text = pool_printf(pool, "%d hop%s:", path->hops, path->hops == 1 ? "" : "s");
  for (int i = 0; text && i <= path->hops && i < MOST_NODES_IN_LEGEND; i++)
    text = pool_printf(pool, "%s %d", text, (int)path->nodes[i]);
  return text && path->hops >= MOST_NODES_IN_LEGEND ? pool_printf(pool, "%s ...", text) : text;
}

/* Of parallel cables, the first that no path has taken; or -1. */
static int free_arc(const rondo_topology *t, const struct arc_style *arcs, int from, int to) {
  for (int port = 0; port < topology_degree(t, from); port++)
    if (port_peer(t, from, port) == to && !arcs[port_arc(t, from, port)].pen.colour)
      return port_arc(t, from, port);
  return -1;
}

static rondo_status colour_path(const rondo_topology *t, const struct path *path,
                                struct arc_style style, struct node_style *nodes,
                                struct arc_style *arcs) {
  for (int hop = 0; hop < path->hops; hop++) {
    int from = (int)path->nodes[hop], to = (int)path->nodes[hop + 1];
    int arc = free_arc(t, arcs, from, to);
    if (arc < 0)
      return FAIL(RONDO_INVALID, "a path goes from %d to %d, but %s has no such cable", from, to,
                  t->name);
    arcs[arc] = style;
    nodes[to].fill = style.pen.colour;
  }
  return RONDO_OK;
}

rondo_status rondo_paths_draw(const rondo_paths *paths, const rondo_topology *topology,
                              FILE *file) {
  NEED(paths, topology, file);
  if (paths->nodes != (uint64_t)topology->nodes)
    return FAIL(RONDO_INVALID, "these paths do not belong to %s", topology->name);
  SCOPED_POOL(pool);
  int count = rondo_paths_count(paths);
  struct node_style *nodes = POOL_NEW(&pool, struct node_style, topology->nodes);
  struct arc_style *arcs = POOL_NEW(&pool, struct arc_style, 2 * topology->cables);
  struct legend_entry *legend = POOL_NEW(&pool, struct legend_entry, count);
  const char *title = pool_printf(&pool, "%s: %d disjoint path%s from %d to %d", topology->name,
                                  count, count == 1 ? "" : "s", (int)paths->from, (int)paths->to);
  TRY(pool_status(&pool));
  for (int i = 0; i < count; i++) {
    legend[i] = (struct legend_entry){svg_colour(i), describe(&pool, &paths->list.items[i])};
    struct svg_pen pen = {legend[i].colour, 2.5, .dashed = i / SVG_COLOURS % 2};
    TRY(colour_path(topology, &paths->list.items[i],
                    (struct arc_style){pen, .tooltip = legend[i].text}, nodes, arcs));
  }
  TRY(pool_status(&pool));
  nodes[paths->from].fill = nodes[paths->to].fill = SVG_INK;
  for (size_t i = 0; i < paths->failed_count; i++)
    nodes[paths->failed[i]] = (struct node_style){.crossed_out = true, .tooltip = "failed"};
  return topology_draw(topology,
                       &(struct drawing){title, nodes, arcs, legend, .legend_count = count}, file);
}
