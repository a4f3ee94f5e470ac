/* rondo discover: how the machines are cabled. */
#include "cli/cabling.h"
#include "cli/local/local_job.h"
#include "cli/remote/remote.h"
#include "routes.h"

#include <rondo/discovery.h>

#include <stdlib.h>
#include <string.h>

struct request {
  const char *cluster_file, *picture;
  int routes;
  struct subnet subnet;
};

static void keep_port(const rondo_port *port, void *ports) {
  static const char *const uses[] = {"cabled",    "shared", "looped", "silent",
                                     "unplugged", "off",    "no_ipv6"};
  json_array_append_new(ports,
                        json_pack("{s:s,s:s,s:s,s:s,s:i,s:f}", "host", port->host, "port",
                                  port->name, "use", uses[port->use], "finding", port->finding,
                                  "mtu", port->mtu, "bytes_per_s", port->bytes_per_second));
}

static const char *text_of(const json_t *object, const char *key) {
  return json_string_value(json_object_get(object, key));
}

/* The ports that are cabled are listed only if there is no table of cables. */
static void print_ports(const json_t *ports, bool has_cables) {
  const char *heading = has_cables ? "\nOther ports:\n" : "";
  for (size_t i = 0; i < json_array_size(ports); i++) {
    const json_t *port = json_array_get(ports, i);
    if (has_cables && !strcmp(text_of(port, "use"), "cabled"))
      continue;
    printf("%s%s's %s %s\n", heading, text_of(port, "host"), text_of(port, "port"),
           text_of(port, "finding"));
    heading = "";
  }
}

static void print_cables(const rondo_topology *t) {
  int host_width = (int)strlen("host"), port_width = (int)strlen("port");
  for (int arc = 0; arc < 2 * rondo_topology_cables(t); arc++) {
    const char *host = rondo_topology_host(t, rondo_cable_node(t, arc / 2, arc % 2));
    const char *port = cabling_port(t, arc / 2, arc % 2);
    host_width = MAX(host_width, (int)strlen(host));
    port_width = MAX(port_width, port ? (int)strlen(port) : 0);
  }
  printf("\ncable   rank %-*s %-*s      rank %-*s %-*s   rate\n", host_width, "host", port_width,
         "port", host_width, "host", port_width, "port");
  for (int cable = 0; cable < rondo_topology_cables(t); cable++) {
    if (cabling_is_inside(t, cable))
      continue;
    printf("%5d", cable);
    for (int end = 0; end < 2; end++) {
      int rank = rondo_cable_node(t, cable, end);
      printf("%s%5d %-*s %-*s", end ? "  -- " : "  ", rank, host_width,
             rondo_topology_host(t, rank), port_width, cabling_port(t, cable, end));
    }
    double rate = rondo_cable_rate(t, cable);
    printf("   %s\n", rate > 0 ? cli_rate(rate).text : "-");
  }
}

static void print_table(const rondo_topology *t, int rank, const json_t *ports) {
  const char *name = rondo_topology_name(t);
  printf("shape  %s\nranks  %d\nhere   rank %d, on %s\n", cli_is_auto(name) ? "irregular" : name,
         rondo_topology_nodes(t), rank, rondo_topology_host(t, rank));
  if (rondo_topology_cables(t) > 0 && !cabling_is_inside(t, 0))
    print_cables(t);
  cabling_print_limits(t);
  print_ports(ports, true);
}

static void print_json(const rondo_topology *t, int rank, json_t *ports) {
  json_t *hosts = json_array();
  for (int node = 0; node < rondo_topology_nodes(t); node++)
    json_array_append_new(hosts, json_string(rondo_topology_host(t, node)));
  const char *name = rondo_topology_name(t);
  cli_print_json(json_pack("{s:i,s:s?,s:o,s:o,s:o,s:O,s:s?}", "rank", rank, "shape",
                           cli_is_auto(name) ? NULL : name, "hosts", hosts, "cables",
                           cabling_json(t), "limits", cabling_limits_json(t), "ports", ports,
                           "remark", rondo_topology_remark(t)));
}

static int rank_main(void *data) {
  const struct request *r = data;
  json_auto_t *ports = json_array();
  rondo_topology *t;
  int rank;
  cli_progress("looking for the other machines");
  rondo_status status = rondo_discover(NULL, keep_port, ports, &t, &rank);
  cli_progress_end();
  if (status != RONDO_OK && cli_json && json_array_size(ports) > 0)
    cli_print_json(json_pack("{s:s,s:O}", "error", rondo_last_error(), "ports", ports));
  else if (status != RONDO_OK && !r->routes && cli_prints_table())
    print_ports(ports, false);
  cli_check(status);

  if (r->routes)
    routes_print(t, rank, r->subnet);
  else if (cli_prints_table())
    print_table(t, rank, ports);
  else
    print_json(t, rank, ports);
  fflush(stdout);
  cli_remark(t);
  cabling_write(t, r->cluster_file, 0);
  CLI_WRITE(r->picture, file, rondo_topology_draw(t, file));
  rondo_topology_free(t);
  return 0;
}

/* The other machines only take part. This one prints, and writes the files. */
static int run_through_ssh(const struct remote_options *where, const struct request *r,
                           const char *subnet) {
  if (!where->ranks)
    cli_exit(EXIT_USAGE, "say how many machines there are, with -n");
  const char *const others[] = {"rondo", "discover", NULL};
  struct texts here = {0};
  texts_add_all(&here, others);
  if (r->cluster_file)
    TEXTS_ADD(&here, "--write", r->cluster_file);
  if (r->picture)
    TEXTS_ADD(&here, "--svg", r->picture);
  if (subnet)
    TEXTS_ADD(&here, "--subnet", subnet);
  if (r->routes)
    texts_add(&here, "--routes");
  if (cli_json)
    texts_add(&here, "--json");
  static struct remote remote;
  remote_open(&remote, where);
  int status = remote_run(&remote, &(struct remote_job){others, here.items, .show = SHOW_HERE});
  login_set_close(&remote.logins);
  return status;
}

static int run(int argc, const char **argv) {
  struct local_job local = {.topology = "auto"};
  struct request r = {0};
  const char *timeout = NULL, *subnet = NULL, *hosts = NULL;
  int uses_ssh = 0;
  const struct poptOption options[] = {
      CLI_RANKS(&local.ranks),
      CLI_FLAG("ssh", &uses_ssh, "also start discovery on the other machines, through ssh"),
      CLI_TEXT("hosts", 0, &hosts, "A,B",
               "with --ssh, also use these machines, which ssh reaches by name"),
      CLI_OUTPUT("write", 'o', &r.cluster_file, "write the cabling to a new cluster file"),
      CLI_OUTPUT("svg", 0, &r.picture, "draw the cables as SVG, with host and port names"),
      CLI_FLAG("routes", &r.routes,
               "print the commands that give this machine IP routes to all the others, for other "
               "software"),
      CLI_SUBNET(&subnet),
      CLI_TEXT("timeout", 0, &timeout, "TIME",
               "how long to wait for the other machines (default: 60s)"),
      CLI_JSON,
      POPT_TABLEEND};
  cli_parse(argc, argv, options, 0, 0);
  if (cli_json + r.routes + cli_files_on_stdout > 1)
    cli_exit(EXIT_USAGE, "only one of --json, --routes, --write - and --svg - can be printed");
  r.subnet = routes_subnet(subnet);
  cli_check_output(r.cluster_file);
  cli_check_output(r.picture);
  if (timeout) {
    cli_check(rondo_parse_time(timeout, &(double){0}));
    setenv("RONDO_CONNECT_TIMEOUT", timeout, 1);
  }
  if (hosts && !uses_ssh)
    cli_exit(EXIT_USAGE, "--hosts goes with --ssh");
  if (uses_ssh)
    return run_through_ssh(&(struct remote_options){local.ranks, .hosts = hosts}, &r, subnet);
  return local_job_run_or_join(&local, rank_main, &r);
}

const struct command discover_command = {
    .name = "discover",
    .summary = "Find out how the machines are cabled",
    .description = "Finds the other machines through this machine's network ports, and prints the\n"
                   "cables and the shape that they make. Start it on all N machines with the same\n"
                   "secret, or on one machine with --ssh.\n",
    .usage = "-n N [--ssh] [--write FILE] [--svg FILE] [--routes] [OPTION...]",
    .example = "-n 4 --write cluster.json",
    .launcher = "RONDO_SECRET_FILE=secret ",
    .run = run,
};
