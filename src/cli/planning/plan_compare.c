/* rondo plan, for several algorithms, topologies or sizes. */
#include "plan.h"

#include <math.h>
#include <string.h>

enum { NAME_SIZE = 96 };

/* One topology, with one algorithm or with whichever is chosen, at every size. */
struct chart_line {
  const struct modelled_network *network;
  const char *algorithm;
  char name[NAME_SIZE];
};

struct comparison {
  const struct model *model;
  struct chart_line *lines;
  int line_count;
  struct plan_result *results; /* those that apply, by size, and then fastest first */
  int result_count;
  double *seconds; /* for the chart: a row a line, and then a row of bounds a topology */
};

static void list_lines(struct comparison *c, bool all_algorithms) {
  const struct model *model = c->model;
  int algorithms = 0;
  while (all_algorithms && rondo_algorithm_name(model->call.collective, algorithms))
    algorithms++;
  c->lines = lasting_alloc((size_t)model->network_count * (algorithms + 2), sizeof *c->lines);
  for (int n = 0; n < model->network_count; n++)
    for (int a = 0; a < (all_algorithms ? algorithms : 1); a++) {
      struct chart_line *line = &c->lines[c->line_count++];
      line->network = &model->networks[n];
      line->algorithm =
          all_algorithms ? rondo_algorithm_name(model->call.collective, a) : model->call.algorithm;
      bool needs_topology = model->network_count > 1 || !line->algorithm;
      snprintf(line->name, NAME_SIZE, "%s%s%s", line->algorithm ? line->algorithm : "",
               line->algorithm && needs_topology ? " on " : "",
               needs_topology ? rondo_topology_name(line->network->topology) : "");
    }
}

static void insert_by_time(struct comparison *c, int first, const struct plan_result *r) {
  int at = c->result_count++;
  for (; at > first && c->results[at - 1].summary.time > r->summary.time * (1 + 1e-9); at--)
    c->results[at] = c->results[at - 1];
  c->results[at] = *r;
}

static void examine_size(struct comparison *c, int size, bool all_algorithms) {
  const struct model *model = c->model;
  int first = c->result_count, sizes = model->sizes.count;
  for (int i = 0; i < c->line_count; i++) {
    struct plan_result r = {c->lines[i].network, .call = model->call};
    r.call.bytes = model->sizes.items[size];
    r.call.algorithm = c->lines[i].algorithm;
    rondo_plan *plan;
    rondo_status status = plan_make(&r, &plan);
    if (status == RONDO_OK)
      plan_examine(&r, plan);
    c->seconds[i * sizes + size] = status == RONDO_OK ? r.summary.time : NAN;
    bool is_last_chance = i == c->line_count - 1 && c->result_count == first;
    if (!all_algorithms || status == RONDO_NO_MEMORY || is_last_chance)
      cli_check(status);
    if (status != RONDO_OK)
      continue;
    rondo_plan_free(plan);
    c->seconds[(c->line_count + (r.network - model->networks)) * sizes + size] =
        r.summary.lower_bound;
    insert_by_time(c, first, &r);
  }
}

static void draw_chart(struct comparison *c, const char *path) {
  const struct model *model = c->model;
  int lines = c->line_count + model->network_count;
  double bytes[MOST_SIZES];
  for (int i = 0; i < model->sizes.count; i++)
    bytes[i] = (double)model->sizes.items[i];
  const char **names = lasting_alloc(lines, sizeof *names);
  int kept = 0;
  for (int i = 0; i < lines; i++) {
    const double *row = &c->seconds[i * model->sizes.count];
    if (i >= c->line_count)
      snprintf(c->lines[i].name, NAME_SIZE, "lower bound on %s",
               rondo_topology_name(model->networks[i - c->line_count].topology));
    if (isnan(row[0]))
      continue;
    memmove(&c->seconds[kept * model->sizes.count], row, model->sizes.count * sizeof *row);
    names[kept++] = c->lines[i].name;
  }
  CLI_WRITE(path, file,
            rondo_draw_times(rondo_collective_name(model->call.collective), bytes,
                             model->sizes.count, names, c->seconds, kept, model->network_count,
                             file));
}

static bool wins(const struct comparison *c, int i) {
  return i == 0 || c->results[i].call.bytes != c->results[i - 1].call.bytes;
}

static void print_table(const struct comparison *c) {
  model_print_heading(c->model);
  printf("%10s  %-16s %-20s %6s %10s %10s %8s %10s  %s\n", "size", "topology", "algorithm", "steps",
         "time", "bound", "gap", "textbook", "verified");
  const struct plan_result *winner = NULL;
  for (int i = 0; i < c->result_count; i++) {
    const struct plan_result *r = &c->results[i];
    const rondo_plan_summary *s = &r->summary;
    bool takes_over =
        wins(c, i) && winner &&
        (winner->network != r->network || strcmp(winner->summary.algorithm, s->algorithm) != 0);
    if (wins(c, i))
      winner = r;
    printf("%s%10s  %-16s %-20s %6zu %10s %10s %7.1f%% %10s  %s%s%s\n",
           wins(c, i) && i > 0 && c->line_count > 1 ? "\n" : "", cli_size(r->call.bytes).text,
           rondo_topology_name(r->network->topology), s->algorithm, s->steps,
           cli_time(s->time).text, cli_time(s->lower_bound).text, 100 * plan_gap(s),
           s->formula ? cli_time(s->formula_time).text : "-", r->verified ? "yes" : r->verdict,
           s->routed ? ", routed" : "", takes_over ? "  <- new winner" : "");
  }
}

/* The first plan's keys stand at the top too, as they do for a single plan. */
static void print_json(const struct comparison *c) {
  json_t *object = plan_json(c->results), *plans = json_array();
  for (int i = 0; i < c->result_count; i++) {
    json_t *plan = plan_json(&c->results[i]);
    json_object_set_new(plan, "wins", json_boolean(wins(c, i)));
    json_array_append_new(plans, plan);
  }
  json_object_set_new(object, "plans", plans);
  cli_print_json(object);
}

int plan_compare(const struct model *model, bool all_algorithms, const char *chart) {
  struct comparison c = {.model = model};
  list_lines(&c, all_algorithms);
  size_t sizes = model->sizes.count;
  c.results = lasting_alloc(c.line_count * sizes, sizeof *c.results);
  c.seconds = lasting_alloc((c.line_count + model->network_count) * sizes, sizeof *c.seconds);
  for (size_t size = 0; size < sizes; size++)
    examine_size(&c, (int)size, all_algorithms);
  cli_progress_end();
  if (chart)
    draw_chart(&c, chart);
  if (cli_prints_table())
    print_table(&c);
  else
    print_json(&c);

  int status = 0;
  for (int i = 0; i < c.result_count; i++)
    status = c.results[i].verified ? status : EXIT_FAILED;
  return status;
}
