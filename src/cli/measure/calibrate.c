/* rondo calibrate: measures every cable and machine, and writes a profile. */
#include "cli/local/local_job.h"

#include <rondo/doctor.h>
#include <rondo/plan.h>

#include <stdlib.h>
#include <string.h>

struct calibration {
  const char *path;
  const rondo_topology *topology;
  double *latencies, *bandwidths;
  int *had_busy_core;
  double *limits;         /* by rank */
  const char **obstacles; /* likewise */
  double median;
};

static double share_of_expected(const struct calibration *c, int cable) {
  double stated = rondo_cable_rate(c->topology, cable);
  for (int end = 0; end < 2; end++) {
    double limit = rondo_limit_rate(c->topology, rondo_cable_limit(c->topology, cable, end));
    stated = limit > 0 ? MIN(stated, limit) : stated;
  }
  return c->bandwidths[cable] / (stated > 0 ? stated : c->median);
}

static void print_json(const struct calibration *c) {
  json_t *cables = json_array();
  for (int cable = 0; cable < rondo_topology_cables(c->topology); cable++)
    json_array_append_new(cables,
                          json_pack("{s:[ii],s:f,s:f,s:b,s:b}", "ranks",
                                    rondo_cable_node(c->topology, cable, 0),
                                    rondo_cable_node(c->topology, cable, 1), "latency_s",
                                    c->latencies[cable], "bytes_per_s", c->bandwidths[cable],
                                    "slow", share_of_expected(c, cable) < RONDO_SLOW_SHARE,
                                    "had_busy_core", c->had_busy_core[cable]));
  json_t *limits = json_array(), *obstacles = json_array();
  for (int rank = 0; rank < rondo_topology_nodes(c->topology); rank++) {
    json_array_append_new(obstacles, json_pack("s?", c->obstacles[rank]));
    json_array_append_new(limits, c->limits[rank] > 0 ? json_real(c->limits[rank]) : json_null());
  }
  cli_print_json(json_pack("{s:s,s:s?,s:o,s:o,s:o}", "topology", rondo_topology_name(c->topology),
                           "profile", c->path, "cables", cables, "limits_bytes_per_s", limits,
                           "limits_hidden_because", obstacles));
}

/* One line for each run of ranks that have the same. */
static void print_obstacles(const struct calibration *c) {
  int ranks = rondo_topology_nodes(c->topology);
  for (int first = 0, last = 0; first < ranks; first = ++last) {
    while (last + 1 < ranks && c->obstacles[last + 1] == c->obstacles[first])
      last++;
    if (c->obstacles[first] && first == last)
      printf("\nNo machine limit was measured for rank %d: %s.\n", first, c->obstacles[first]);
    else if (c->obstacles[first])
      printf("\nNo machine limit was measured for ranks %d to %d: %s.\n", first, last,
             c->obstacles[first]);
  }
}

static void print_table(const struct calibration *c) {
  bool had_busy_core = false;
  printf("cable   rank     rank    latency           rate\n");
  for (int cable = 0; cable < rondo_topology_cables(c->topology); cable++) {
    printf("%5d  %5d -- %5d %10s %14s", cable, rondo_cable_node(c->topology, cable, 0),
           rondo_cable_node(c->topology, cable, 1), cli_time(c->latencies[cable]).text,
           cli_rate(c->bandwidths[cable]).text);
    if (share_of_expected(c, cable) < RONDO_SLOW_SHARE)
      printf("  slow: %.0f%% of %s", 100 * share_of_expected(c, cable),
             rondo_cable_rate(c->topology, cable) > 0 ? "its stated rate" : "the median");
    puts(c->had_busy_core[cable] ? "  (a core set the pace)" : "");
    had_busy_core |= c->had_busy_core[cable];
  }
  if (had_busy_core)
    puts("\nWhere a core set the pace, the rate is what this job reached, and the cable may carry "
         "more.\nFree some cores or raise RONDO_THREADS, and measure again.");
  for (int rank = 0, listed = 0; rank < rondo_topology_nodes(c->topology); rank++)
    if (c->limits[rank] > 0)
      printf("%slimit  %s at the machine of rank %d, for all its cables together\n",
             listed++ ? "" : "\n", cli_rate(c->limits[rank]).text, rank);
  print_obstacles(c);
  if (c->path)
    printf("\nWrote %s. Give it to every rank as RONDO_PROFILE, or to rondo plan as --profile.\n",
           c->path);
}

static void report(struct calibration *c) {
  size_t cables = rondo_topology_cables(c->topology);
  double *sorted =
      memcpy(lasting_alloc(cables, sizeof *sorted), c->bandwidths, cables * sizeof *sorted);
  c->median = cli_median(sorted, cables);
  CLI_WRITE(c->path, file,
            rondo_profile_write_limits(c->topology, c->latencies, c->bandwidths, c->limits, file));
  if (cli_prints_table())
    print_table(c);
  else
    print_json(c);
}

static int rank_main(void *data) {
  struct calibration *c = data;
  rondo_comm *comm;
  unsetenv("RONDO_PROFILE"); /* which may be the file that this run is to make */
  cli_check(rondo_init(NULL, &comm));
  c->topology = rondo_comm_topology(comm);
  int cables = rondo_topology_cables(c->topology);
  c->latencies = lasting_alloc(cables, sizeof *c->latencies);
  c->bandwidths = lasting_alloc(cables, sizeof *c->bandwidths);
  c->had_busy_core = lasting_alloc(cables, sizeof *c->had_busy_core);
  c->limits = lasting_alloc(rondo_size(comm), sizeof *c->limits);
  c->obstacles = lasting_alloc(rondo_size(comm), sizeof *c->obstacles);
  if (rondo_rank(comm) == 0)
    cli_progress("measuring %d cables", cables);
  cli_check(rondo_calibrate_cables(comm, c->latencies, c->bandwidths, c->had_busy_core));
  cli_check(rondo_calibrate_limits(comm, c->bandwidths, c->limits, c->obstacles));
  cli_progress_end();
  if (rondo_rank(comm) == 0)
    report(c);
  cli_check(rondo_finalize(comm));
  return 0;
}

static int run(int argc, const char **argv) {
  struct local_job local = {0};
  struct calibration c = {0};
  const struct poptOption options[] = {
      CLI_RANKS(&local.ranks), CLI_TOPOLOGY(&local.topology),
      CLI_OUTPUT(
          "output", 'o', &c.path,
          "write the profile to this file, on rank 0's machine (default: only print the figures)"),
      CLI_JSON, POPT_TABLEEND};
  cli_parse(argc, argv, options, 0, 0);
  if (!rondo_is_launched()) /* or else it may be for another machine */
    cli_check_output(c.path);
  return local_job_run_or_join(&local, rank_main, &c);
}

const struct command calibrate_command = {
    .name = "calibrate",
    .summary = "Measure every cable and every machine's limit, and write a profile",
    .description =
        "Measures each cable's latency and rate, and how much each machine can carry on\n"
        "all its cables at once. Jobs read the profile from RONDO_PROFILE. Under a\n"
        "launcher, the command is one rank of that job. Otherwise it starts all the\n"
        "ranks on this machine.\n" CLI_RANKS_DEFAULTS,
    .usage = "[-n N] [-t TOPOLOGY] [-o FILE]",
    .example = "-t ring:4 -o profile.json",
    .run = run,
};
