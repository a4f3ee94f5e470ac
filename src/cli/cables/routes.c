/* The addresses of `rondo setup`, for as long as the machine stays up. Fixed routes lead to each
 * other machine by all the cables that begin a shortest path, and the kernel deals connections out
 * among those. They work at once and need nothing installed, but are lost with a port that goes
 * down. So babeld runs too, where it is installed, and its routes come first. */
#include "routes.h"

#include "cli/cabling.h"
#include "cli/setup/routing.h"
#include "os/address.h"

#include <stdlib.h>
#include <string.h>

struct route_script {
  const rondo_topology *t;
  struct subnet subnet;
  int machine_count, own;
  int *machine_of; /* by rank */
  int *first_rank; /* by machine */
};

struct subnet routes_subnet(const char *text) {
  return subnet_option(text ? text : ROUTES_DEFAULT_SUBNET);
}

static int machine_at(const struct route_script *s, int cable, int end) {
  return s->machine_of[rondo_cable_node(s->t, cable, end)];
}

/* Each rank takes the lowest rank that it shares a machine with, and those are then counted. */
static void find_machines(struct route_script *s) {
  int ranks = rondo_topology_nodes(s->t);
  for (int rank = 0; rank < ranks; rank++)
    s->machine_of[rank] = rank;
  for (bool has_changed = true; has_changed;) {
    has_changed = false;
    for (int arc = 0; arc < 2 * rondo_topology_cables(s->t); arc++) {
      int cable = arc / 2, end = arc % 2;
      if (cabling_is_inside(s->t, cable) &&
          machine_at(s, cable, !end) < machine_at(s, cable, end)) {
        s->machine_of[rondo_cable_node(s->t, cable, end)] = machine_at(s, cable, !end);
        has_changed = true;
      }
    }
  }
  for (int rank = 0; rank < ranks; rank++) {
    if (s->machine_of[rank] == rank) {
      s->first_rank[s->machine_count] = rank;
      s->machine_of[rank] = s->machine_count++;
    } else {
      s->machine_of[rank] = s->machine_of[s->machine_of[rank]];
    }
  }
}

/* By machine. The caller frees it. */
static int *hops_to(const struct route_script *s, int target) {
  int *hops = cli_alloc(s->machine_count, sizeof *hops);
  memset(hops, -1, s->machine_count * sizeof *hops);
  hops[target] = 0;
  for (int level = 0; hops[s->own] < 0; level++)
    for (int arc = 0; arc < 2 * rondo_topology_cables(s->t); arc++) {
      int near = machine_at(s, arc / 2, arc % 2), far = machine_at(s, arc / 2, !(arc % 2));
      if (hops[near] == level && hops[far] < 0)
        hops[far] = level + 1;
    }
  return hops;
}

/* The end of a cable between machines that is on this one, or -1. */
static int own_end(const struct route_script *s, int cable) {
  bool has[2] = {machine_at(s, cable, 0) == s->own, machine_at(s, cable, 1) == s->own};
  return has[0] == has[1] ? -1 : has[1];
}

static void print_next_hop(const struct route_script *s, int cable, int end, bool is_dry_run) {
  const char *far = rondo_cable_address(s->t, cable, !end), *port = cabling_port(s->t, cable, end);
  union address address;
  if (!address_parse(far, &address))
    cli_exit(EXIT_USAGE, "cable %d: a route needs an IP address, and not the name %s", cable, far);
  if (address_is_link_local(&address) && !port)
    cli_exit(EXIT_USAGE, "cable %d: a route needs the port's name, as in %s%%eth1", cable,
             rondo_cable_address(s->t, cable, end));
  if (port && !routing_takes_name(port))
    cli_exit(
        EXIT_USAGE,
        "cable %d: the port '%s' needs a plainer name, which can go into a shell command unquoted",
        cable, port);
  if (!is_dry_run)
    printf(" \\\n  nexthop via %s%s%s%s", address.any.sa_family == AF_INET6 ? "inet6 " : "",
           text_before(far, '%'), port ? " dev " : "", port ? port : "");
}

static void print_route(const struct route_script *s, int target) {
  int *hops = hops_to(s, target);
  printf("ip route replace %s metric 100 src %s", subnet_address(s->subnet, target),
         subnet_address(s->subnet, s->own));
  for (int cable = 0; cable < rondo_topology_cables(s->t); cable++) {
    int end = own_end(s, cable);
    if (end >= 0 && hops[machine_at(s, cable, !end)] == hops[s->own] - 1)
      print_next_hop(s, cable, end, false);
  }
  putchar('\n');
  free(hops);
}

/* Returns whether the cluster names the ports of all this machine's cables. */
static bool list_ports(const struct route_script *s, struct texts *ports) {
  for (int cable = 0; cable < rondo_topology_cables(s->t); cable++) {
    int end = own_end(s, cable);
    const char *port = end >= 0 ? cabling_port(s->t, cable, end) : NULL;
    if (end >= 0)
      texts_add_once(ports, port ? port : "all");
  }
  return ports->count > 0 && !texts_has(ports, "all");
}

static void print_forwarding(const struct texts *ports) {
  struct texts settings = {0};
  for (size_t i = 0; i < ports->count; i++)
    routing_add_sysctls(&settings, ports->items[i]);
  if (settings.count > 0)
    printf("sysctl -qw %s\n", texts_join(&settings, " "));
}

static void print_optional_part(const char *program, const char *command, const char *input,
                                const char *otherwise) {
  printf("if command -v %s >/dev/null; then\n%s <<'END'\n%sEND\nelse\n"
         "echo 'Without %s, %s.' >&2\nfi\n",
         program, command, input, program, otherwise);
}

static void print_babeld(const struct routing *r) {
  const char *command =
      text_format("for port in %s; do\n"
                  "  [ -n \"$(ip -4 address show $port)\" ] || ip address add %s/32 dev $port\n"
                  "done\n"
                  "run=%s\n"
                  "babeld -D -I $run.pid -S $run.state -L $run.log -c /dev/stdin",
                  texts_join(&r->ports, " "), r->address, ROUTING_TRANSIENT);
  print_optional_part("babeld", command, routing_babeld_settings(r),
                      "run this again after a port has been down");
}

static void print_heading(const struct route_script *s) {
  printf("# Run this as root, and each other machine's own script there. It lasts until a "
         "restart.\n# For addresses that last, and for names, use rondo setup instead.\n# MPI then "
         "needs --mca btl_tcp_if_include " ROUTING_DEVICE
         ", and PyTorch GLOO_SOCKET_IFNAME=" ROUTING_DEVICE ".\n#\n");
  for (int machine = 0; machine < s->machine_count; machine++) {
    const char *name = rondo_topology_host(s->t, s->first_rank[machine]);
    printf("# %-15s %s%srank %d%s\n", subnet_address(s->subnet, machine), name ? name : "",
           name ? ", " : "", s->first_rank[machine], machine == s->own ? ": this machine" : "");
  }
}

void routes_print(const rondo_topology *t, int rank, struct subnet subnet) {
  int ranks = rondo_topology_nodes(t);
  if (cabling_is_design(t))
    cli_exit(EXIT_USAGE, "routes need the cables' addresses; give a cluster file that has them");
  struct route_script s = {t, subnet, .machine_of = lasting_alloc(ranks, sizeof(int)),
                           .first_rank = lasting_alloc(ranks, sizeof(int))};
  find_machines(&s);
  s.own = s.machine_of[rank];
  if (s.machine_count > subnet_room(subnet))
    cli_exit(EXIT_USAGE, "--subnet has no room for %d machines", s.machine_count);
  /* A script that is piped to a shell must be whole or empty. */
  for (int cable = 0; cable < rondo_topology_cables(t); cable++)
    if (own_end(&s, cable) >= 0)
      print_next_hop(&s, cable, own_end(&s, cable), true);

  struct routing routing = {subnet, .address = subnet_address(subnet, s.own)};
  bool knows_ports = list_ports(&s, &routing.ports);
  print_heading(&s);
  printf("set -e\n"
         "if [ -e " ROUTING_FOLDER
         " ]; then echo 'rondo setup has done this here.' >&2; exit 1; fi\n"
         "%s\n%s",
         ROUTING_REMOVE_TRANSIENT, routing_device_commands(&routing));
  print_forwarding(&routing.ports);
  for (int machine = 0; machine < s.machine_count; machine++)
    if (machine != s.own)
      print_route(&s, machine);
  if (!knows_ports)
    return;
  print_optional_part("nft", "nft -f -", routing_filter(&routing),
                      "other networks can reach these addresses too");
  print_babeld(&routing);
}
