#include "topology/drawing.h"

#include "base/util.h"

#include <math.h>
#include <stdlib.h>

enum { MARGIN = 24, TITLE_HEIGHT = 48, LEGEND_ROW = 20, NODE_RADIUS = 15, CURVE_POINTS = 17 };
enum { PORT_CLEARANCE = 30, LABEL_HEIGHT = 12 };
enum { GRID_PITCH = 110, STUB_LENGTH = 50, CIRCLE_PITCH = 44, LEAST_CIRCLE_RADIUS = 190 };

static const struct svg_font title_font = {.size = 16, .bold = true}, plain_font = {0};

static const struct svg_font label_font = {.size = 10, .anchor = SVG_MIDDLE};

typedef struct svg_point point;

struct label_box {
  point centre;
  double width;
  const char *text;
};
typedef VECTOR(struct label_box) label_list;

struct drawing_layout {
  struct pool *pool;
  label_list *labels; /* which are drawn last, over the cables */
  const rondo_topology *t;
  FILE *file;
  int columns; /* of a grid; 0 for a circle */
  double width, height;
  double pitch; /* between neighbours in a grid */
  double zoom;
  point *places; /* by node */
};

static point along(point from, point direction, double distance) {
  return (point){from.x + direction.x * distance, from.y + direction.y * distance};
}

static double distance_between(point a, point b) { return hypot(b.x - a.x, b.y - a.y); }

static point heading(point from, point to) {
  double length = distance_between(from, to);
  return (point){(to.x - from.x) / length, (to.y - from.y) / length};
}

static point right_of(point direction) { return (point){-direction.y, direction.x}; }

static double margin_for_names(const struct drawing_layout *layout) {
  return (layout->zoom - 1) * GRID_PITCH / 2;
}

/* The last dimension runs across and the one before it down. Further dimensions repeat that
 * block, across and down in turn. */
static void lay_out_grid(struct drawing_layout *layout) {
  const rondo_topology *t = layout->t;
  double extent[2] = {0, 0};
  for (int d = t->dimensions - 1, stride = 1, axis = 0; d >= 0; stride *= t->sides[d--]) {
    double pitch = extent[axis] + layout->pitch * (t->dimensions - d > 2 ? 1.75 : 1);
    for (int node = 0; node < t->nodes; node++)
      layout->places[node] = along(layout->places[node], (point){!axis, axis},
                                   topology_place_of(t, node) / stride % t->sides[d] * pitch);
    extent[axis] += (t->sides[d] - 1) * pitch;
    axis = !axis;
  }
  double border = STUB_LENGTH + NODE_RADIUS + (t->dimensions > 2 ? layout->pitch / 2 : 0) +
                  margin_for_names(layout);
  for (int node = 0; node < t->nodes; node++)
    layout->places[node] =
        along(layout->places[node], (point){MARGIN + border, TITLE_HEIGHT + border}, 1);
  layout->columns = t->sides[t->dimensions - 1];
  layout->width = extent[0] + 2 * (MARGIN + border);
  layout->height = extent[1] + 2 * border + TITLE_HEIGHT;
}

static void lay_out_circle(struct drawing_layout *layout) {
  int nodes = layout->t->nodes;
  double radius = MAX(LEAST_CIRCLE_RADIUS, nodes * CIRCLE_PITCH / (2 * M_PI)) * sqrt(layout->zoom);
  double border = NODE_RADIUS + margin_for_names(layout);
  point centre = {MARGIN + border + radius, TITLE_HEIGHT + border + radius};
  for (int node = 0; node < nodes; node++) {
    double angle = 2 * M_PI * topology_place_of(layout->t, node) / nodes;
    layout->places[node] = along(centre, (point){sin(angle), -cos(angle)}, radius);
  }
  layout->width = 2 * centre.x;
  layout->height = centre.y + radius + border;
}

/* For a cable of a grid that wraps round a row or a column: the way it leaves its tail. */
static bool wraps_round(const struct drawing_layout *layout, int arc, point *outward) {
  const rondo_topology *t = layout->t;
  if (!layout->columns || !t->wraps)
    return false;
  int tail = arc_tail(t, arc), head = arc_head(t, arc);
  int gap = abs(topology_place_of(t, tail) - topology_place_of(t, head));
  int columns = layout->columns, rows = t->sides[t->dimensions - 2];
  *outward = heading(layout->places[head], layout->places[tail]);
  return (columns > 2 && gap == columns - 1) || (rows > 2 && gap == (rows - 1) * columns);
}

/* How far the middle of an arc swings to its right, to clear other nodes or parallel cables. */
static double bulge(const struct drawing_layout *layout, int arc) {
  const rondo_topology *t = layout->t;
  int low = MIN(arc_tail(t, arc), arc_head(t, arc)), high = MAX(arc_tail(t, arc), arc_head(t, arc));
  double length = distance_between(layout->places[low], layout->places[high]);
  double swing =
      layout->columns && length > 1.5 * layout->pitch ? 20 + 0.05 * MIN(length, 1200) : 0;
  for (int port = 0; port < topology_degree(t, low); port++)
    if (port_peer(t, low, port) == high && arc_cable(port_arc(t, low, port)) < arc_cable(arc))
      swing += 28;
  return arc_tail(t, arc) == low ? swing : -swing;
}

struct stroke {
  point from, to;
  double bulge;
};

/* A point `aside` pixels to the right of the course, `part` of the way along. */
static point point_of(struct stroke stroke, double part, double aside) {
  point ahead = heading(stroke.from, stroke.to);
  return along(along(stroke.from, ahead, part * distance_between(stroke.from, stroke.to)),
               right_of(ahead), aside + 4 * part * (1 - part) * stroke.bulge);
}

static void draw_stroke(FILE *file, struct stroke stroke, struct svg_pen pen, double aside,
                        bool pointed) {
  point curve[CURVE_POINTS];
  int last = stroke.bulge != 0 ? CURVE_POINTS - 1 : 1;
  for (int i = 0; i <= last; i++)
    curve[i] = point_of(stroke, (double)i / last, aside);
  if (!pointed || last > 1)
    svg_polyline(file, curve, pointed ? last : last + 1, pen);
  if (pointed)
    svg_arrow(file, curve[last - 1], curve[last], pen);
}

static bool is_clear(const struct drawing_layout *layout, struct label_box box) {
  for (size_t i = 0; i < layout->labels->count; i++) {
    struct label_box other = layout->labels->items[i];
    if (fabs(box.centre.x - other.centre.x) < (box.width + other.width) / 2 &&
        fabs(box.centre.y - other.centre.y) < LABEL_HEIGHT)
      return false;
  }
  return true;
}

/* Beside its stroke, in the first of some places that no other label has. Those begin off the
 * middle, where the diameters of a circle meet. */
static void place_label(const struct drawing_layout *layout, struct stroke stroke, double aside,
                        const char *text) {
  static const double parts[] = {0.45, 0.55, 0.35, 0.65, 0.25, 0.75, 0.15, 0.85};
  struct label_box box = {.width = svg_text_width(text, label_font), .text = text};
  point right = right_of(heading(stroke.from, stroke.to));
  aside += 4 + fabs(right.x) * box.width / 2 + fabs(right.y) * LABEL_HEIGHT / 2;
  for (size_t i = 0; i < COUNT_OF(parts); i++) {
    box.centre = point_of(stroke, parts[i], aside);
    if (is_clear(layout, box))
      break;
  }
  VECTOR_PUSH(layout->pool, layout->labels, box);
}

static void draw_labels(const struct drawing_layout *layout) {
  for (size_t i = 0; i < layout->labels->count; i++) {
    struct label_box box = layout->labels->items[i];
    point corner = {box.centre.x - box.width / 2, box.centre.y - LABEL_HEIGHT / 2.0};
    svg_rect(layout->file, corner, box.width, LABEL_HEIGHT, "white");
    svg_text(layout->file, box.centre, label_font, box.text);
  }
}

static void draw_arc(const struct drawing_layout *layout, int arc, struct arc_style style,
                     double aside, bool pointed) {
  const rondo_topology *t = layout->t;
  point tail = layout->places[arc_tail(t, arc)], head = layout->places[arc_head(t, arc)];
  point way;
  struct stroke stroke;
  if (style.tooltip)
    svg_begin_group(layout->file, style.tooltip);
  if (wraps_round(layout, arc, &way)) {
    double near = NODE_RADIUS, far = NODE_RADIUS + STUB_LENGTH;
    stroke = (struct stroke){along(tail, way, near), along(tail, way, far), 0};
    struct stroke arriving = {along(head, way, -far), along(head, way, -near), 0};
    draw_stroke(layout->file, arriving, style.pen, aside, pointed);
  } else {
    way = heading(tail, head);
    stroke = (struct stroke){along(tail, way, NODE_RADIUS), along(head, way, -NODE_RADIUS),
                             bulge(layout, arc)};
  }
  draw_stroke(layout->file, stroke, style.pen, aside, pointed);
  if (style.label)
    place_label(layout, stroke, aside, style.label);
  if (style.tooltip)
    svg_end_group(layout->file);
}

/* On the cable itself, so that names at one node do not run into each other. */
static void draw_port(const struct drawing_layout *layout, int arc, const char *name) {
  const struct svg_font font = {.colour = SVG_MUTED, .size = 10, .anchor = SVG_MIDDLE};
  point tail = layout->places[arc_tail(layout->t, arc)];
  point head = layout->places[arc_head(layout->t, arc)], way;
  double width = svg_text_width(name, font), swing = 0;
  if (!wraps_round(layout, arc, &way)) {
    way = heading(tail, head);
    swing = bulge(layout, arc);
  }
  double distance = NODE_RADIUS + PORT_CLEARANCE + fabs(way.x) * width / 2;
  double part = distance / distance_between(tail, head);
  point place = along(along(tail, way, distance), right_of(way), 4 * part * (1 - part) * swing);
  svg_rect(layout->file, (point){place.x - width / 2, place.y - 6}, width, 12, "white");
  svg_text(layout->file, place, font, name);
}

static void draw_cables(const struct drawing_layout *layout, const struct arc_style *arcs) {
  const struct arc_style faint = {.pen = {.colour = "#d0d0d0"}};
  for (int arc = 0; arc < 2 * layout->t->cables; arc += 2)
    if (!arcs || (!arcs[arc].pen.colour && !arcs[arc_reverse(arc)].pen.colour))
      draw_arc(layout, arc, faint, 0, false);
  for (int arc = 0; arcs && arc < 2 * layout->t->cables; arc++)
    if (arcs[arc].pen.colour)
      draw_arc(layout, arc, arcs[arc],
               arcs[arc_reverse(arc)].pen.colour ? 3 + arcs[arc].pen.width / 2 : 0, true);
  for (int arc = 0; arcs && arc < 2 * layout->t->cables; arc++)
    if (arcs[arc].port)
      draw_port(layout, arc, arcs[arc].port);
}

/* In a grid it goes between the cables, and on a circle outside. */
static void draw_caption(const struct drawing_layout *layout, int node, const char *text) {
  double angle = 2 * M_PI * topology_place_of(layout->t, node) / layout->t->nodes;
  point way = layout->columns ? (point){M_SQRT1_2, -M_SQRT1_2} : (point){sin(angle), -cos(angle)};
  struct svg_font font = {.bold = true, .anchor = SVG_MIDDLE};
  if (fabs(way.x) > 0.1)
    font.anchor = way.x > 0 ? SVG_START : SVG_END;
  svg_text(layout->file, along(layout->places[node], way, NODE_RADIUS + 10), font, text);
}

static void draw_node(const struct drawing_layout *layout, int node, struct node_style style) {
  FILE *file = layout->file;
  point place = layout->places[node];
  if (style.tooltip)
    svg_begin_group(file, style.tooltip);
  svg_circle(file, place, NODE_RADIUS, style.fill ? style.fill : SVG_MUTED);
  if (!style.fill)
    svg_circle(file, place, NODE_RADIUS - 1, "white");
  for (int slope = -1; style.crossed_out && slope <= 1; slope += 2)
    svg_line(file, along(place, (point){1, slope}, -NODE_RADIUS),
             along(place, (point){1, slope}, NODE_RADIUS),
             (struct svg_pen){.colour = "#e06060", .width = 2});
  if (style.caption)
    draw_caption(layout, node, style.caption);
  char rank[16];
  snprintf(rank, sizeof rank, "%d", node);
  svg_text(file, place,
           (struct svg_font){.colour = style.fill ? "white" : SVG_INK, .anchor = SVG_MIDDLE}, rank);
  if (style.tooltip)
    svg_end_group(file);
}

static void draw_legend(const struct drawing_layout *layout, const struct drawing *drawing) {
  for (int i = 0; i < drawing->legend_count; i++) {
    double y = layout->height + MARGIN + i * LEGEND_ROW;
    svg_rect(layout->file, (point){MARGIN, y - 3}, 22, 6, drawing->legend[i].colour);
    svg_text(layout->file, (point){MARGIN + 30, y}, plain_font, drawing->legend[i].text);
  }
}

rondo_status topology_draw(const rondo_topology *t, const struct drawing *drawing, FILE *file) {
  if (t->nodes > DRAWING_MAX_NODES || t->cables > DRAWING_MAX_CABLES)
    return FAIL(RONDO_TOO_LARGE, "%s is too large to draw; the limit is %d nodes and %d cables",
                t->name, DRAWING_MAX_NODES, DRAWING_MAX_CABLES);
  SCOPED_POOL(pool);
  struct drawing_layout layout = {.pool = &pool,
                                  .labels = &(label_list){0},
                                  .t = t,
                                  .file = file,
                                  .zoom = MAX(drawing->zoom, 1),
                                  .pitch = GRID_PITCH * MAX(drawing->zoom, 1),
                                  .places = POOL_NEW(&pool, point, t->nodes)};
  TRY(pool_status(&pool));
  bool is_grid = t->dimensions > (t->wraps ? 1 : 0);
  if (is_grid)
    lay_out_grid(&layout);
  else
    lay_out_circle(&layout);

  double text_width = svg_text_width(drawing->title, title_font);
  for (int i = 0; i < drawing->legend_count; i++)
    text_width = MAX(text_width, 30 + svg_text_width(drawing->legend[i].text, plain_font));
  svg_begin(file, MAX(layout.width, text_width + 2 * MARGIN),
            layout.height + MARGIN + drawing->legend_count * LEGEND_ROW, drawing->title);
  svg_text(file, (point){MARGIN, MARGIN}, title_font, drawing->title);
  draw_cables(&layout, drawing->arcs);
  TRY(pool_status(&pool));
  draw_labels(&layout);
  for (int node = 0; node < t->nodes; node++)
    draw_node(&layout, node, drawing->nodes ? drawing->nodes[node] : (struct node_style){0});
  draw_legend(&layout, drawing);
  return svg_end(file);
}
