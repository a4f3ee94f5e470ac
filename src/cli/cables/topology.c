/* rondo topology: what a shape looks like, and which cables to plug in. */
#include "cli/cabling.h"
#include "routes.h"

#include <limits.h>
#include <string.h>

enum { MOST_CABLES_LISTED = 65536 };

struct degrees {
  int least, most;
};

static struct degrees degrees_of(const rondo_topology *t) {
  struct degrees degrees = {INT_MAX, 0};
  for (int node = 0; node < rondo_topology_nodes(t); node++) {
    degrees.least = MIN(degrees.least, rondo_topology_degree(t, node));
    degrees.most = MAX(degrees.most, rondo_topology_degree(t, node));
  }
  return degrees;
}

static bool is_listed(const rondo_topology *t) {
  return rondo_topology_cables(t) <= MOST_CABLES_LISTED;
}

static void print_json(const rondo_topology *t) {
  json_t *cables = is_listed(t) ? cabling_json(t) : NULL;
  struct degrees degrees = degrees_of(t);
  cli_print_json(json_pack("{s:s,s:s?,s:i,s:i,s:i,s:i,s:i,s:o?,s:o?}", "topology",
                           rondo_topology_name(t), "shape", rondo_topology_shape(t), "nodes",
                           rondo_topology_nodes(t), "degree", degrees.most, "min_degree",
                           degrees.least, "diameter", rondo_topology_diameter(t), "cable_count",
                           rondo_topology_cables(t), "cables", cables, "limits",
                           is_listed(t) ? cabling_limits_json(t) : NULL));
}

static void print_table(const rondo_topology *t) {
  struct degrees degrees = degrees_of(t);
  const char *name = rondo_topology_name(t), *shape = rondo_topology_shape(t);
  printf("topology  %s\n", name);
  if (shape && strcmp(shape, name) != 0)
    printf("shape     %s\n", shape);
  printf("nodes     %d\ndegree    %d", rondo_topology_nodes(t), degrees.least);
  if (degrees.most > degrees.least)
    printf(" to %d", degrees.most);
  printf("\ndiameter  %d\ncables    %d%s\n", rondo_topology_diameter(t), rondo_topology_cables(t),
         is_listed(t) ? "" : " (too many to list)");
  if (!is_listed(t) || rondo_topology_cables(t) == 0)
    return;

  int *plugged = lasting_alloc(rondo_topology_nodes(t), sizeof *plugged);
  printf("\ncable   rank port     rank port\n");
  for (int cable = 0; cable < rondo_topology_cables(t); cable++) {
    int a = rondo_cable_node(t, cable, 0), b = rondo_cable_node(t, cable, 1);
    printf("%5d  %5d %4d -- %5d %4d", cable, a, plugged[a]++, b, plugged[b]++);
    if (rondo_cable_address(t, cable, 0))
      printf("   %s -- %s", rondo_cable_address(t, cable, 0), rondo_cable_address(t, cable, 1));
    if (rondo_cable_rate(t, cable) > 0)
      printf("   %s", cli_rate(rondo_cable_rate(t, cable)).text);
    putchar('\n');
  }
  cabling_print_limits(t);
}

static int run(int argc, const char **argv) {
  const char *name = NULL, *path = NULL, *bandwidth = NULL, *routes = NULL, *subnet = NULL;
  const char *machine_limit = NULL;
  const struct poptOption options[] = {
      CLI_TOPOLOGY(&name),
      CLI_OUTPUT("write", 'o', &path, "write a new cluster file; - is standard output"),
      CLI_TEXT("bandwidth", 0, &bandwidth, "RATE",
               "the rate to write for each cable that states none"),
      CLI_MACHINE_LIMIT(&machine_limit),
      CLI_TEXT("routes", 0, &routes, "RANK",
               "print the commands that give this rank's machine IP routes to all the others"),
      CLI_SUBNET(&subnet),
      CLI_JSON,
      POPT_TABLEEND};
  struct words words = cli_parse(argc, argv, options, 0, 1);
  if (name && words.count)
    cli_exit(EXIT_USAGE, "name one topology, not both %s and %s", name, words.items[0]);
  if (routes && !cli_prints_table())
    cli_exit(EXIT_USAGE,
             "--routes needs standard output to itself, so no other option may print there");
  double rate = 0;
  if (bandwidth)
    cli_check(rondo_parse_rate(bandwidth, &rate));

  rondo_topology *topology = cli_topology(name ? name : words.items[0]);
  if (machine_limit) {
    rondo_topology *plain = topology;
    cli_check(rondo_topology_with_limit(plain, machine_limit, &topology));
    rondo_topology_free(plain);
  }
  cabling_write(topology, path, rate);
  if (routes)
    routes_print(topology,
                 (int)cli_number("--routes", routes, 0, rondo_topology_nodes(topology) - 1),
                 routes_subnet(subnet));
  else if (cli_prints_table())
    print_table(topology);
  else
    print_json(topology);
  rondo_topology_free(topology);
  return 0;
}

const struct command topology_command = {
    .name = "topology",
    .summary = "Show a topology's cables, or write a cluster file for it",
    .description = "Prints a topology's size and cables. It can also write a cluster file, or\n"
                   "print the commands that set up IP routes. The shapes are written as ring:8,\n"
                   "torus:3x4x5, hyperring:11, hypercube:4, line:5, mesh:3x4, full:4,\n"
                   "circulant:12+2+3, bipartite:4x4 and parallel:2:ring:4.\n",
    .usage = "-t TOPOLOGY [OPTION...]",
    .example = "-t torus:3x3 --bandwidth 25Gbit --write cluster.json",
    .run = run,
};
