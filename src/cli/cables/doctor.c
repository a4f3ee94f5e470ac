/* rondo doctor: says which of a rank's cables are down, miswired or slow, and then what the whole
 * cluster needs. */
#include "cli/local/local_job.h"
#include "cli/local/replace.h"
#include "nccl_check.h"

#include <rondo/doctor.h>

#include <stdlib.h>
#include <string.h>

struct doctor_output {
  json_t *cables, *advice;
  int rank;
  bool is_healthy;
  int checks_nccl;
};

static void report(const rondo_checkup *c, void *context) {
  static const char *const names[] = {"ok", "slow", "miswired", "down", "refused"};
  struct doctor_output *out = context;
  out->is_healthy &= c->health == RONDO_CABLE_OK;
  out->rank = c->rank;
  cli_progress_end();
  json_array_append_new(out->cables,
                        json_pack("{s:i,s:i,s:i,s:s,s:f,s:s}", "cable", c->cable, "rank", c->rank,
                                  "peer", c->peer, "health", names[c->health], "bytes_per_s",
                                  c->bytes_per_second, "finding", c->finding));
  if (!cli_json)
    printf("rank %d, cable %d to rank %d: %s: %s\n", c->rank, c->cable, c->peer, names[c->health],
           c->finding);
  fflush(stdout);
}

static void advise(const rondo_advice *a, void *context) {
  struct doctor_output *out = context;
  json_array_append_new(out->advice, json_pack("{s:b,s:s,s:s?}", "fault", a->is_fault, "problem",
                                               a->problem, "fix", a->fix));
}

static void print_verdict(const char *verdict, const json_t *all) {
  printf("cluster: %s\n", verdict);
  for (size_t i = 0; i < json_array_size(all); i++) {
    const json_t *advice = json_array_get(all, i);
    const char *fix = json_string_value(json_object_get(advice, "fix"));
    printf("  %s: %s\n", json_is_true(json_object_get(advice, "fault")) ? "fault" : "note",
           json_string_value(json_object_get(advice, "problem")));
    if (fix)
      printf("    fix: %s\n", fix);
  }
}

static int rank_main(void *data) {
  static const char *const verdicts[] = {"healthy", "faulty", "unknown"};
  struct doctor_output *out = data;
  out->cables = json_array();
  out->advice = json_array();
  rondo_diagnosis verdict;
  cli_progress("checking this rank's cables");
  cli_check(rondo_check_cluster(NULL, report, advise, out, &verdict));
  cli_progress_end();
  bool shares_terminal = getenv("RONDO_RUN") && out->rank > 0;
  if (!cli_json && !shares_terminal)
    print_verdict(verdicts[verdict], out->advice);
  json_t *nccl = out->checks_nccl ? nccl_check() : NULL;
  /* Only the rank that prints a fault fails for it, so that a launcher quotes the verdict. */
  bool is_well = verdict == RONDO_CLUSTER_FAULTY ? shares_terminal : out->is_healthy;
  bool has_passed = is_well && (!out->checks_nccl || json_is_true(json_object_get(nccl, "passed")));
  cli_print_json(json_pack("{s:b,s:o,s:s,s:o,s:o*}", "healthy", out->is_healthy, "cables",
                           out->cables, "verdict", verdicts[verdict], "advice", out->advice, "nccl",
                           nccl));
  return has_passed ? 0 : EXIT_FAILED;
}

static int run(int argc, const char **argv) {
  struct local_job local = {.policy.keep_going = true, .never_rehearses = true};
  struct doctor_output out = {.is_healthy = true};
  const char *timeout = NULL;
  const struct poptOption options[] = {
      CLI_RANKS(&local.ranks),
      CLI_TOPOLOGY(&local.topology),
      CLI_TEXT("timeout", 0, &timeout, "TIME",
               "how long to wait for the neighbours (default: 15s)"),
      CLI_FLAG("nccl", &out.checks_nccl,
               "also test and time rondo's replacement for NCCL on the GPUs (default: only if "
               "RONDO_REPLACE has nccl)"),
      CLI_JSON,
      POPT_TABLEEND};
  cli_parse(argc, argv, options, 0, 0);
  out.checks_nccl |= replace_has_nccl();
  const char *launched_on = getenv("RONDO_LAUNCH_STAGE") ? getenv("RONDO_CLUSTER") : NULL;
  if (local.topology && cli_is_file(local.topology) && launched_on && !strcmp(launched_on, "auto"))
    cli_exit(EXIT_USAGE,
             "-n may number the machines otherwise than the file does. Give the file to the "
             "launcher: rondo launch -t %s -- rondo doctor",
             local.topology);
  cli_export_topology(local.topology);
  const char *cabling = getenv("RONDO_CLUSTER");
  if (cabling && cli_is_file(cabling)) /* a file that cannot be read is the first thing to say */
    rondo_topology_free(cli_topology(cabling));
  if (!rondo_is_launched() && ((cabling && cli_is_file(cabling)) || getenv("RONDO_HOSTFILE")))
    cli_exit(EXIT_USAGE,
             "start it on every machine, with RONDO_RANK or a launcher, as you would start a job");
  if (!rondo_is_launched() && local.ranks && !local.topology && !cabling)
    fprintf(stderr,
            "rondo doctor: these ranks are all on this machine. To check %s machines, run: rondo "
            "launch -n %s -- rondo doctor%s\n",
            local.ranks, local.ranks, out.checks_nccl ? " --nccl" : "");
  if (timeout)
    cli_check(rondo_parse_time(timeout, &(double){0}));
  setenv("RONDO_CONNECT_TIMEOUT", timeout ? timeout : "15s", timeout != NULL);
  return local_job_run_or_join(&local, rank_main, &out);
}

const struct command doctor_command = {
    .name = "doctor",
    .summary = "Check a cluster's cables, and say how to fix any faults",
    .description = "Connects and tests each cable, reports those that are slow, miswired or down,\n"
                   "and lists the fixes in order. Start it on every machine as you would a job,\n"
                   "as with: rondo launch -t cluster.json -- rondo doctor\n",
    .usage = "[-t TOPOLOGY | -t auto -n N] [--timeout TIME] [--nccl]",
    .example = "-t cluster.json",
    .run = run,
};
