/* rondo paths: node-disjoint paths between two nodes. */
#include "base/text_file.h"
#include "cli/cli.h"

#include <rondo/paths.h>

#include <inttypes.h>
#include <limits.h>
#include <string.h>
#include <strings.h>

/* Hyper-rings and semi hyper-rings can be far too large to build, so they are read here. */
struct named_graph {
  enum { ANY_GRAPH, HYPERRING, SEMI_HYPERRING } kind;
  const char *name;
  uint64_t nodes, extra_jump;
  rondo_topology *topology; /* once needed */
};

static uint64_t read_number(const char *what, const char *text, long long least) {
  return cli_number(what, text_trim(text_format("%s", text)), least, RONDO_HYPERRING_MAX_NODES);
}

static const char *after_prefix(const char *text, const char *prefix) {
  text += strspn(text, " \t");
  return strncasecmp(text, prefix, strlen(prefix)) ? NULL : text + strlen(prefix);
}

static const rondo_topology *graph_of(struct named_graph *network) {
  if (network->topology)
    return network->topology;
  if (network->kind != ANY_GRAPH && network->nodes > INT_MAX)
    cli_exit(EXIT_USAGE, "%s is too large to build, which %s needs", network->name,
             network->kind == HYPERRING ? "a picture" : "a picture or a path between inner nodes");
  if (network->kind == SEMI_HYPERRING)
    cli_check(rondo_semi_hyperring((int)network->nodes, (int)MIN(network->extra_jump, INT_MAX),
                                   &network->topology));
  else
    network->topology = cli_topology(network->name);
  return network->topology;
}

static struct named_graph read_network(const char *name) {
  struct named_graph network = {.name = name};
  const char *size;
  if (name && (size = after_prefix(name, "hyperring:"))) {
    network.kind = HYPERRING;
    network.nodes = read_number("a hyper-ring's size", size, 2);
  } else if (name && (size = after_prefix(name, "semihyperring:"))) {
    const char *plus = strchrnul(size, '+');
    network.kind = SEMI_HYPERRING;
    network.nodes = read_number("a semi hyper-ring's size", text_before(size, '+'), 2);
    network.extra_jump = *plus ? read_number("the extra jump", plus + 1, 3) : 0;
  } else {
    network.nodes = rondo_topology_nodes(graph_of(&network));
  }
  return network;
}

static rondo_paths *find_paths(struct named_graph *network, uint64_t from, uint64_t to,
                               const rondo_paths_options *options) {
  rondo_paths *paths;
  if (network->kind == HYPERRING) {
    cli_check(rondo_hyperring_paths(network->nodes, from, to, options, &paths));
  } else if (network->kind == SEMI_HYPERRING && from == 0 && to == network->nodes - 1) {
    cli_check(rondo_semi_hyperring_paths(network->nodes, network->extra_jump, options, &paths));
  } else {
    cli_check(rondo_topology_paths(graph_of(network), (int)from, (int)to, options, &paths));
  }
  return paths;
}

static void print_json(const rondo_paths *paths) {
  json_t *list = json_array();
  for (int i = 0; i < rondo_paths_count(paths); i++) {
    json_t *nodes = json_array();
    for (int hop = 0; hop <= rondo_paths_hops(paths, i); hop++)
      json_array_append_new(nodes, json_integer((json_int_t)rondo_paths_nodes(paths, i)[hop]));
    json_array_append_new(list, nodes);
  }
  cli_print_json(json_pack("{s:o}", "paths", list));
}

static void print_table(const rondo_paths *paths) {
  if (rondo_paths_count(paths) == 0)
    puts("no path: the failed nodes disconnect the two ends");
  else
    puts("path  hops  nodes");
  for (int i = 0; i < rondo_paths_count(paths); i++) {
    printf("%4d  %4d ", i + 1, rondo_paths_hops(paths, i));
    for (int hop = 0; hop <= rondo_paths_hops(paths, i); hop++)
      printf(" %" PRIu64, rondo_paths_nodes(paths, i)[hop]);
    putchar('\n');
  }
}

static int run(int argc, const char **argv) {
  const char *name = NULL, *failed_list = NULL, *svg = NULL;
  rondo_paths_options query = {.size = sizeof query};
  const struct poptOption options[] = {
      CLI_TEXT("topology", 't', &name, "TOPOLOGY",
               "a shape, a cluster file, semihyperring:17, or semihyperring:17+5 with a jump of 5"),
      CLI_TEXT("failed", 0, &failed_list, "NODES", "nodes to avoid, such as 3,5"),
      CLI_FLAG(
          "unshortened", &query.unshortened,
          "on hyper-rings, keep the detours that the Hop-a-log and CompressSHR algorithms leave"),
      CLI_OUTPUT("svg", 0, &svg,
                 "draw the paths as SVG, for up to 1,024 nodes; - is standard output"),
      CLI_JSON,
      POPT_TABLEEND};
  struct words words = cli_parse(argc, argv, options, 2, 2);
  struct named_graph network = read_network(name);
  uint64_t from = cli_number("FROM", words.items[0], 0, (long long)network.nodes - 1);
  uint64_t to = cli_number("TO", words.items[1], 0, (long long)network.nodes - 1);
  if (failed_list && *failed_list)
    query.failed =
        cli_numbers("a failed node", failed_list, RONDO_HYPERRING_MAX_NODES, &query.failed_count);

  rondo_paths *paths = find_paths(&network, from, to, &query);
  CLI_WRITE(svg, file, rondo_paths_draw(paths, graph_of(&network), file));
  if (cli_prints_table())
    print_table(paths);
  else
    print_json(paths);
  rondo_paths_free(paths);
  rondo_topology_free(network.topology);
  return 0;
}

const struct command paths_command = {
    .name = "paths",
    .summary = "Find paths between two nodes that share no other node",
    .description = "Lists node-disjoint paths from node FROM to node TO, shortest first. With k\n"
                   "such paths, a message survives the failure of any k - 1 other nodes.\n",
    .usage = "-t TOPOLOGY FROM TO [OPTION...]",
    .example = "-t hyperring:11 0 5 --failed 4 --svg paths.svg",
    .run = run,
};
