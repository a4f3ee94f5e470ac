#include "base/chart.h"

#include "base/pool.h"
#include "base/util.h"

#include <math.h>

enum { PLOT_WIDTH = 560, PLOT_HEIGHT = 340, LEFT = 96, ABOVE = 48, BELOW = 60, GAP = 24 };
enum { LEGEND_ROW = 19, LEGEND_SAMPLE = 26, MOST_STEPS = 8 };

static const struct svg_font title_font = {.size = 15, .bold = true};

/* An axis in its own units, which are exponents if it is logarithmic. Ticks stand at low,
 * low + step, ... high. */
struct ruler {
  const struct chart_axis *axis;
  double low, high, step;
};

struct plot_area {
  struct ruler x, y;
  double top;
};

static double to_units(const struct chart_axis *axis, double value) {
  return axis->scale == CHART_LINEAR ? value
                                     : (axis->scale == CHART_LOG2 ? log2(value) : log10(value));
}

static double from_units(const struct chart_axis *axis, double units) {
  return axis->scale == CHART_LINEAR ? units : pow(axis->scale == CHART_LOG2 ? 2 : 10, units);
}

static bool is_drawn(const struct chart *chart, const struct chart_series *series, size_t i) {
  return isfinite(to_units(&chart->x, series->x[i])) && isfinite(to_units(&chart->y, series->y[i]));
}

/* The least of 1, 2 or 5 times a power of ten that reaches `least`. */
static double round_step(double least) {
  double power = pow(10, floor(log10(least)));
  return power * (least <= power ? 1 : least <= 2 * power ? 2 : least <= 5 * power ? 5 : 10);
}

static struct ruler fit_ruler(const struct chart *chart, const struct chart_axis *axis) {
  bool linear = axis->scale == CHART_LINEAR;
  double low = linear ? 0 : INFINITY, high = -low;
  for (size_t s = 0; s < chart->series_count; s++) {
    const struct chart_series *series = &chart->series[s];
    for (size_t i = 0; i < series->count; i++)
      if (is_drawn(chart, series, i)) {
        double units = to_units(axis, axis == &chart->x ? series->x[i] : series->y[i]);
        low = fmin(low, units);
        high = fmax(high, units);
      }
  }
  if (low > high)
    low = high = 0;
  double least = high > low ? (high - low) / MOST_STEPS : 1;
  double step = linear ? round_step(least) : ceil(least);
  low = linear ? floor(low / step) * step : floor(low);
  return (struct ruler){axis, low, low + fmax(1, ceil((high - low) / step - 1e-9)) * step, step};
}

static double share_of(const struct ruler *ruler, double units) {
  return (units - ruler->low) / (ruler->high - ruler->low);
}

static struct svg_point place(const struct plot_area *area, double x_units, double y_units) {
  return (struct svg_point){LEFT + PLOT_WIDTH * share_of(&area->x, x_units),
                            area->top + PLOT_HEIGHT * (1 - share_of(&area->y, y_units))};
}

static void draw_ticks(FILE *file, const struct plot_area *area, const struct ruler *ruler) {
  bool across = ruler == &area->x;
  for (long i = 0; i <= lround((ruler->high - ruler->low) / ruler->step); i++) {
    double units = ruler->low + (double)i * ruler->step;
    struct svg_point from =
        across ? place(area, units, area->y.low) : place(area, area->x.low, units);
    struct svg_point to =
        across ? place(area, units, area->y.high) : place(area, area->x.high, units);
    svg_line(file, from, to, (struct svg_pen){.colour = i ? SVG_FAINT : SVG_MUTED});

    char text[48];
    if (ruler->axis->format)
      ruler->axis->format(from_units(ruler->axis, units), text, sizeof text);
    else
      snprintf(text, sizeof text, "%.9g", from_units(ruler->axis, units));
    struct svg_point at = {from.x - (across ? 0 : 8), from.y + (across ? 15 : 0)};
    svg_text(file, at, (struct svg_font){.size = 11, .anchor = across ? SVG_MIDDLE : SVG_END},
             text);
  }
}

static void draw_labels(FILE *file, const struct chart *chart, double top) {
  svg_text(file, (struct svg_point){LEFT, top - ABOVE / 2.0}, title_font, chart->title);
  svg_text(file, (struct svg_point){LEFT + PLOT_WIDTH / 2.0, top + PLOT_HEIGHT + 40},
           (struct svg_font){.anchor = SVG_MIDDLE}, chart->x.label);
  svg_text(file, (struct svg_point){16, top + PLOT_HEIGHT / 2.0},
           (struct svg_font){.anchor = SVG_MIDDLE, .upward = true}, chart->y.label);
}

static rondo_status draw_series(FILE *file, const struct chart *chart, const struct plot_area *area,
                                size_t index) {
  const struct chart_series *series = &chart->series[index];
  SCOPED_POOL(pool);
  struct svg_point *points = POOL_NEW(&pool, struct svg_point, series->count);
  TRY(pool_status(&pool));
  size_t count = 0;
  for (size_t i = 0; i < series->count; i++)
    if (is_drawn(chart, series, i))
      points[count++] =
          place(area, to_units(&chart->x, series->x[i]), to_units(&chart->y, series->y[i]));

  struct svg_pen pen = {series->colour ? series->colour : svg_colour(index), 1.8, series->dashed};
  svg_begin_group(file, series->name);
  svg_polyline(file, points, count, pen);
  for (size_t i = 0; i < count && !series->dashed; i++)
    svg_circle(file, points[i], 2.6, pen.colour);

  struct svg_point key = {LEFT + PLOT_WIDTH + GAP, area->top + LEGEND_ROW * ((double)index + 0.5)};
  svg_line(file, key, (struct svg_point){key.x + LEGEND_SAMPLE, key.y}, pen);
  svg_text(file, (struct svg_point){key.x + LEGEND_SAMPLE + 6, key.y}, (struct svg_font){0},
           series->name);
  svg_end_group(file);
  return RONDO_OK;
}

static double width_of(const struct chart *chart) {
  double names = 0;
  for (size_t s = 0; s < chart->series_count; s++)
    names = fmax(names, svg_text_width(chart->series[s].name, (struct svg_font){0}));
  return LEFT + GAP +
         fmax(PLOT_WIDTH + LEGEND_SAMPLE + GAP + names, svg_text_width(chart->title, title_font));
}

static double height_of(const struct chart *chart) {
  return ABOVE + (double)MAX(PLOT_HEIGHT + BELOW, LEGEND_ROW * (chart->series_count + 1));
}

rondo_status chart_write(FILE *file, const struct chart *charts, size_t count) {
  double width = 0, height = 0;
  for (size_t i = 0; i < count; i++) {
    width = fmax(width, width_of(&charts[i]));
    height += height_of(&charts[i]);
  }
  svg_begin(file, width, height, charts[0].title);
  double top = ABOVE;
  for (const struct chart *chart = charts; chart < charts + count; chart++) {
    struct plot_area area = {fit_ruler(chart, &chart->x), fit_ruler(chart, &chart->y), top};
    draw_labels(file, chart, top);
    draw_ticks(file, &area, &area.x);
    draw_ticks(file, &area, &area.y);
    for (size_t s = 0; s < chart->series_count; s++)
      TRY(draw_series(file, chart, &area, s));
    top += height_of(chart);
  }
  return svg_end(file);
}
