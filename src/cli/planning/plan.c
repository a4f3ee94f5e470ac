/* rondo plan: what a collective costs on a shape, and the proof that the plan is right. */
#include "model.h"

#include <math.h>
#include <string.h>

struct plan_result {
  const struct modelled_network *network;
  rondo_plan_options call;
  rondo_plan_summary summary;
  bool verified;
  char verdict[400]; /* what was checked, or the fault */
};

struct plan_flags {
  const char *algorithm, *transfers, *goal, *svg, *step, *chart;
  int whole_blocks, all;
};

/* What --whole-blocks adds. */
struct whole_blocks {
  rondo_balance balance;
  rondo_plan_summary split;
  char reason[200];
};

/* The caller frees the plan. */
static rondo_status plan_make(const struct plan_result *r, rondo_plan **plan) {
  cli_progress("planning %s on %s", cli_size(r->call.bytes).text,
               rondo_topology_name(r->network->topology));
  return rondo_plan_create(r->network->network, &r->call, plan);
}

/* Verifies the plan, and fills in the rest of the result. */
static void plan_examine(struct plan_result *r, const rondo_plan *plan) {
  const char *name = rondo_topology_name(r->network->topology), *scope;
  r->summary.size = sizeof r->summary;
  cli_check(rondo_plan_summarize(plan, &r->summary));
  cli_progress("verifying %s on %s", r->summary.algorithm, name);
  rondo_status status = rondo_plan_verify(plan, &scope);
  if (status != RONDO_FAULTY)
    cli_check(status);
  r->verified = status == RONDO_OK;
  snprintf(r->verdict, sizeof r->verdict, "%s", r->verified ? scope : rondo_last_error());
}

/* How much longer than the lower bound, as a fraction of it. */
static double plan_gap(const rondo_plan_summary *summary) {
  return summary->lower_bound > 0 ? fmax(summary->time / summary->lower_bound - 1, 0) : 0;
}

static json_t *plan_json(const struct plan_result *r) {
  const rondo_plan_summary *s = &r->summary;
  return json_pack(
      "{s:s,s:s,s:s?,s:i,s:I,s:s,s:s,s:I,s:I,s:f,s:f,s:f,s:f,s:f,s:f,s:s?,s:o?,s:b,s:b,s:b,s:b,s:"
      "s}",
      "collective", rondo_collective_name(r->call.collective), "topology",
      rondo_topology_name(r->network->topology), "shape",
      rondo_topology_shape(r->network->topology), "nodes",
      rondo_topology_nodes(r->network->topology), "bytes", (json_int_t)r->call.bytes, "ports",
      r->network->figures.one_port ? "one" : "all", "algorithm", s->algorithm, "steps",
      (json_int_t)s->steps, "segments", (json_int_t)s->segments, "time_s", s->time, "lower_bound_s",
      s->lower_bound, "latency_bound_s", s->latency_bound, "bandwidth_bound_s", s->bandwidth_bound,
      "machine_bound_s", s->machine_bound, "gap", plan_gap(s), "formula", s->formula, "formula_s",
      s->formula ? json_real(s->formula_time) : NULL, "routed", s->routed, "lockstep", s->lockstep,
      "reproducible", r->call.reproducible != 0, "verified", r->verified, "verdict", r->verdict);
}

static void study_whole_blocks(const struct plan_result *r, const rondo_plan *plan,
                               struct whole_blocks *w) {
  const rondo_balance *b = &w->balance;
  *w = (struct whole_blocks){.balance.size = sizeof w->balance, .split.size = sizeof w->split};
  cli_check(rondo_plan_balance(plan, &w->balance));
  if (b->balanced)
    return;
  snprintf(w->reason, sizeof w->reason,
           "%.0f block%s for %d links, %s; some carry %.0f and some %.0f", b->total,
           b->total == 1 ? "" : "s", b->links,
           fmod(b->total, b->links) != 0 ? "which does not divide"
                                         : "but shortest paths favour some links",
           b->most, b->least);
  rondo_plan_options call = r->call;
  call.algorithm = "breadth-first";
  rondo_plan *split;
  cli_progress("planning with split blocks");
  cli_check(rondo_plan_create(r->network->network, &call, &split));
  cli_check(rondo_plan_summarize(split, &w->split));
  rondo_plan_free(split);
}

static void print_json(const struct plan_result *r, const struct whole_blocks *w) {
  json_t *object = plan_json(r);
  if (w)
    json_object_set_new(object, "balanced", json_boolean(w->balance.balanced));
  if (w && !w->balance.balanced)
    json_object_update_new(object, json_pack("{s:i,s:s,s:f}", "unbalanced_step", w->balance.step,
                                             "reason", w->reason, "split_time_s", w->split.time));
  cli_print_json(object);
}

static void print_table(const struct model *model, const struct plan_result *r,
                        const struct whole_blocks *w) {
  const rondo_plan_summary *s = &r->summary;
  model_print_heading(model);
  printf("algorithm    %s%s\nsteps        %zu", s->algorithm,
         s->routed ? ", routed hop by hop" : "", s->steps);
  if (s->segments > 1)
    printf(", in %zu segments", s->segments);
  printf("\ntime         %s%s\n", cli_time(s->time).text, s->lockstep ? ", step by step" : "");
  if (s->formula)
    printf("textbook     %s = %s, behind a switch\n", cli_time(s->formula_time).text, s->formula);
  printf("lower bound  %s (latency %s, bandwidth %s%s)\ngap          %.1f%%\n",
         cli_time(s->lower_bound).text, cli_time(s->latency_bound).text,
         cli_time(s->bandwidth_bound).text,
         cli_limits_decide(s->machine_bound, s->bandwidth_bound) ? ", set by the machines' limits"
                                                                 : "",
         100 * plan_gap(s));
  printf("verified     %s: %s\n", r->verified ? "yes" : "NO", r->verdict);
  if (w && w->balance.balanced)
    printf("balanced     yes: every link carries the same at every step\n");
  else if (w)
    printf("balanced     no: step %d has %s\nif split     %s, a gap of %.1f%%\n", w->balance.step,
           w->reason, cli_time(w->split.time).text, 100 * plan_gap(&w->split));
}

static int plan_one(const struct model *model, const struct plan_flags *flags) {
  struct plan_result r = {model->networks, .call = model->call};
  struct whole_blocks whole, *w = flags->whole_blocks ? &whole : NULL;
  rondo_plan *plan;
  long step = flags->step ? (long)cli_number("--step", flags->step, 0, INT32_MAX) : -1;
  cli_check(plan_make(&r, &plan));
  /* The exports come first, so that a refusal need not wait for a long proof. */
  CLI_WRITE(flags->svg, file, rondo_plan_draw(plan, step, file));
  model_export(plan, rondo_plan_write_transfers, flags->transfers);
  model_export(plan, rondo_plan_write_goal, flags->goal);
  plan_examine(&r, plan);
  if (w)
    study_whole_blocks(&r, plan, w);
  rondo_plan_free(plan);
  cli_progress_end();
  if (cli_prints_table())
    print_table(model, &r, w);
  else
    print_json(&r, w);
  return r.verified ? 0 : EXIT_FAILED;
}

/* ---- Several algorithms, topologies or sizes ---- */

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

static void print_comparison(const struct comparison *c) {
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
static void print_comparison_json(const struct comparison *c) {
  json_t *object = plan_json(c->results), *plans = json_array();
  for (int i = 0; i < c->result_count; i++) {
    json_t *plan = plan_json(&c->results[i]);
    json_object_set_new(plan, "wins", json_boolean(wins(c, i)));
    json_array_append_new(plans, plan);
  }
  json_object_set_new(object, "plans", plans);
  cli_print_json(object);
}

static int plan_compare(const struct model *model, bool all_algorithms, const char *chart) {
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
    print_comparison(&c);
  else
    print_comparison_json(&c);

  int status = 0;
  for (int i = 0; i < c.result_count; i++)
    status = c.results[i].verified ? status : EXIT_FAILED;
  return status;
}

static int run(int argc, const char **argv) {
  struct model_flags shared = {0};
  struct plan_flags flags = {0};
  const struct poptOption options[] = {
      CLI_ALGORITHM(&flags.algorithm),
      CLI_FLAG("all", &flags.all, "list all the algorithms that apply, fastest first"),
      CLI_WHOLE_BLOCKS(&flags.whole_blocks),
      CLI_TRANSFERS(&flags.transfers),
      CLI_OUTPUT("goal", 0, &flags.goal, "write the schedule in LogGOPSim's GOAL format"),
      CLI_OUTPUT("svg", 0, &flags.svg, "draw the load on each link as SVG"),
      CLI_TEXT("step", 0, &flags.step, "N",
               "the step that --svg draws, from 0 (default: all steps together)"),
      CLI_OUTPUT("chart", 0, &flags.chart, "draw time against size, as SVG"),
      model_options(&shared),
      POPT_TABLEEND};
  struct words words = cli_parse(argc, argv, options, 1, 1);
  struct model model;
  model_read(&model, &shared, words.items[0], flags.chart ? "8..1GiB" : "4MiB");
  model_choose(&model, flags.algorithm, flags.whole_blocks);

  bool compares = flags.all || flags.chart || model.network_count > 1 || model.sizes.count > 1;
  if (flags.all && model.call.algorithm)
    cli_exit(EXIT_USAGE, "--all tries every algorithm, so none can be forced");
  if (flags.step && !flags.svg)
    cli_exit(EXIT_USAGE, "--step goes with --svg");
  if (compares && (flags.transfers || flags.goal || flags.svg))
    cli_exit(EXIT_USAGE, "--transfers, --goal and --svg take one topology, size and algorithm");
  int status = compares ? plan_compare(&model, flags.all, flags.chart) : plan_one(&model, &flags);
  model_free(&model);
  return status;
}

const struct command plan_command = {
    .name = "plan",
    .summary = "Plan, time and prove a collective; compare algorithms, shapes and sizes",
    .description = "Chooses an algorithm as a job would, predicts its time, compares that with a\n"
                   "lower bound, and proves the schedule correct. Give lists of topologies or\n"
                   "sizes to compare them. No cluster is needed.\n",
    .usage = "COLLECTIVE -t TOPOLOGY[,...] --bytes SIZE[,...|..SIZE] [OPTION...]",
    .example = "allreduce -t ring:16,torus:4x4 --bytes 4MiB --bandwidth 25Gbit --all",
    .run = run,
};
