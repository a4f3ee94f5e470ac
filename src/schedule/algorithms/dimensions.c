/* An allreduce in diameter steps on a torus or a mesh, with far fewer bytes than gathering takes.
 *
 * The ranks of each row gather each other's values and fold them. Then those of each column do the
 * same with the rows' sums, and so on through the axes. That would leave all cables idle but one
 * axis's, so the vector is cut into a part for each axis, and each part starts on its own. A ring
 * of 4 is a square, and counts as two axes of 2.
 *
 * Invariant: once a part has been along some axes, the ranks that differ only on those axes hold
 * the same bits of it, since terms are numbered by their place on the axis. */
#include "base/util.h"
#include "schedule/algorithm.h"

enum { MOST_RANKS = 1024, MOST_AXES = 10 };

/* A rank's label is its number in the grid of these axes. */
struct axis {
  int stride, side;
  bool wraps;
};

/* One part of the vector, on its way along one axis. */
struct sweep {
  struct pattern *pattern;
  struct axis axis;
  int first_step;
  int part, parts;
};

static int list_axes(const rondo_topology *t, struct axis *axes) {
  int count = 0;
  for (int d = t->dimensions - 1, stride = 1; d >= 0; stride *= t->sides[d--]) {
    int side = t->sides[d];
    if (side == 4 && t->wraps) {
      axes[count++] = (struct axis){stride, 2, false};
      axes[count++] = (struct axis){2 * stride, 2, false};
    } else if (side > 1) {
      axes[count++] = (struct axis){stride, side, t->wraps && side > 2};
    }
  }
  return count;
}

static int axis_steps(struct axis axis) { return axis.wraps ? axis.side / 2 : axis.side - 1; }

/* On a ring of even length, the opposite rank gets half from each side. */
static struct share share_at_hop(const struct sweep *s, int hop, int direction) {
  if (!s->axis.wraps || 2 * (hop + 1) != s->axis.side)
    return share_of(s->part, s->part + 1, s->parts);
  int half = 2 * s->part + (direction > 0);
  return share_of(half, half + 1, 2 * s->parts);
}

/* Passes a rank's value along the axis, in the direction +1 or -1. */
static rondo_status pass_along(const struct sweep *s, int label, int direction) {
  const rondo_topology *t = s->pattern->network->topology;
  struct axis axis = s->axis;
  int origin = label / axis.stride % axis.side, from = topology_node_at(t, gray_place(t, label));
  int hops = axis.wraps ? axis.side / 2 : direction > 0 ? axis.side - 1 - origin : origin;
  for (int hop = 0; hop < hops; hop++) {
    int reached = (origin + direction * (hop + 1) + axis.side) % axis.side;
    int to = topology_node_at(t, gray_place(t, label + (reached - origin) * axis.stride));
    int arc = arc_between(t, from, to);
    if (arc < 0)
      return FAIL(RONDO_INVALID, "no cable joins ranks %d and %d", from, to);
    struct move move =
        move_over(s->pattern, s->first_step + hop, arc, 0, share_at_hop(s, hop, direction));
    pattern_add(s->pattern, move_of_term(move, (struct term){origin, axis.side, hop == 0, true}));
    from = to;
  }
  return RONDO_OK;
}

rondo_status dimensions_allreduce(struct pattern *pattern) {
  TRY(pattern_limit_ranks(pattern, MOST_RANKS));
  struct axis axes[MOST_AXES];
  int count = list_axes(pattern->network->topology, axes);
  if (count < 2)
    return FAIL(RONDO_INVALID, "it needs a torus or a mesh of two dimensions or more");
  for (int part = 0; part < count; part++) {
    struct sweep sweep = {pattern, .part = part, .parts = count};
    for (int turn = 0; turn < count; turn++) {
      sweep.axis = axes[(part + turn) % count];
      for (int label = 0; label < pattern->ranks; label++) {
        TRY(pass_along(&sweep, label, +1));
        TRY(pass_along(&sweep, label, -1));
      }
      sweep.first_step += axis_steps(sweep.axis);
    }
  }
  return RONDO_OK;
}
