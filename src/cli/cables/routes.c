/* Each machine gets one IPv4 address, on a device of its own that has the same name everywhere,
 * because MPI and Gloo are told a device and not an address. Its routes lead to each other machine
 * by all the cables that begin a shortest path, and the kernel deals connections out among those.
 * An IPv4 route can go through an IPv6 neighbour (RFC 8950), so the cables need no addresses. */
#include "routes.h"

#include "cli/cabling.h"
#include "os/address.h"

#include <arpa/inet.h>
#include <stdlib.h>
#include <string.h>

#define DEVICE "rondo0"

struct route_script {
  const rondo_topology *t;
  struct subnet subnet;
  int machine_count, own;
  int *machine_of; /* by rank */
  int *first_rank; /* by machine */
};

struct subnet routes_subnet(const char *text) {
  text = text ? text : ROUTES_DEFAULT_SUBNET;
  size_t length = strcspn(text, "/");
  struct in_addr base;
  if (!text[length] || inet_pton(AF_INET, text_before(text, '/'), &base) != 1)
    cli_exit(EXIT_USAGE, "--subnet is written as " ROUTES_DEFAULT_SUBNET ", not '%s'", text);
  int prefix = (int)cli_number("the prefix of --subnet", text + length + 1, 8, 30);
  return (struct subnet){ntohl(base.s_addr) & (UINT32_MAX << (32 - prefix)), prefix};
}

static struct label address_of(const struct route_script *s, int machine) {
  struct label label;
  inet_ntop(AF_INET, &(struct in_addr){htonl(s->subnet.base + machine + 1)}, label.text,
            sizeof label.text);
  return label;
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

/* Only names that the shell and sysctl take as they stand. */
static bool is_plain(const char *name) {
  static const char plain[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-";
  return *name && !name[strspn(name, plain)];
}

static void print_next_hop(const struct route_script *s, int cable, int end, bool is_dry_run) {
  const char *far = rondo_cable_address(s->t, cable, !end), *port = cabling_port(s->t, cable, end);
  union address address;
  if (!address_parse(far, &address))
    cli_exit(EXIT_USAGE, "cable %d: a route needs an IP address, and not the name %s", cable, far);
  if (address_is_link_local(&address) && !port)
    cli_exit(EXIT_USAGE, "cable %d: a route needs the port's name, as in %s%%eth1", cable,
             rondo_cable_address(s->t, cable, end));
  if (port && !is_plain(port))
    cli_exit(EXIT_USAGE, "cable %d: the port '%s' needs a plainer name", cable, port);
  if (!is_dry_run)
    printf(" \\\n  nexthop via %s%s%s%s", address.any.sa_family == AF_INET6 ? "inet6 " : "",
           text_before(far, '%'), port ? " dev " : "", port ? port : "");
}

static void print_route(const struct route_script *s, int target) {
  int *hops = hops_to(s, target);
  printf("ip route replace %s src %s", address_of(s, target).text, address_of(s, s->own).text);
  for (int cable = 0; cable < rondo_topology_cables(s->t); cable++) {
    int end = own_end(s, cable);
    if (end >= 0 && hops[machine_at(s, cable, !end)] == hops[s->own] - 1)
      print_next_hop(s, cable, end, false);
  }
  putchar('\n');
  free(hops);
}

/* Where the ports are known, the machine forwards only what comes by a cable. An answer may come
 * back by another cable, which strict rp_filter would drop. */
static void print_forwarding(const struct route_script *s) {
  struct texts ports = {0};
  for (int cable = 0; cable < rondo_topology_cables(s->t); cable++) {
    const char *port = cabling_port(s->t, cable, own_end(s, cable));
    if (own_end(s, cable) >= 0)
      texts_add_once(&ports, port ? port : "all");
  }
  for (const char **port = ports.items; port && *port; port++)
    printf("sysctl -qw net/ipv4/conf/%s/forwarding=1 net/ipv4/conf/%s/rp_filter=2\n", *port, *port);
}

static void print_heading(const struct route_script *s) {
  printf("# Run this as root, and its like on every other machine. It lasts until a restart.\n"
         "# MPI then needs --mca btl_tcp_if_include " DEVICE
         ", and PyTorch GLOO_SOCKET_IFNAME=" DEVICE ".\n#\n");
  for (int machine = 0; machine < s->machine_count; machine++) {
    const char *name = rondo_topology_host(s->t, s->first_rank[machine]);
    printf("# %-15s %s%srank %d%s\n", address_of(s, machine).text, name ? name : "",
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
  if (s.machine_count > (1 << (32 - subnet.prefix)) - 2)
    cli_exit(EXIT_USAGE, "--subnet has no room for %d machines", s.machine_count);
  /* A script that is piped to a shell must be whole or empty. */
  for (int cable = 0; cable < rondo_topology_cables(t); cable++)
    if (own_end(&s, cable) >= 0)
      print_next_hop(&s, cable, own_end(&s, cable), true);

  print_heading(&s);
  printf("set -e\n"
         "ip link del " DEVICE " 2>/dev/null || true\n"
         "ip link add " DEVICE " type dummy 2>/dev/null || ip link add " DEVICE " type bridge\n"
         "ip addr add %s/%d dev " DEVICE "\n"
         "ip link set " DEVICE " up\n",
         address_of(&s, s.own).text, subnet.prefix);
  print_forwarding(&s);
  for (int machine = 0; machine < s.machine_count; machine++)
    if (machine != s.own)
      print_route(&s, machine);
}
