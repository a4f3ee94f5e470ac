#include "join/connect/arp_flux.h"

#include "join/settings/warnings.h"
#include "os/ports.h"
#include "topology/topology.h"

struct arp_survey {
  port_list ports;
  port_neighbour_list neighbours;
};

/* Where this machine sends an arc's data. Both are NULL unless that is an IPv4 neighbour. */
struct next_hop {
  const struct port_facts *port;
  const struct port_neighbour *neighbour;
};

static struct next_hop find_next_hop(const struct arp_survey *s, const rondo_topology *t, int arc) {
  union address near, far;
  if (!address_parse(t->addresses[arc], &near) ||
      !address_parse(t->addresses[arc_reverse(arc)], &far))
    return (struct next_hop){0};
  for (const struct port_facts *p = s->ports.items; p < s->ports.items + s->ports.count; p++)
    for (size_t i = 0; address_equals(&p->ipv4, &near) && i < s->neighbours.count; i++)
      if (s->neighbours.items[i].port_index == p->index &&
          address_equals(&s->neighbours.items[i].address, &far))
        return (struct next_hop){p, &s->neighbours.items[i]};
  return (struct next_hop){0};
}

/* Some machines give all their ports one hardware address, and then this one most likely does too.
 */
static bool go_to_one_port(struct next_hop a, struct next_hop b) {
  return a.port && b.port && a.port->hardware != b.port->hardware &&
         a.neighbour->hardware == b.neighbour->hardware &&
         !address_equals(&a.neighbour->address, &b.neighbour->address);
}

/* An earlier arc between the same two machines; or -1. Other ranks of this machine may hold it. */
static int earlier_parallel_arc(const rondo_topology *t, int arc, int below) {
  while (--below >= 0)
    if (host_of_rank(t, arc_tail(t, below)) == host_of_rank(t, arc_tail(t, arc)) &&
        host_of_rank(t, arc_head(t, below)) == host_of_rank(t, arc_head(t, arc)))
      break;
  return below;
}

static void warn(const struct connect_plan *plan, int arc, struct next_hop a, struct next_hop b) {
  const rondo_topology *t = plan->topology;
  warning_print("rank %d's data for %s and for %s all goes to one port of rank %d's machine, which "
                "answers ARP for both, so two cables carry only what one can. On every machine, "
                "set net.ipv4.conf.all.arp_ignore=1 and run ip neigh flush all; rondo setup -n %d "
                "makes that setting permanent",
                plan->rank, address_text(&a.neighbour->address).text,
                address_text(&b.neighbour->address).text, arc_head(t, arc), host_count(t));
}

void arp_flux_warn(const struct connect_plan *plan) {
  SCOPED_POOL(pool);
  const rondo_topology *t = plan->topology;
  struct arp_survey s = {0};
  for (int port = 0; t->addresses && port < plan->cable_count; port++) {
    int arc = port_arc(t, plan->rank, port);
    if (cable_is_inside_host(t, arc_cable(arc)) || strchr(t->addresses[arc], ':'))
      continue;
    for (int other = arc; (other = earlier_parallel_arc(t, arc, other)) >= 0;) {
      if (s.ports.count == 0 && (ports_list(&pool, &s.ports) != RONDO_OK ||
                                 port_neighbours_list(&pool, &s.neighbours) != RONDO_OK))
        return;
      struct next_hop a = find_next_hop(&s, t, other), b = find_next_hop(&s, t, arc);
      if (go_to_one_port(a, b))
        warn(plan, arc, a, b);
    }
  }
}
