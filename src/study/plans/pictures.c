/* Pictures of plans: the loads on the links, and time against size. */
#include "base/chart.h"
#include "base/util.h"
#include "study/plans/study.h"
#include "topology/drawing.h"

enum { LABEL_SIZE = 32, MOST_LABELLED_CABLES = 80 };

#define ZOOM_FOR_LABELS 1.6

static const char *size_text(struct pool *pool, double bytes) {
  char text[LABEL_SIZE];
  rondo_format_size(bytes, text, sizeof text);
  return pool_printf(pool, "%s", text);
}

static rondo_status draw_loads(const rondo_plan *plan, const char *when, const double *load,
                               FILE *file) {
  const rondo_topology *t = plan->network->topology;
  SCOPED_POOL(pool);
  struct arc_style *arcs = POOL_NEW(&pool, struct arc_style, 2 * t->cables);
  TRY(pool_status(&pool));
  double most = 0, longest = 0;
  for (int arc = 0; arc < 2 * t->cables; arc++) {
    most = MAX(most, load[arc]);
    longest = MAX(longest, load[arc] / arc_rate(plan->network, arc));
  }
  const struct legend_entry legend[] = {{svg_colour(1), "busy the longest"},
                                        {svg_colour(0), "has time to spare"},
                                        {SVG_FAINT, "idle"}};
  for (int arc = 0; arc < 2 * t->cables; arc++) {
    if (load[arc] == 0)
      continue;
    bool limits = load[arc] / arc_rate(plan->network, arc) >= 0.99 * longest;
    const char *size = size_text(&pool, load[arc]);
    TRY(pool_status(&pool));
    arcs[arc] = (struct arc_style){
        {legend[!limits].colour, 1 + 2.5 * load[arc] / most, false},
        t->cables <= MOST_LABELLED_CABLES ? size : NULL,
        .tooltip = pool_printf(&pool, "%d to %d: %s", arc_tail(t, arc), arc_head(t, arc), size)};
  }
  const char *title =
      pool_printf(&pool, "%s by %s on %s, %s", rondo_collective_name(plan->call.collective),
                  plan->plan.algorithm, t->name, when);
  TRY(pool_status(&pool));
  return topology_draw(
      t,
      &(struct drawing){title, NULL, arcs, legend, .legend_count = COUNT_OF(legend),
                        .zoom = t->cables <= MOST_LABELLED_CABLES ? ZOOM_FOR_LABELS : 1},
      file);
}

rondo_status rondo_plan_draw(const rondo_plan *plan, long step, FILE *file) {
  NEED(plan, file);
  TRY(study_need_list(plan));
  const rondo_topology *t = plan->network->topology;
  long steps = (long)plan_steps(&plan->plan);
  if (step < -1 || step >= steps)
    return FAIL(RONDO_INVALID, "there is no step %ld; the plan has %ld, counted from 0", step,
                steps);
  if (t->nodes > DRAWING_MAX_NODES || t->cables > DRAWING_MAX_CABLES)
    return FAIL(RONDO_TOO_LARGE, "a picture is limited to %d nodes and %d cables",
                DRAWING_MAX_NODES, DRAWING_MAX_CABLES);

  SCOPED_POOL(pool);
  double *load = POOL_NEW(&pool, double, 2 * t->cables);
  const char *when = step < 0 ? "all steps" : pool_printf(&pool, "step %ld", step);
  TRY(pool_status(&pool));
  for (size_t i = 0; i < plan->messages.list.count; i++) {
    const struct model_message *m = &plan->messages.list.items[i];
    load[m->arc] += step < 0 || m->step == step ? (double)m->bytes : 0;
  }
  return draw_loads(plan, when, load, file);
}

rondo_status rondo_draw_times(const char *title, const double *bytes, size_t sizes,
                              const char *const *names, const double *seconds, size_t lines,
                              size_t bounds, FILE *file) {
  NEED(title, bytes, names, seconds, file);
  SCOPED_POOL(pool);
  struct chart_series *series = POOL_NEW(&pool, struct chart_series, lines);
  TRY(pool_status(&pool));
  for (size_t i = 0; i < lines; i++) {
    bool is_bound = i + bounds >= lines;
    /* With a bound for each line, the two have one colour. */
    const char *colour = is_bound && lines == 2 * bounds ? svg_colour(i - bounds) : NULL;
    if (is_bound && bounds == 1)
      colour = SVG_INK;
    series[i] =
        (struct chart_series){names[i], bytes, &seconds[i * sizes], sizes, colour, is_bound};
  }
  return chart_write(file,
                     &(struct chart){title,
                                     {"buffer", CHART_LOG2, rondo_format_size},
                                     {"time", CHART_LOG10, rondo_format_time},
                                     series,
                                     lines},
                     1);
}
