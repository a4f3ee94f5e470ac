/* A picture of a cluster, for whoever has to find its cables. */
#include "base/float_mode.h"
#include "base/util.h"
#include "topology/drawing.h"

#include <string.h>

/* Names of this many characters need twice the room of a plain drawing. */
#define CHARACTERS_A_ZOOM 8.0

/* The port's name if the address has it, and else the address. */
static const char *name_end(const rondo_topology *t, int arc) {
  if (!t->addresses || cable_is_inside_host(t, arc_cable(arc)))
    return NULL;
  const char *zone = strchr(t->addresses[arc], '%');
  return zone ? zone + 1 : t->addresses[arc];
}

rondo_status rondo_topology_draw(const rondo_topology *topology, FILE *file) {
  DEFAULT_FLOAT_MODE();
  NEED(topology, file);
  const rondo_topology *t = topology;
  struct drawing drawing = {.title = t->shape ? t->shape : t->name};
  if (t->nodes > DRAWING_MAX_NODES || t->cables > DRAWING_MAX_CABLES)
    return topology_draw(t, &drawing, file); /* which refuses it */
  SCOPED_POOL(pool);
  struct node_style *nodes = POOL_NEW(&pool, struct node_style, t->nodes);
  struct arc_style *arcs = POOL_NEW(&pool, struct arc_style, 2 * t->cables);
  TRY(pool_status(&pool));
  size_t longest = 0;
  for (int node = 0; t->host_names && node < t->nodes; node++) {
    nodes[node].caption = t->host_names[node];
    longest = MAX(longest, strlen(nodes[node].caption));
  }
  for (int arc = 0; arc < 2 * t->cables; arc++) {
    arcs[arc].port = name_end(t, arc);
    longest = MAX(longest, arcs[arc].port ? strlen(arcs[arc].port) : 0);
  }
  drawing.nodes = nodes;
  drawing.arcs = arcs;
  drawing.zoom = 1 + (double)longest / CHARACTERS_A_ZOOM;
  drawing.legend = &(struct legend_entry){SVG_FAINT, t->remark};
  drawing.legend_count = t->remark != NULL;
  return topology_draw(t, &drawing, file);
}
