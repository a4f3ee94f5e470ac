/* Draws a topology as SVG, with the caller's colours and labels on its nodes and arcs.
 *
 * Tori, meshes and lines are grids, in which a cable that wraps round leaves by one side and
 * comes back by the other. Everything else is a circle. */
#ifndef RONDO_TOPOLOGY_DRAWING_H
#define RONDO_TOPOLOGY_DRAWING_H

#include "base/svg.h"
#include "topology/topology.h"

enum { DRAWING_MAX_NODES = 1024, DRAWING_MAX_CABLES = 16384 };

/* Zero fields mean a plain node that shows its rank. */
struct node_style {
  const char *fill; /* a dark colour, since the rank is then white */
  bool crossed_out;
  const char *tooltip;
  const char *caption; /* beside it */
};

/* An arc with a colour is an arrow, and the two arcs of a cable run side by side. A cable with
 * neither is a faint line. */
struct arc_style {
  struct svg_pen pen;
  const char *label; /* a few characters */
  const char *tooltip;
  const char *port; /* a name, by its tail, if the cable is a faint line */
};

struct legend_entry {
  const char *colour;
  const char *text;
};

struct drawing {
  const char *title;
  const struct node_style *nodes; /* by node, or NULL */
  const struct arc_style *arcs;   /* by arc, or NULL */
  const struct legend_entry *legend;
  int legend_count;
  double zoom; /* more room between the nodes, for long names; 0 means 1 */
};

/* Writes nothing if the topology is past the limits. */
rondo_status topology_draw(const rondo_topology *t, const struct drawing *drawing, FILE *file);

#endif
