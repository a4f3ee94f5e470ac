/* rondo advise: how to cable some machines, for the call that matters to them. */
#include "cli/cabling.h"
#include "model.h"

#include <limits.h>
#include <string.h>

struct candidate_table {
  const char *cluster_path, *svg_path;
  double rate;               /* to write; or 0 */
  const char *machine_limit; /* likewise, or NULL */
  bool has_estimates;
  json_t *candidates;
};

static void list_candidate(const rondo_candidate *c, void *context) {
  struct candidate_table *l = context;
  const rondo_topology *t = c->topology;
  bool is_best = json_array_size(l->candidates) == 0;
  cli_progress_end();
  if (is_best) {
    rondo_topology *limited = NULL;
    if (l->machine_limit)
      cli_check(rondo_topology_with_limit(t, l->machine_limit, &limited));
    cabling_write(limited ? limited : t, l->cluster_path, l->rate);
    rondo_topology_free(limited);
    CLI_WRITE(l->svg_path, file, rondo_topology_draw(t, file));
  }
  if (is_best && cli_prints_table())
    printf("%-28s %10s %5s %6s %8s  %s\n", "topology", "time", "ports", "cables", "diameter",
           "stays connected without any");
  if (cli_prints_table())
    printf("%-28s %10s%c%5d %6d %8d  %d machine%s, or %d cable%s\n", rondo_topology_name(t),
           cli_time(c->plan->time).text, c->plan->lockstep ? '*' : ' ', c->ports,
           rondo_topology_cables(t), rondo_topology_diameter(t), c->machines_survived,
           c->machines_survived == 1 ? "" : "s", c->cables_survived,
           c->cables_survived == 1 ? "" : "s");
  l->has_estimates |= c->plan->lockstep;
  json_array_append_new(
      l->candidates,
      json_pack("{s:s,s:f,s:b,s:s,s:i,s:i,s:i,s:i,s:i,s:o}", "topology", rondo_topology_name(t),
                "time_s", c->plan->time, "lockstep", c->plan->lockstep, "algorithm",
                c->plan->algorithm, "ports", c->ports, "cable_count", rondo_topology_cables(t),
                "diameter", rondo_topology_diameter(t), "machines_survived", c->machines_survived,
                "cables_survived", c->cables_survived, "cables", cabling_json(t)));
}

static int run(int argc, const char **argv) {
  struct model_flags flags = {0};
  const char *ports = NULL, *collective = NULL;
  struct candidate_table l = {.candidates = json_array()};
  const struct poptOption options[] = {
      CLI_TEXT("machines", 'n', &flags.ranks, "N", "the number of machines"),
      CLI_TEXT("ports", 0, &ports, "P", "the number of ports that each machine has for cables"),
      CLI_TEXT("collective", 0, &collective, "NAME",
               "the collective by which to compare cablings (default: allreduce)"),
      CLI_TEXT("bytes", 0, &flags.bytes, "SIZE",
               "the size of that collective's whole buffer (default: 4MiB)"),
      CLI_TEXT("latency", 0, &flags.latency, "TIME", "a cable's latency (default: 20us)"),
      CLI_TEXT("bandwidth", 0, &flags.bandwidth, "RATE", "a cable's rate (default: 1Gbit)"),
      CLI_MACHINE_LIMIT(&flags.machine_limit),
      CLI_OUTPUT("write", 'o', &l.cluster_path, "write the best cabling to a new cluster file"),
      CLI_OUTPUT("svg", 0, &l.svg_path, "draw the best cabling as an SVG wiring diagram"),
      CLI_JSON,
      POPT_TABLEEND};
  struct words words = cli_parse(argc, argv, options, 0, 1);
  if (!flags.ranks || !ports)
    cli_exit(EXIT_USAGE, "say how many machines and ports there are, as in -n 8 --ports 4");
  if (words.count > 0 && collective)
    cli_exit(EXIT_USAGE, "name one collective, not both %s and %s", collective, words.items[0]);
  collective = words.count > 0 ? words.items[0] : collective;

  struct model model;
  model_read_call(&model, &flags, collective ? collective : "allreduce", "4MiB");
  model_need_one(&model, "advice");
  rondo_network_options figures = model_read_figures(&flags, false);
  figures.profile = NULL; /* it is of cables that are there already */
  l.rate = flags.bandwidth ? figures.bandwidth : 0;
  l.machine_limit = flags.machine_limit;
  if (l.cluster_path && l.svg_path && strcmp(l.cluster_path, l.svg_path) == 0)
    cli_exit(EXIT_USAGE, "--write and --svg both name %s", l.svg_path);
  cli_check_output(l.svg_path);
  cli_progress("comparing cablings");
  cli_check(rondo_advise((int)cli_number("-n", flags.ranks, 0, INT_MAX),
                         (int)cli_number("--ports", ports, 0, INT_MAX), &figures, &model.call,
                         list_candidate, &l));
  const char *name = rondo_collective_name(model.call.collective);
  if (cli_prints_table())
    printf("\nTimes are for %s of %s, at %s and %s a cable%s.\n", name,
           cli_size(model.call.bytes).text, cli_time(figures.latency).text,
           cli_rate(figures.bandwidth).text, model_limit_phrase(&figures, NULL));
  if (cli_prints_table() && l.has_estimates)
    puts("* An estimate, since the plan is large; rondo plan times each message.");
  cli_print_json(json_pack("{s:s,s:I,s:o}", "collective", name, "bytes",
                           (json_int_t)model.call.bytes, "candidates", l.candidates));
  return 0;
}

const struct command advise_command = {
    .name = "advise",
    .summary = "Find the best way to cable N machines with P ports each",
    .description = "Compares ways to cable the machines, and lists them with the fastest for one\n"
                   "collective first. Each row also says how many failures the cabling survives.\n"
                   "No cluster is needed.\n",
    .usage = "-n N --ports P [COLLECTIVE] [OPTION...]",
    .example = "-n 8 --ports 4 --bytes 16KiB --write cluster.json --svg wiring.svg",
    .run = run,
};
