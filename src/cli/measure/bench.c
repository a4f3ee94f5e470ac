/* rondo bench: times a collective over a range of sizes, and checks its results. */
#include "bottleneck.h"
#include "workload.h"

#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum { MOST_AUTOMATIC_ITERATIONS = 2000, MOST_ITERATIONS = 10000000, BARRIERS_TO_TIME = 15 };

#define SECONDS_A_SIZE 0.2

struct bench {
  struct workload workload;
  struct sizes sizes;
  const char *algorithm, *latency, *bandwidth, *machine_limit, *profile, *trace;
  size_t iterations; /* 0 for as many as fit in SECONDS_A_SIZE */
  double barrier_seconds;
};

struct result {
  size_t bytes, iterations;
  double seconds;
  struct processor_time processor; /* of the mean call, each figure at the rank with the most */
  uint64_t wrong;
  rondo_explanation plan;
  struct bottleneck bottleneck;
};

/* The last call's result is checked. No rank's processor time includes the filling, or a wait for
 * another's. */
static void refill(const struct workload *w, struct processor_meter *meter) {
  processor_meter_pause(meter);
  workload_fill(w);
  cli_check(rondo_barrier(w->comm));
  processor_meter_resume(meter);
}

/* Each call starts from a barrier, and takes as long as its slowest rank. Gives the median. */
static void time_calls(const struct workload *w, size_t iterations, struct result *r) {
  double *times = cli_alloc(iterations, sizeof *times);
  struct processor_meter meter = {.polling_clock = rondo_polling_time};
  cli_check(rondo_barrier(w->comm));
  processor_meter_resume(&meter);
  for (size_t i = 0; i < iterations; i++) {
    if (i == iterations - 1)
      refill(w, &meter);
    cli_check(rondo_barrier(w->comm));
    double start = clock_now();
    cli_check(workload_call(w));
    times[i] = clock_now() - start;
  }
  processor_meter_pause(&meter);
  cli_check(processor_meter_finish(&meter, iterations, &r->processor));
  cli_check(rondo_allreduce(w->comm, &r->processor, &r->processor,
                            sizeof r->processor / sizeof(double), RONDO_F64, RONDO_MAX));
  cli_check(rondo_allreduce(w->comm, times, times, iterations, RONDO_F64, RONDO_MAX));
  r->seconds = cli_median(times, iterations);
  free(times);
}

static double time_barrier(rondo_comm *comm) {
  double times[BARRIERS_TO_TIME];
  for (int i = 0; i < BARRIERS_TO_TIME; i++) {
    double start = clock_now();
    cli_check(rondo_barrier(comm));
    times[i] = clock_now() - start;
  }
  cli_check(rondo_allreduce(comm, times, times, BARRIERS_TO_TIME, RONDO_F64, RONDO_MAX));
  return cli_median(times, BARRIERS_TO_TIME);
}

static void trace_one_call(const struct workload *w, const char *path) {
  FILE *file = cli_create(rondo_rank(w->comm) == 0 ? path : NULL);
  cli_check(rondo_trace_start(w->comm));
  cli_check(workload_call(w));
  cli_check(rondo_trace_stop(w->comm, file));
  cli_close(file, path);
}

static struct result measure(struct bench *b, size_t bytes) {
  struct workload *w = &b->workload;
  struct result r = {.iterations = b->iterations, .plan.size = sizeof r.plan};
  workload_prepare(w, bytes);
  cli_check(rondo_explain(w->comm, w->collective, w->count, w->type, w->root, &r.plan));
  if (b->algorithm && strncasecmp(b->algorithm, r.plan.algorithm, strcspn(b->algorithm, ":")) != 0)
    cli_exit(EXIT_USAGE, "%s has no algorithm '%s'", rondo_collective_name(w->collective),
             b->algorithm);
  time_calls(w, 1, &r);
  if (r.iterations == 0)
    r.iterations = (size_t)MIN(1 + SECONDS_A_SIZE / r.seconds, MOST_AUTOMATIC_ITERATIONS);
  r.bytes = w->elements * rondo_type_size(w->type);
  time_calls(w, r.iterations, &r);
  r.bottleneck =
      bottleneck_of(&(struct call_timing){r.seconds, b->barrier_seconds, r.processor, &r.plan});
  r.wrong = workload_count_wrong(w);
  cli_check(rondo_allreduce(w->comm, &r.wrong, &r.wrong, 1, RONDO_U64, RONDO_SUM));
  if (b->trace && bytes == b->sizes.items[b->sizes.count - 1])
    trace_one_call(w, b->trace);
  workload_release(w);
  return r;
}

/* What turns the algorithm's bandwidth into that of the busiest link, as nccl-tests has it. */
static double bus_factor(const struct workload *w) {
  double others = 1 - 1.0 / rondo_size(w->comm);
  if (w->collective == RONDO_BROADCAST || w->collective == RONDO_REDUCE)
    return 1;
  return w->collective == RONDO_ALLREDUCE ? 2 * others : others;
}

static void print_heading(const struct workload *w) {
  rondo_options job = {.size = sizeof job};
  cli_check(rondo_options_from_environment(&job));
  printf("# %s, %d ranks %s %s\n", rondo_collective_name(w->collective), rondo_size(w->comm),
         job.topology || job.cluster ? "on" : "behind a switch, linked as",
         rondo_topology_name(rondo_comm_topology(w->comm)));
  for (int link = 0; rondo_link_description(w->comm, link); link++)
    printf("# rank 0: %s\n", rondo_link_description(w->comm, link));
  rondo_explanation probe = {.size = sizeof probe};
  cli_check(rondo_explain(w->comm, RONDO_BROADCAST, 1, RONDO_U8, 0, &probe));
  bool rated = probe.limit > 0;
  printf("#%11s %11s %5s %6s %5s %12s %8s %8s %7s  algorithm%s\n", "size", "count", "type", "redop",
         "root", "time", "algbw", "busbw", "#wrong",
         rated ? "               predicted  of limit" : "");
  printf("#%11s %11s %31s %8s %8s%*s\n", "(B)", "(elements)", "(us)", "(GB/s)", "(GB/s)",
         rated ? 43 : 0, rated ? "(us)" : "");
}

static void print_row(const struct workload *w, const struct result *r) {
  double rate = (double)r->bytes / r->seconds / 1e9;
  printf("%12zu %11zu %5s %6s %5d %12.2f %8.4f %8.4f %7llu  %-*s", r->bytes, w->count,
         rondo_type_name(w->type), cli_reduces(w->collective) ? rondo_op_name(w->op) : "none",
         cli_has_root(w->collective) ? w->root : -1, r->seconds * 1e6, rate, rate * bus_factor(w),
         (unsigned long long)r->wrong, r->plan.limit > 0 ? 20 : 0, r->plan.algorithm);
  if (r->plan.limit > 0)
    printf(" %12.2f %8.1f%%", r->plan.predicted * 1e6, 100 * r->plan.limit / r->seconds);
  putchar('\n');
  fflush(stdout);
}

static json_t *per_gib(double seconds, size_t bytes) {
  return bytes > 0 ? json_real(seconds * 0x1p30 / (double)bytes) : json_null();
}

static json_t *row_json(const struct workload *w, const struct result *r) {
  double rate = (double)r->bytes / r->seconds / 1e9;
  bool known = r->plan.limit > 0;
  return json_pack("{s:I,s:I,s:I,s:f,s:f,s:f,s:I,s:s,s:I,s:o?,s:o?,s:o?,s:o,s:o,s:f,s:f,s:s}",
                   "bytes", (json_int_t)r->bytes, "count", (json_int_t)w->count, "iterations",
                   (json_int_t)r->iterations, "time_s", r->seconds, "algbw_gb_s", rate,
                   "busbw_gb_s", rate * bus_factor(w), "wrong", (json_int_t)r->wrong, "algorithm",
                   r->plan.algorithm, "segments", (json_int_t)r->plan.segments, "limit_s",
                   known ? json_real(r->plan.limit) : NULL, "share_of_limit",
                   known ? json_real(r->plan.limit / r->seconds) : NULL, "predicted_s",
                   known ? json_real(r->plan.predicted) : NULL, "busiest_thread_s_per_gib",
                   per_gib(r->processor.busiest, r->bytes), "all_threads_s_per_gib",
                   per_gib(r->processor.all, r->bytes), "busiest_thread_share",
                   r->processor.busiest / r->processor.elapsed, "working_share",
                   r->processor.working / r->processor.elapsed, "held_back_by", r->bottleneck.name);
}

static void print_json(const struct workload *w, json_t *rows) {
  json_t *links = json_array();
  for (int link = 0; rondo_link_description(w->comm, link); link++)
    json_array_append_new(links, json_string(rondo_link_description(w->comm, link)));
  cli_print_json(
      json_pack("{s:s,s:i,s:s,s:s,s:s?,s:i,s:o,s:O}", "collective",
                rondo_collective_name(w->collective), "ranks", rondo_size(w->comm), "topology",
                rondo_topology_name(rondo_comm_topology(w->comm)), "type", rondo_type_name(w->type),
                "op", cli_reduces(w->collective) ? rondo_op_name(w->op) : NULL, "root",
                cli_has_root(w->collective) ? w->root : -1, "links", links, "results", rows));
}

static int rank_main(void *data) {
  struct bench *b = data;
  struct workload *w = &b->workload;
  cli_check(rondo_init(NULL, &w->comm));
  bool is_first = rondo_rank(w->comm) == 0, prints = is_first && cli_prints_table();
  if (prints)
    print_heading(w);
  json_auto_t *rows = json_array();
  uint64_t wrong = 0;
  b->barrier_seconds = time_barrier(w->comm);
  for (int i = 0; i < b->sizes.count; i++) {
    struct result r = measure(b, b->sizes.items[i]);
    wrong += r.wrong;
    json_array_append_new(rows, row_json(w, &r));
    if (prints)
      print_row(w, &r);
    if (prints && i == b->sizes.count - 1 && rondo_size(w->comm) > 1)
      printf("# The call of %s is held back by %s.\n", cli_size(r.bytes).text, r.bottleneck.phrase);
  }
  if (is_first)
    print_json(w, rows);
  cli_check(rondo_finalize(w->comm));
  if (wrong > 0 && is_first)
    cli_exit(EXIT_FAILED, "%llu elements were wrong", (unsigned long long)wrong);
  return wrong > 0 ? EXIT_FAILED : 0;
}

static rondo_op parse_op(const char *text) {
  static const rondo_op ops[] = {RONDO_SUM, RONDO_MIN, RONDO_MAX};
  for (size_t i = 0; i < COUNT_OF(ops); i++)
    if (!strcasecmp(text, rondo_op_name(ops[i])))
      return ops[i];
  cli_exit(EXIT_USAGE, "--op is sum, min or max, not '%s'", text);
}

/* The ranks read these settings as any program's would. */
static void export_settings(const struct bench *b) {
  cli_export("RONDO_ALGORITHM", b->algorithm);
  cli_export("RONDO_LATENCY", b->latency);
  cli_export("RONDO_BANDWIDTH", b->bandwidth);
  cli_export("RONDO_MACHINE_LIMIT", b->machine_limit);
  cli_export("RONDO_PROFILE", b->profile);
  cli_check(rondo_options_from_environment(&(rondo_options){.size = sizeof(rondo_options)}));
}

static int run(int argc, const char **argv) {
  static struct bench b;
  struct local_job local = {0};
  const char *sizes = NULL, *first = NULL, *last = NULL, *factor = NULL, *iterations = NULL;
  const char *type = NULL, *op = NULL, *root = NULL;
  int in_place = 0;
  const struct poptOption options[] = {
      CLI_RANKS(&local.ranks),
      CLI_TOPOLOGY(&local.topology),
      CLI_TEXT("bytes", 0, &sizes, "SIZES",
               "the sizes of the whole buffer: a list such as 8,4MiB, or a sweep such as 8..4MiB "
               "(default: the sweep of -b and -e)"),
      CLI_TEXT("minbytes", 'b', &first, "SIZE", "the first size of the sweep (default: 8)"),
      CLI_TEXT("maxbytes", 'e', &last, "SIZE", "the last size of the sweep (default: 4MiB)"),
      CLI_TEXT("stepfactor", 'f', &factor, "N",
               "the factor between the sizes of a sweep (default: 2)"),
      CLI_TEXT("iterations", 'i', &iterations, "N",
               "the number of timed calls for each size (default: as many as fit in 0.2 s)"),
      CLI_TEXT("type", 0, &type, "TYPE",
               "the element type: u8 to u64, i8 to i64, f16, bf16, f32 or f64 (default: f32)"),
      CLI_TEXT("op", 0, &op, "OP", "the reduction: sum, min or max (default: sum)"),
      CLI_TEXT("root", 0, &root, "RANK", "the root, for a collective that has one (default: 0)"),
      CLI_FLAG("in-place", &in_place, "use the same buffer for input and output"),
      CLI_ALGORITHM(&b.algorithm),
      CLI_TEXT("latency", 0, &b.latency, "TIME",
               "a cable's latency, for planning (default: RONDO_LATENCY, or else the transport's)"),
      CLI_TEXT("bandwidth", 0, &b.bandwidth, "RATE",
               "a cable's rate, for planning and for the limit that results are compared with "
               "(default: RONDO_BANDWIDTH)"),
      CLI_MACHINE_LIMIT(&b.machine_limit),
      CLI_TEXT("profile", 0, &b.profile, "FILE",
               "take the latencies and rates from this file, which rondo calibrate writes "
               "(default: RONDO_PROFILE)"),
      CLI_OUTPUT("trace", 0, &b.trace, "write a Perfetto trace of one call of the last size"),
      CLI_JSON,
      POPT_TABLEEND};
  struct words words = cli_parse(argc, argv, options, 1, 1);

  struct workload *w = &b.workload;
  cli_check(rondo_parse_collective(words.items[0], &w->collective));
  w->type = type ? cli_type(type) : RONDO_F32;
  w->op = op ? parse_op(op) : RONDO_SUM;
  w->root = root && cli_has_root(w->collective) ? (int)cli_number("--root", root, 0, INT32_MAX) : 0;
  w->in_place = in_place;
  if (in_place && w->collective == RONDO_ALLTOALL)
    cli_exit(EXIT_USAGE, "alltoall has no in-place form");
  b.iterations = iterations ? cli_number("--iterations", iterations, 1, MOST_ITERATIONS) : 0;
  int step = factor ? (int)cli_number("-f", factor, 2, 1024) : 2;
  if (sizes && (first || last))
    cli_exit(EXIT_USAGE, "give --bytes, or -b and -e, not both");
  if (sizes)
    cli_sizes(&b.sizes, sizes, step);
  else
    cli_sweep(&b.sizes, first ? first : "8", last ? last : "4MiB", step);
  if (w->collective == RONDO_BARRIER)
    b.sizes.count = 1;
  export_settings(&b);
  if (!rondo_is_launched()) /* or else it may be for another machine */
    cli_check_output(b.trace);
  return local_job_run_or_join(&local, rank_main, &b);
}

const struct command bench_command = {
    .name = "bench",
    .summary = "Time a collective on real ranks, and check its results",
    .description = "Times a collective at each size, and checks every result. COLLECTIVE is\n"
                   "allreduce, allgather, reduce-scatter, broadcast, reduce, alltoall, gather,\n"
                   "scatter or barrier. Under a launcher, the command is one rank of that job.\n"
                   "Otherwise it starts all the ranks on this machine.\n" CLI_RANKS_DEFAULTS,
    .usage = "COLLECTIVE [-n N] [-t TOPOLOGY] [--bytes SIZES] [OPTION...]",
    .example = "allreduce -t torus:3x3 --bytes 8..4MiB",
    .run = run,
};
