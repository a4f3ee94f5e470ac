/* rondo bound: the lower bounds for rings, and K(n) by SAT. */
#include "rings.h"

#include <ccadical.h>
#include <inttypes.h>
#include <math.h>
#include <strings.h>

static void *solver_init(void) {
  CCaDiCaL *solver = ccadical_init();
  ccadical_set_option(solver, "quiet", 1);
  return solver;
}
static void solver_add(void *solver, int literal) { ccadical_add(solver, literal); }
static int solver_solve(void *solver) { return ccadical_solve(solver); }
static int solver_value(void *solver, int literal) { return ccadical_val(solver, literal); }
static void solver_release(void *solver) { ccadical_release(solver); }

/* Checks the solver's set twice without it: by counting stretches, and by running it. Returns
 * the number of rings. */
static uint64_t verify(const rondo_message_set *set, size_t nodes, uint64_t *messages) {
  rondo_message_set_report report = {.size = sizeof report};
  cli_check(rondo_message_set_check(set, &report));
  rondo_election election = {
      .size = sizeof election, .protocol = rondo_message_set_protocol(set), .nodes = nodes};
  rondo_outcome worst = {.size = sizeof worst};
  rondo_search search = {.size = sizeof search, .worst = &worst};
  cli_check(rondo_elect_search(&election, RONDO_EVERY_RING, &search, NULL));
  if (!report.exhaustive || worst.verdict || worst.messages != report.worst_messages)
    cli_exit(EXIT_FAILED, "the solver's set fails the check: %s",
             report.exhaustive ? worst.fault : report.why_not_exhaustive);
  *messages = worst.messages;
  return search.cases;
}

static void known_size(size_t nodes, const char *path) {
  const rondo_sat_solver solver = {sizeof solver, solver_init,  solver_add,
                                   solver_solve,  solver_value, solver_release};
  rondo_message_set *set;
  cli_check(rondo_message_set_optimal(nodes, &solver, &set));
  uint64_t messages, rings = verify(set, nodes, &messages);
  CLI_WRITE(path, file, rondo_message_set_write(set, file));
  cli_print_json(json_pack("{s:I,s:I,s:I,s:o}", "nodes", (json_int_t)nodes, "messages",
                           (json_int_t)messages, "rings_checked", (json_int_t)rings, "set",
                           rings_set_json(set)));
  if (cli_prints_table()) {
    printf("K(%zu) = %" PRIu64 "\n\nThese order patterns reach it, as checked on every ring:",
           nodes, messages);
    rings_print_set(set);
  }
  rondo_message_set_free(set);
}

static void print_bound(const rondo_ring_bound *bound) {
  if (isnan(bound->messages))
    printf("%14s  %s\n", "-", bound->claim);
  else
    printf("%14.1f  %s\n", bound->messages, bound->claim);
  printf("%16s  %s\n%16s  %s\n", "", bound->formula, "", bound->source);
  if (bound->caveat)
    printf("%16s  Note: %s.\n", "", bound->caveat);
}

static void all_bounds(size_t nodes, double epsilon) {
  json_t *bounds = json_object();
  if (!cli_json)
    printf("%14s  for n = %zu and epsilon = %g\n", "messages", nodes, epsilon);
  for (size_t i = 0; i < rondo_ring_bound_count(); i++) {
    rondo_ring_bound bound = {.size = sizeof bound};
    cli_check(rondo_ring_bound_at(i, nodes, epsilon, &bound));
    json_object_set_new(bounds, bound.name,
                        json_pack("{s:o,s:s,s:s,s:s,s:s?}", "messages", rings_real(bound.messages),
                                  "claim", bound.claim, "formula", bound.formula, "source",
                                  bound.source, "caveat", bound.caveat));
    if (!cli_json)
      print_bound(&bound);
  }
  cli_print_json(
      json_pack("{s:I,s:f,s:o}", "nodes", (json_int_t)nodes, "epsilon", epsilon, "bounds", bounds));
}

static int run(int argc, const char **argv) {
  const char *nodes = NULL, *epsilon = NULL, *path = NULL;
  const struct poptOption options[] = {
      CLI_TEXT("nodes", 'n', &nodes, "N", "the size of the ring; the same as the argument N"),
      CLI_TEXT("epsilon", 0, &epsilon, "E",
               "the probability of failure to allow on anonymous rings (default: 0)"),
      CLI_OUTPUT(
          "write", 'o', &path,
          "with known-size, write the optimal message set, which 'rondo elect FILE' can run"),
      CLI_JSON, POPT_TABLEEND};
  struct words words = cli_parse(argc, argv, options, 0, 2);
  bool is_known_size = words.count > 0 && !strcasecmp(words.items[0], "known-size");
  if (words.count - is_known_size + (nodes != NULL) != 1)
    cli_exit(EXIT_USAGE,
             "give one ring size, as in 'rondo bound 1024' or 'rondo bound known-size 5'");
  if (is_known_size ? epsilon : path)
    cli_exit(EXIT_USAGE, "--write goes with known-size, and --epsilon does not");
  size_t count = rings_nodes(nodes ? nodes : words.items[is_known_size]);
  if (is_known_size)
    known_size(count, path);
  else
    all_bounds(count, rings_epsilon(epsilon));
  return 0;
}

const struct command bound_command = {
    .name = "bound",
    .summary = "Give the lower bounds for elections, or compute K(N) exactly",
    .description = "Prints the published lower bounds on the messages of an election among N\n"
                   "nodes. With known-size, a SAT solver computes K(N), the least worst-case\n"
                   "number of messages on a unidirectional ring whose size is known, for N from 2\n"
                   "to 9.\n",
    .usage = "[known-size] N [OPTION...]",
    .example = "known-size 6 --write best.json",
    .run = run,
};
