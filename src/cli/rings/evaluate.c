/* rondo evaluate: AND, OR, PARITY or SUM on an anonymous ring. */
#include "rings.h"

#include <strings.h>

static uint64_t *first_inputs_set(const char *ones, size_t nodes) {
  uint64_t *inputs = lasting_alloc(nodes, sizeof *inputs);
  for (long long i = ones ? cli_number("--ones", ones, 0, (long long)nodes) : 1; i > 0; i--)
    inputs[i - 1] = 1;
  return inputs;
}

static int run(int argc, const char **argv) {
  struct run_options how = {0};
  const char *input_list = NULL, *ones = NULL;
  const struct poptOption options[] = {
      CLI_TEXT("inputs", 0, &input_list, "1,0,1", "each node's input: a bit, or for sum a number"),
      CLI_TEXT("ones", 0, &ones, "K",
               "with -n, set the first K inputs to 1 and the rest to 0 (default: 1)"),
      run_options_table(&how), POPT_TABLEEND};
  const char *name = cli_parse(argc, argv, options, 1, 1).items[0];
  rondo_election election = {0};
  if (rondo_protocol_find(name, &election.protocol) != RONDO_OK ||
      !(election.protocol->solves & RONDO_GOAL_VALUE))
    cli_exit(EXIT_USAGE, "unknown function '%s'; try and, or, parity or sum", name);
  if (input_list ? ones != NULL : !how.nodes)
    cli_exit(EXIT_USAGE, "give the inputs one way: --inputs 1,0,1, or -n 16 --ones 3");

  long long largest = strcasecmp(name, "sum") ? 1 : UINT32_MAX;
  election.inputs = input_list ? cli_numbers("an input", input_list, largest, &election.nodes)
                               : first_inputs_set(ones, rings_nodes(how.nodes));
  return run_and_report(election, &how, name);
}

const struct command evaluate_command = {
    .name = "evaluate",
    .summary = "Compute AND, OR, PARITY or SUM on an anonymous ring",
    .description =
        "Simulates a ring whose nodes have no ids, and in which every node must learn a\n"
        "function of all the nodes' inputs. It checks the answers, and counts the\n"
        "messages.\n",
    .usage = "(and | or | parity | sum) (--inputs 1,0,1 | -n N) [OPTION...]",
    .example = "or -n 4096 --epsilon 0.01 --runs 1000",
    .run = run,
};
