/* Running an election or an evaluation: once, many times, or in a search. */
#include "cli/local/local_job.h"
#include "rings.h"

#include <rondo.h>

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

struct poptOption run_options_table(struct run_options *o) {
  const struct poptOption options[] = {
      CLI_TEXT("nodes", 'n', &o->nodes, "N", "the size of the ring"),
      CLI_TEXT("seed", 0, &o->seed, "S", "for random rings, coins and schedules (1)"),
      CLI_TEXT("starters", 0, &o->starters, "0,3", "the positions that start unprompted (all)"),
      CLI_TEXT("schedule", 0, &o->schedule, "NAME", "unit, random, newest, smallest or blocks"),
      CLI_TEXT("order", 0, &o->order, "2l,0r", "replay these deliveries"),
      CLI_TEXT("coins", 0, &o->coins, "0110", "each node's first coin"),
      CLI_TEXT("contenders", 0, &o->contenders, "C", "anonymous rings: how many contend (all)"),
      CLI_TEXT("epsilon", 0, &o->epsilon, "E", "anonymous rings: the chance of failure to allow"),
      CLI_TEXT("runs", 0, &o->runs, "R", "run R times, with successive seeds"),
      CLI_FLAG("every-order", &o->every_order, "go through every order of delivery"),
      CLI_FLAG("processes", &o->processes, "run on real processes, one a node"),
      CLI_TEXT("topology", 't', &o->topology, "TOPOLOGY", "their cabling (a ring)"),
      CLI_FLAG("trace", &o->trace, "print each delivery"),
      CLI_TEXT("svg", 0, &o->svg, "FILE", "draw a space-time diagram"),
      CLI_JSON(&o->json),
      POPT_TABLEEND};
  static struct poptOption kept[sizeof options / sizeof *options];
  memcpy(kept, options, sizeof options);
  return (struct poptOption){.argInfo = POPT_ARG_INCLUDE_TABLE, .arg = kept};
}

static void check_together(const struct run_options *options) {
  if (options->runs && (options->every_ring || options->every_order))
    cli_exit(EXIT_USAGE, "--runs samples and --every-... searches: choose one");
  if (options->runs && (options->trace || options->svg))
    cli_exit(EXIT_USAGE, "--trace and --svg show one run, so they do not go with --runs");
  if (options->processes && (options->runs || options->every_ring || options->every_order ||
                             options->trace || options->svg))
    cli_exit(EXIT_USAGE, "--processes makes one run, which is neither traced nor drawn");
  if (options->topology && !options->processes)
    cli_exit(EXIT_USAGE, "--topology goes with --processes");
  if (options->trace + options->json + cli_is_stdout(options->svg) > 1)
    cli_exit(EXIT_USAGE, "only one of --trace, --json and --svg - can have standard output");
}

static void show(const struct election_report *report, const struct run_options *options) {
  if (options->svg) {
    FILE *file = cli_create(options->svg);
    cli_check(rondo_elect_draw(report->election, file));
    cli_close(file, options->svg);
  }
  if (options->trace) {
    cli_check(rondo_elect_trace(report->election, stdout));
    putchar('\n');
  }
  if (options->json)
    cli_print_json(report_json(report));
  else if (!cli_is_stdout(options->svg))
    report_print(report);
}

static void write_list(FILE *file, const char *option, const uint64_t *values, size_t count) {
  for (size_t i = 0; values && i < count; i++)
    fprintf(file, "%s%" PRIu64, i ? "," : option, values[i]);
}

/* Whatever a shell might act on goes inside single quotes. */
static void write_word(FILE *file, const char *before, const char *word) {
  if (!word || !*word)
    return;
  const char *plain = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789,./_+-";
  const char *quote = word[strspn(word, plain)] ? "'" : "";
  fprintf(file, "%s%s", before, quote);
  for (; *word; word++)
    if (*word == '\'')
      fputs("'\\''", file);
    else
      fputc(*word, file);
  fputs(quote, file);
}

/* The caller frees the result. */
static char *replay_command(const rondo_election *run, const struct run_options *options,
                            const char *name) {
  char *text;
  size_t size;
  FILE *file = open_memstream(&text, &size);
  if (!file)
    cli_exit(EXIT_FAILED, "out of memory");
  fprintf(file, "rondo %s", cli_command->name);
  write_word(file, " ", name);
  write_list(file, run->inputs ? " --inputs " : " --ids ", run->inputs ? run->inputs : run->ids,
             run->nodes);
  if (run->goal)
    fprintf(file, " --goal %c", 'A' + __builtin_ctz(run->goal));
  fputs(run->time_n ? " --time-n" : "", file);
  write_word(file, " --seed ", options->seed);
  write_word(file, " --starters ", options->starters);
  write_word(file, " --contenders ", options->contenders);
  write_word(file, " --epsilon ", options->epsilon);
  write_word(file, " --schedule ", run->schedule);
  write_word(file, " --coins ", run->coins);
  write_word(file, " --order ", run->order);
  cli_close(file, "the replay command");
  return text;
}

static int run_search(const rondo_election *election, const struct run_options *options,
                      const char *name) {
  rondo_outcome worst = {.size = sizeof worst};
  rondo_search search = {.size = sizeof search, .worst = &worst};
  rondo_election *witness;
  unsigned every =
      (options->every_ring ? RONDO_EVERY_RING : 0) | (options->every_order ? RONDO_EVERY_ORDER : 0);
  cli_check(rondo_elect_search(election, every, &search, &witness));
  char *replay = replay_command(witness, options, name);
  show(&(struct election_report){witness, &worst, .search = &search, .replay = replay}, options);
  free(replay);
  rondo_witness_free(witness);
  return worst.verdict ? EXIT_FAILED : 0;
}

static int run_many(const rondo_election *election, const struct run_options *options) {
  rondo_summary summary = {.size = sizeof summary};
  cli_check(
      rondo_elect_many(election, cli_number("--runs", options->runs, 1, INT64_MAX), &summary));
  show(&(struct election_report){election, .summary = &summary}, options);
  return summary.faults || (summary.deadlocks && election->epsilon == 0) ? EXIT_FAILED : 0;
}

static int run_once(const rondo_election *election, const struct run_options *options) {
  rondo_outcome outcome = {.size = sizeof outcome};
  cli_check(rondo_elect(election, &outcome));
  show(&(struct election_report){election, .outcome = &outcome}, options);
  return outcome.verdict ? EXIT_FAILED : 0;
}

struct election_job {
  const rondo_election *election;
  const struct run_options *options;
};

static int rank_main(void *data) {
  const struct election_job *job = data;
  rondo_comm *comm;
  rondo_outcome outcome = {.size = sizeof outcome};
  cli_check(rondo_init(NULL, &comm));
  cli_check(rondo_elect_on(comm, job->election, &outcome));
  bool reports = rondo_rank(comm) == 0;
  if (reports)
    show(&(struct election_report){job->election, .outcome = &outcome}, job->options);
  cli_close(stdout, "standard output");
  cli_check(rondo_finalize(comm));
  return reports && outcome.verdict ? EXIT_FAILED : 0;
}

static int run_on_processes(const rondo_election *election, const struct run_options *options) {
  /* Bad input is refused here, once, and not by every rank. */
  if (election->schedule || election->order || (election->protocol->solves & RONDO_GOAL_ATTRITION))
    cli_exit(EXIT_USAGE, "--schedule, --order and pure-attrition are for the simulator only");
  rondo_outcome simulated = {.size = sizeof simulated};
  cli_check(rondo_elect(election, &simulated));
  char ranks[24], ring[32];
  snprintf(ranks, sizeof ranks, "%zu", simulated.nodes);
  snprintf(ring, sizeof ring, "ring:%s", ranks);
  struct local_job local = {.ranks = ranks,
                            .topology = options->topology ? options->topology : ring};
  return local_job_run_or_join(&local, rank_main, &(struct election_job){election, options});
}

/* The caller frees the result. */
static size_t *read_starters(const char *text, size_t *count) {
  uint64_t *numbers = cli_numbers("a starter's position", text, RONDO_MOST_RING_NODES, count);
  size_t *starters = cli_alloc(*count, sizeof *starters);
  for (size_t i = 0; i < *count; i++)
    starters[i] = numbers[i];
  free(numbers);
  return starters;
}

int run_and_report(rondo_election election, const struct run_options *options, const char *name) {
  check_together(options);
  size_t nodes = rings_nodes(options->nodes);
  if (nodes && election.nodes && nodes != election.nodes)
    cli_exit(EXIT_USAGE, "-n is %zu, but the list has %zu entries", nodes, election.nodes);
  election.size = sizeof election;
  election.nodes = nodes ? nodes : election.nodes;
  election.seed = rings_seed(options->seed);
  election.schedule = options->schedule;
  election.order = options->order;
  election.coins = options->coins;
  election.epsilon = rings_epsilon(options->epsilon);
  if (options->contenders)
    election.contenders = cli_number("--contenders", options->contenders, 1, RONDO_MOST_RING_NODES);
  size_t *starters =
      options->starters ? read_starters(options->starters, &election.starter_count) : NULL;
  election.starters = starters;

  int status;
  if (options->processes)
    status = run_on_processes(&election, options);
  else if (options->every_ring || options->every_order)
    status = run_search(&election, options, name);
  else
    status = options->runs ? run_many(&election, options) : run_once(&election, options);
  free(starters);
  return status;
}
