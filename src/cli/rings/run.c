/* Running an election or an evaluation: once, many times, or in a search. */
#include "cli/local/local_job.h"
#include "rings.h"

#include <rondo.h>

#include <inttypes.h>
#include <string.h>

struct poptOption run_options_table(struct run_options *o) {
  const struct poptOption options[] = {
      CLI_TEXT("nodes", 'n', &o->nodes, "N", "the number of nodes in the ring"),
      CLI_TEXT("seed", 0, &o->seed, "S",
               "the seed for random rings, coins and schedules (default: 1)"),
      CLI_TEXT("starters", 0, &o->starters, "0,3",
               "the positions, from 0, that start by themselves; the others start on their first "
               "message (default: all)"),
      CLI_TEXT("schedule", 0, &o->schedule, "NAME",
               "the messages' delays: unit (the default), random, or one of the adversaries "
               "newest, smallest and blocks"),
      CLI_TEXT("order", 0, &o->order, "2l,0r",
               "replay these deliveries first; 2l gives position 2 the next message from its left"),
      CLI_TEXT("coins", 0, &o->coins, "0110",
               "the result of each node's first coin toss (default: random)"),
      CLI_TEXT("contenders", 0, &o->contenders, "C",
               "on an anonymous ring, how many nodes contend (default: all)"),
      CLI_TEXT("epsilon", 0, &o->epsilon, "E",
               "on an anonymous ring, the probability of failure to allow (default: 0)"),
      CLI_TEXT("runs", 0, &o->runs, "R", "run R times with successive seeds, and print statistics"),
      CLI_FLAG("every-order", &o->every_order,
               "search every order of delivery for a fault or the worst case"),
      CLI_FLAG("processes", &o->processes,
               "run each node as a real process, instead of simulating"),
      CLI_TEXT("topology", 't', &o->topology, "TOPOLOGY",
               "with --processes, the cabling between the processes (default: a ring)"),
      CLI_FLAG("trace", &o->trace, "print each delivery"),
      CLI_OUTPUT("svg", 0, &o->svg, "draw a space-time diagram as SVG"),
      CLI_JSON,
      POPT_TABLEEND};
  static struct poptOption kept[COUNT_OF(options)];
  memcpy(kept, options, sizeof options);
  return (struct poptOption){.argInfo = POPT_ARG_INCLUDE_TABLE, .arg = kept};
}

static void check_together(const struct run_options *options) {
  if (options->runs && (options->every_ring || options->every_order))
    cli_exit(EXIT_USAGE,
             "--runs cannot be combined with --every-ring or --every-order: choose one");
  if (options->runs && (options->trace || options->svg))
    cli_exit(EXIT_USAGE, "--trace and --svg show one run, so they do not go with --runs");
  if (options->processes && (options->runs || options->every_ring || options->every_order ||
                             options->trace || options->svg))
    cli_exit(EXIT_USAGE, "--processes makes one run, which is neither traced nor drawn");
  if (options->topology && !options->processes)
    cli_exit(EXIT_USAGE, "--topology goes with --processes");
  if (options->trace + cli_json + cli_files_on_stdout > 1)
    cli_exit(EXIT_USAGE, "only one of --trace, --json and --svg - can have standard output");
}

static void show(const struct election_report *report, const struct run_options *options) {
  CLI_WRITE(options->svg, file, rondo_elect_draw(report->election, file));
  if (options->trace) {
    cli_check(rondo_elect_trace(report->election, stdout));
    putchar('\n');
  }
  if (cli_json)
    cli_print_json(report_json(report));
  else if (cli_prints_table())
    report_print(report);
}

/* These give "" for no value. Whatever a shell might act on goes inside single quotes. */
static const char *list_option(const char *option, const uint64_t *values, size_t count) {
  char *text = lasting_alloc(strlen(option) + count * sizeof "18446744073709551615," + 1, 1);
  for (size_t i = 0, length = 0; values && i < count; i++)
    length += sprintf(text + length, "%s%" PRIu64, i ? "," : option, values[i]);
  return text;
}

static const char *word_option(const char *option, const char *word) {
  if (!word || !*word)
    return "";
  const char *plain = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789,./_+-";
  return text_format("%s%s", option, word[strspn(word, plain)] ? text_quote(word) : word);
}

static const char *replay_command(const rondo_election *run, const struct run_options *options,
                                  const char *name) {
  const char *parts[] = {word_option(" ", name),
                         run->inputs ? list_option(" --inputs ", run->inputs, run->nodes)
                                     : list_option(" --ids ", run->ids, run->nodes),
                         run->goal ? text_format(" --goal %c", 'A' + __builtin_ctz(run->goal)) : "",
                         run->time_n ? " --time-n" : "",
                         word_option(" --seed ", options->seed),
                         word_option(" --starters ", options->starters),
                         word_option(" --contenders ", options->contenders),
                         word_option(" --epsilon ", options->epsilon),
                         word_option(" --schedule ", run->schedule),
                         word_option(" --coins ", run->coins),
                         word_option(" --order ", run->order)};
  const char *command = text_format("rondo %s", cli_command->name);
  for (size_t i = 0; i < COUNT_OF(parts); i++)
    command = text_format("%s%s", command, parts[i]);
  return command;
}

static int run_search(const rondo_election *election, const struct run_options *options,
                      const char *name) {
  rondo_outcome worst = {.size = sizeof worst};
  rondo_search search = {.size = sizeof search, .worst = &worst};
  rondo_election *witness;
  unsigned every =
      (options->every_ring ? RONDO_EVERY_RING : 0) | (options->every_order ? RONDO_EVERY_ORDER : 0);
  cli_check(rondo_elect_search(election, every, &search, &witness));
  const char *replay = replay_command(witness, options, name);
  show(&(struct election_report){witness, &worst, .search = &search, .replay = replay}, options);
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
  const char *ranks = text_format("%zu", simulated.nodes), *ring = text_format("ring:%s", ranks);
  struct local_job local = {.ranks = ranks,
                            .topology = options->topology ? options->topology : ring};
  return local_job_run_or_join(&local, rank_main, &(struct election_job){election, options});
}

static size_t *read_starters(const char *text, size_t *count) {
  uint64_t *numbers = cli_numbers("a starter's position", text, RONDO_MOST_RING_NODES, count);
  size_t *starters = lasting_alloc(*count, sizeof *starters);
  for (size_t i = 0; i < *count; i++)
    starters[i] = numbers[i];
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
  if (options->starters)
    election.starters = read_starters(options->starters, &election.starter_count);

  if (options->processes)
    return run_on_processes(&election, options);
  if (options->every_ring || options->every_order)
    return run_search(&election, options, name);
  return options->runs ? run_many(&election, options) : run_once(&election, options);
}
