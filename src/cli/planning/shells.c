/* rondo shells: the counting behind Jung and Sakho's theorem. */
#include "cli/cli.h"

#include <rondo/plan.h>

#include <inttypes.h>

enum { MOST_DIMENSIONS = 62, MOST_HOPS = 256 };

struct torus {
  int k, n, v;
};

/* Fills in M for every p, and returns their sum: the nodes at that distance. */
static uint64_t count_shell(struct torus torus, int t, uint64_t *counts) {
  uint64_t nodes = 0;
  for (int p = 0; p <= torus.n; p++) {
    cli_check(rondo_torus_count(p, torus.v, torus.n, torus.k, t, &counts[p]));
    nodes += counts[p];
  }
  return nodes;
}

static json_t *shell_json(struct torus torus, int t, uint64_t nodes, const uint64_t *counts) {
  json_t *by_p = json_array();
  for (int p = 0; p <= torus.n; p++)
    json_array_append_new(by_p, json_integer((json_int_t)counts[p]));
  return json_pack("{s:i,s:I,s:o}", "t", t, "nodes", (json_int_t)nodes, "m", by_p);
}

static int run(int argc, const char **argv) {
  const char *value = NULL;
  const struct poptOption options[] = {
      CLI_TEXT("value", 'v', &value, "V",
               "the v of M(p,v), in hops along one dimension (default: 0)"),
      CLI_JSON, POPT_TABLEEND};
  struct words words = cli_parse(argc, argv, options, 2, 2);
  struct torus torus = {(int)cli_number("K", words.items[0], 3, 2 * MOST_HOPS),
                        (int)cli_number("N", words.items[1], 1, MOST_DIMENSIONS),
                        value ? (int)cli_number("V", value, 0, MOST_HOPS) : 0};
  int links = 2 * torus.n, diameter = torus.n * (torus.k / 2);
  uint64_t counts[MOST_DIMENSIONS + 1];
  count_shell(torus, 0, counts);
  if (diameter > MOST_HOPS)
    cli_exit(EXIT_USAGE, "the diameter of %d is past the limit of %d", diameter, MOST_HOPS);

  json_t *shells = json_array();
  bool all_divide = true;
  if (!cli_json)
    printf("%4s %12s %14s   M(p,%d) for p = 0, 1, ...\n", "t", "nodes", "a link", torus.v);
  for (int t = 1; t <= diameter; t++) {
    uint64_t nodes = count_shell(torus, t, counts);
    all_divide &= nodes % links == 0;
    json_array_append_new(shells, shell_json(torus, t, nodes, counts));
    if (cli_json)
      continue;
    printf("%4d %12" PRIu64 " %14.10g  ", t, nodes, (double)nodes / links);
    for (int p = 0; p <= torus.n; p++)
      printf(" %" PRIu64, counts[p]);
    putchar('\n');
  }
  cli_print_json(json_pack("{s:i,s:i,s:i,s:b,s:o}", "k", torus.k, "n", torus.n, "v", torus.v,
                           "divides", all_divide, "shells", shells));
  if (!cli_json)
    printf("\n%s among a node's %d links.\n",
           all_divide ? "Every shell divides"
                      : "Whole blocks cannot balance: not every shell divides",
           links);
  return 0;
}

const struct command shells_command = {
    .name = "shells",
    .summary = "Count the nodes at each distance in a torus",
    .description = "Counts the nodes at each distance from one node, in a torus of N dimensions\n"
                   "with K nodes along each. It also gives Jung and Sakho's M(p,v): how many of\n"
                   "those nodes are v hops away along exactly p dimensions.\n",
    .usage = "K N [--value V]",
    .example = "5 2 --value 1",
    .run = run,
};
