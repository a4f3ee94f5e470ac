/* rondo simulate: a plan in virtual time, with whatever may go slowly. */
#include "model.h"

#include <stdlib.h>
#include <string.h>

static double read_factor(const char *what, const char *text) {
  char *end;
  double number = strtod(text, &end);
  if (end == text || (*end && strcmp(end, "%") != 0))
    cli_exit(EXIT_USAGE, "%s must be a number, not '%s'", what, text);
  return *end ? number / 100 : number;
}

/* "A-B:FACTOR" slows every cable between the two ranks. */
static void slow_link(const rondo_topology *t, char *text, double *slowdowns) {
  char *first = strsep(&text, "-"), *second = strsep(&text, ":");
  if (!text)
    cli_exit(EXIT_USAGE, "write --slow-link as RANK-RANK:FACTOR, as in 0-1:4");
  int a = (int)cli_number("a rank", first, 0, rondo_topology_nodes(t) - 1);
  int b = (int)cli_number("a rank", second, 0, rondo_topology_nodes(t) - 1), found = 0;
  for (int cable = 0; cable < rondo_topology_cables(t); cable++)
    for (int end = 0; end < 2; end++)
      if (rondo_cable_node(t, cable, end) == a && rondo_cable_node(t, cable, 1 - end) == b) {
        slowdowns[cable] = read_factor("a slow link's factor", text);
        found++;
      }
  if (!found)
    cli_exit(EXIT_USAGE, "no cable joins ranks %d and %d", a, b);
}

static void delay_rank(const rondo_topology *t, char *text, double *delays) {
  char *rank = strsep(&text, ":");
  if (!text)
    cli_exit(EXIT_USAGE, "write --straggler as RANK:TIME, as in 3:5ms");
  cli_check(
      rondo_parse_time(text, &delays[cli_number("a rank", rank, 0, rondo_topology_nodes(t) - 1)]));
}

/* Applies a repeated option to an array of `count` figures. */
static double *read_each(const rondo_topology *t, char **values, int count, double otherwise,
                         void (*apply)(const rondo_topology *, char *, double *)) {
  if (!values)
    return NULL;
  double *figures = lasting_alloc(count, sizeof *figures);
  for (int i = 0; i < count; i++)
    figures[i] = otherwise;
  for (char **value = values; *value; value++)
    for (char *rest = *value; rest;)
      apply(t, strsep(&rest, ","), figures);
  return figures;
}

static void report(const struct model *model, const rondo_plan *plan, const rondo_simulation *r) {
  const rondo_topology *t = model->networks->topology;
  rondo_plan_summary s = {.size = sizeof s};
  cli_check(rondo_plan_summarize(plan, &s));
  if (!cli_prints_table()) {
    cli_print_json(json_pack("{s:s,s:s,s:f,s:f,s:I,s:I,s:i,s:i,s:f}", "topology",
                             rondo_topology_name(t), "algorithm", s.algorithm, "time_s", r->time,
                             "planned_s", s.time, "messages", (json_int_t)r->messages, "bytes_sent",
                             (json_int_t)r->bytes, "last_rank", r->last_rank, "busiest_cable",
                             r->busiest_cable, "busiest_s", r->busiest_time));
    return;
  }
  model_print_heading(model);
  printf("algorithm  %s\ntime       %s\nplanned    %s\nmessages   %zu, with %s in all\n",
         s.algorithm, cli_time(r->time).text, cli_time(s.time).text, r->messages,
         cli_size(r->bytes).text);
  if (r->busiest_cable >= 0)
    printf("last       rank %d\nbusiest    the cable between ranks %d and %d, %.1f%% of the time\n",
           r->last_rank, rondo_cable_node(t, r->busiest_cable, 0),
           rondo_cable_node(t, r->busiest_cable, 1), 100 * r->busiest_time / r->time);
}

static int run(int argc, const char **argv) {
  struct model_flags shared = {0};
  const char *algorithm = NULL, *transfers = NULL, *jitter = NULL, *seed = NULL, *trace = NULL;
  char **slow_links = NULL, **stragglers = NULL;
  int whole_blocks = 0;
  const struct poptOption options[] = {
      {"slow-link", 0, POPT_ARG_ARGV, &slow_links, 0,
       "divide the rate of the cable between two ranks by FACTOR; may be repeated",
       "RANK-RANK:FACTOR"},
      {"straggler", 0, POPT_ARG_ARGV, &stragglers, 0,
       "start this rank late by TIME; may be repeated", "RANK:TIME"},
      CLI_TEXT("jitter", 0, &jitter, "FRACTION",
               "make each message take up to this much longer, such as 10% (default: 0)"),
      CLI_TEXT("seed", 0, &seed, "S", "the random seed of the jitter (default: 0)"),
      CLI_OUTPUT("trace", 0, &trace, "write a Perfetto trace"),
      CLI_ALGORITHM(&algorithm),
      CLI_WHOLE_BLOCKS(&whole_blocks),
      CLI_TRANSFERS(&transfers),
      model_options(&shared),
      POPT_TABLEEND};
  struct words words = cli_parse(argc, argv, options, 1, 1);
  struct model model;
  model_read(&model, &shared, words.items[0], "4MiB");
  model_need_one(&model, "a simulation");
  model_choose(&model, algorithm, whole_blocks);

  const rondo_topology *t = model.networks->topology;
  double *slowdowns = read_each(t, slow_links, rondo_topology_cables(t), 1, slow_link);
  double *delays = read_each(t, stragglers, rondo_topology_nodes(t), 0, delay_rank);
  rondo_simulation_options o = {sizeof o, slowdowns, delays,
                                .jitter = jitter ? read_factor("--jitter", jitter) : 0,
                                .seed = seed ? cli_number("--seed", seed, 0, INT64_MAX) : 0};
  rondo_plan *plan;
  rondo_simulation result = {.size = sizeof result};
  cli_progress("planning");
  cli_check(rondo_plan_create(model.networks->network, &model.call, &plan));
  cli_progress("simulating");
  o.trace = cli_create(trace);
  cli_check(rondo_simulate(plan, &o, &result));
  cli_close(o.trace, trace);
  model_export(plan, rondo_plan_write_transfers, transfers);
  cli_progress_end();
  report(&model, plan, &result);
  rondo_plan_free(plan);
  model_free(&model);
  return 0;
}

const struct command simulate_command = {
    .name = "simulate",
    .summary = "Run a plan in virtual time, with slow links, stragglers and jitter",
    .description = "Plans a collective, and simulates each of its messages. It prints the\n"
                   "simulated time beside the planned time, with the last rank to finish and the\n"
                   "busiest cable.\n",
    .usage = "COLLECTIVE -t TOPOLOGY --bytes SIZE [OPTION...]",
    .example = "allreduce -t torus:4x4 --bytes 4MiB --slow-link 0-1:4 --trace trace.json",
    .run = run,
};
