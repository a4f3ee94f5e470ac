/* Each rank has tried its own cables, and the flooding has seen where each port really leads.
 * Causes are named before their effects, and each cable gets the first that applies: plugs in the
 * wrong ports, a port that cannot work, and then whatever its ranks found. */
#include "protocol/discovery/repairs.h"

#include "base/text_file.h"
#include "base/util.h"
#include "protocol/discovery/phrases.h"
#include "protocol/discovery/replug.h"
#include "topology/topology.h"

#include <string.h>

enum { UNKNOWN = -1, PLAIN_MTU = 1500 };

struct reviewed_end {
  const struct cable_finding *finding; /* or NULL */
  struct port_ref port;                /* either number may be UNKNOWN */
};

struct review {
  struct pool *pool;
  const struct machine_map *map;
  const rondo_topology *wanted;
  bool is_discovered;
  advice_list *list;
  int *machine_of;           /* by rank; or UNKNOWN */
  struct reviewed_end *ends; /* by arc */
  bool *is_explained;        /* by cable */
  uint64_t *in_use;          /* by machine: the ports that cables should be in, as bits */
};

static void advise(struct review *r, bool is_fault, const char *problem, const char *fix) {
  VECTOR_PUSH(r->pool, r->list, (rondo_advice){is_fault, problem, fix});
}

static const char *host_of(const struct review *r, struct port_ref ref) {
  return r->map->machines[ref.machine]->host;
}

static const char *name_of(const struct review *r, struct port_ref ref) {
  return machine_map_port(r->map, ref)->name;
}

static struct phrase describe_end(const struct review *r, int arc) {
  const struct reviewed_end *end = &r->ends[arc];
  int rank = arc_tail(r->wanted, arc);
  if (end->port.port != UNKNOWN)
    return describe_port(r->map, end->port);
  struct phrase w = {""};
  const char *host =
      end->port.machine != UNKNOWN ? host_of(r, end->port) : rondo_topology_host(r->wanted, rank);
  APPEND(w.text, "rank %d%s%s", rank, host ? " on " : "", host ? host : "");
  return w;
}

static struct phrase describe_cable(const struct review *r, int cable) {
  struct phrase w = {""};
  APPEND(w.text, "cable %d, from %s to %s,", cable, describe_end(r, 2 * cable).text,
         describe_end(r, 2 * cable + 1).text);
  return w;
}

/* ---- What the records say of the wanted cables ---- */

static int find_port(const struct record *machine, const char *name) {
  for (int port = 0; port < machine->port_count; port++)
    if (!strcmp(machine->ports[port].name, name))
      return port;
  return UNKNOWN;
}

/* A machine that has another cluster file may speak of ranks and cables that we do not have. */
static void read_machine(struct review *r, int machine) {
  const struct record *m = r->map->machines[machine];
  for (int local = 0; local < m->rank_count; local++)
    if (m->ranks[local] >= 0 && m->ranks[local] < r->wanted->nodes)
      r->machine_of[m->ranks[local]] = machine;
  for (const struct cable_finding *f = m->findings; f < m->findings + m->finding_count; f++) {
    int port = find_port(m, f->port);
    if (f->arc >= 2 * (uint32_t)r->wanted->cables)
      continue;
    r->ends[f->arc] = (struct reviewed_end){f, {machine, port}};
    if (port != UNKNOWN)
      r->in_use[machine] |= UINT64_C(1) << port;
  }
}

/* The finding of the end that fared worse, or NULL if the cable is well. */
static const struct cable_finding *worse_finding(const struct review *r, int cable) {
  const struct cable_finding *worse = NULL;
  for (int arc = 2 * cable; arc < 2 * cable + 2; arc++) {
    const struct cable_finding *f = r->ends[arc].finding;
    if (f && f->health > (worse ? worse->health : RONDO_CABLE_OK))
      worse = f;
  }
  return worse;
}

static bool is_dead(const struct review *r, int cable) {
  const struct cable_finding *f = worse_finding(r, cable);
  return f && f->bits_per_second == 0 && !f->drops_large_frames && f->health != RONDO_CABLE_REFUSED;
}

static bool has_both_ports(const struct review *r, int cable) {
  return r->ends[2 * cable].port.port != UNKNOWN && r->ends[2 * cable + 1].port.port != UNKNOWN;
}

/* ---- Plugs in the wrong ports ---- */

static const char *describe_move(const struct review *r, const struct plug_move *m) {
  const char *from = name_of(r, m->from), *to = name_of(r, m->to);
  if (m->from.machine != m->to.machine)
    return pool_printf(r->pool,
                       m->is_swap ? "swap the plugs in %s and %s" : "move the plug in %s to %s",
                       describe_port(r->map, m->from).text, describe_port(r->map, m->to).text);
  if (!m->is_swap)
    return pool_printf(r->pool, "on %s, move the cable from %s to %s", host_of(r, m->from), from,
                       to);
  bool is_rising = strverscmp(from, to) < 0;
  return pool_printf(r->pool, "on %s, swap the cables in %s and %s", host_of(r, m->from),
                     is_rising ? from : to, is_rising ? to : from);
}

static const char *describe_miswiring(const struct review *r, int cable) {
  struct phrase near, far;
  describe_use(r->map, r->ends[2 * cable].port, &near);
  describe_use(r->map, r->ends[2 * cable + 1].port, &far);
  return pool_printf(r->pool, "%s is miswired: the first %s, and the second %s",
                     describe_cable(r, cable).text, near.text, far.text);
}

static bool is_plugged_right(const struct review *r, int cable) {
  const struct network_segment *s = machine_map_segment(r->map, r->ends[2 * cable].port);
  return s && s == machine_map_segment(r->map, r->ends[2 * cable + 1].port);
}

static rondo_status review_plugs(struct review *r) {
  struct wanted_cable *cables = POOL_NEW(r->pool, struct wanted_cable, r->wanted->cables);
  int *cable_of = POOL_NEW(r->pool, int, r->wanted->cables), count = 0;
  TRY(pool_status(r->pool));
  for (int cable = 0; cable < r->wanted->cables; cable++)
    if (has_both_ports(r, cable)) {
      cable_of[count] = cable;
      cables[count++] =
          (struct wanted_cable){{r->ends[2 * cable].port, r->ends[2 * cable + 1].port},
                                .is_working = !is_dead(r, cable) || is_plugged_right(r, cable)};
    }
  move_list moves;
  TRY(replug(r->pool, r->map, cables, count, &moves));
  for (const struct plug_move *m = moves.items; m < moves.items + moves.count; m++)
    advise(r, true, describe_miswiring(r, cable_of[m->cable]), describe_move(r, m));
  for (int i = 0; i < count; i++)
    r->is_explained[cable_of[i]] = cables[i].is_repaired;
  return RONDO_OK;
}

/* ---- Ports that cannot work ---- */

/* NULL if no command would help. */
static const char *describe_port_fix(const struct review *r, struct port_ref ref) {
  const char *host = host_of(r, ref), *name = name_of(r, ref);
  switch (machine_map_port(r->map, ref)->state) {
  case PORT_OFF: return pool_printf(r->pool, "on %s, run: sudo ip link set %s up", host, name);
  case PORT_NO_IPV6:
    return pool_printf(r->pool, "on %s, run: sudo sysctl -w net/ipv6/conf/%s/disable_ipv6=0", host,
                       name);
  case PORT_NO_ADDRESS:
    return pool_printf(r->pool, "on %s, run: sudo sysctl -w net/ipv6/conf/%s/addr_gen_mode=0", host,
                       name);
  case PORT_DUPLICATE:
    return pool_printf(r->pool, "on %s, give %s another hardware address, with ip link set", host,
                       name);
  default: return NULL;
  }
}

static void advise_on_port(struct review *r, struct port_ref ref, bool is_fault, const char *fix) {
  struct phrase finding;
  describe_use(r->map, ref, &finding);
  advise(r, is_fault, pool_printf(r->pool, "%s %s", describe_port(r->map, ref).text, finding.text),
         fix);
}

/* A cable with IPv4 addresses works without IPv6. */
static void review_own_ports(struct review *r, int cable) {
  for (int arc = 2 * cable; arc < 2 * cable + 2; arc++) {
    struct port_ref ref = r->ends[arc].port;
    const char *fix = ref.port != UNKNOWN ? describe_port_fix(r, ref) : NULL;
    if (!fix || (machine_map_segment(r->map, ref) && !is_dead(r, cable)))
      continue;
    bool needs_ipv6 = r->wanted->addresses && strchr(r->wanted->addresses[arc], ':');
    bool is_cause =
        is_dead(r, cable) && (needs_ipv6 || machine_map_port(r->map, ref)->state == PORT_OFF);
    advise_on_port(r, ref, is_cause, fix);
    r->is_explained[cable] |= is_cause;
  }
}

/* Discovery takes what it finds, so a port that should have had a cable shows only here. */
static void review_spare_port(struct review *r, struct port_ref ref, bool has_faults) {
  const struct port_record *port = machine_map_port(r->map, ref);
  struct phrase finding;
  rondo_port_use use = describe_use(r->map, ref, &finding);
  bool is_for_a_lan = port->traits & (PORT_HAS_ROUTER | PORT_IS_WIRELESS | PORT_HAS_NO_SOCKET);
  bool may_matter = r->is_discovered || (has_faults && use != RONDO_PORT_UNPLUGGED);
  enum port_obstacle obstacle = left_out_because(r->map, ref);
  bool is_left_out =
      obstacle != OBSTACLE_NONE || (use == RONDO_PORT_NO_IPV6 && !port_has_address(port));
  const char *fix = describe_port_fix(r, ref);
  if (obstacle != OBSTACLE_NONE && (!fix || obstacle == OBSTACLE_FIREWALL))
    fix = pool_printf(r->pool, "%s", describe_fix(r->map, obstacle).text);
  if (may_matter && !is_for_a_lan && use >= RONDO_PORT_LOOPED)
    advise_on_port(r, ref, r->is_discovered && is_left_out, fix);
}

/* ---- What the ranks found ---- */

static bool lacks_carrier(const struct review *r, int cable) {
  for (int arc = 2 * cable; arc < 2 * cable + 2; arc++)
    if (r->ends[arc].port.port != UNKNOWN &&
        machine_map_port(r->map, r->ends[arc].port)->state == PORT_NO_CARRIER)
      return true;
  return false;
}

static void review_dead_cable(struct review *r, int cable, const char *name) {
  int near = arc_tail(r->wanted, 2 * cable), far = arc_head(r->wanted, 2 * cable);
  if (lacks_carrier(r, cable))
    advise(r, true, pool_printf(r->pool, "%s has no carrier", name),
           pool_printf(r->pool, "plug a cable into %s and %s, or replace the one that is there",
                       describe_end(r, 2 * cable).text, describe_end(r, 2 * cable + 1).text));
  else if (has_both_ports(r, cable) && is_plugged_right(r, cable))
    advise(r, true, pool_printf(r->pool, "%s is plugged in right, but does not connect", name),
           pool_printf(r->pool, "%s; and see the routes",
                       describe_fix(r->map, OBSTACLE_FIREWALL).text));
  else
    advise(r, true, pool_printf(r->pool, "%s does not connect", name),
           pool_printf(r->pool, "see what ranks %d and %d print for it", near, far));
}

static void review_finding(struct review *r, int cable, const struct cable_finding *f) {
  struct phrase words = describe_cable(r, cable);
  const char *name = words.text;
  char rate[32];
  rondo_format_rate((double)f->bits_per_second / 8, rate, sizeof rate);
  if (f->health == RONDO_CABLE_REFUSED)
    advise(r, true, pool_printf(r->pool, "%s is refused", name),
           "give both ends the same build of rondo, secret, cluster file and settings");
  else if (f->drops_large_frames)
    advise(r, true, pool_printf(r->pool, "%s drops frames that its ports' MTU allows", name),
           pool_printf(r->pool, "lower the MTU at both ends, as with: ip link set %s mtu %d",
                       *f->port ? f->port : "PORT", PLAIN_MTU));
  else if (f->health == RONDO_CABLE_SLOW)
    advise(r, true, pool_printf(r->pool, "%s carries only %s", name, rate),
           "run rondo calibrate, which tells a slow cable from a machine's limit or a busy core; "
           "if it is the cable, plug it in again or replace it, and see what speed ethtool shows "
           "at both ends");
  else if (!is_dead(r, cable))
    advise(r, true, pool_printf(r->pool, "%s has its data go by another port", name),
           "give each cable a subnet of its own, and remove the routes that lead elsewhere; where "
           "two ports hear each other, set net.ipv4.conf.all.arp_ignore=1, as rondo setup does");
  else
    review_dead_cable(r, cable, name);
}

/* TCP keeps to the smaller, so the cable works, though with more work for the processors. */
static void review_mtus(struct review *r, int cable) {
  struct port_ref small = r->ends[2 * cable].port, large = r->ends[2 * cable + 1].port;
  if (machine_map_port(r->map, small)->mtu > machine_map_port(r->map, large)->mtu) {
    small = large;
    large = r->ends[2 * cable].port;
  }
  unsigned least = machine_map_port(r->map, small)->mtu,
           most = machine_map_port(r->map, large)->mtu;
  if (least != most)
    advise(r, false,
           pool_printf(r->pool, "the MTU of cable %d is %u on %s, but %u on %s", cable, least,
                       describe_port(r->map, small).text, most, describe_port(r->map, large).text),
           pool_printf(r->pool, "on %s, run: sudo ip link set %s mtu %u", host_of(r, small),
                       name_of(r, small), most));
}

static void review_hidden_limits(struct review *r) {
  for (int machine = 0; machine < r->map->machine_count; machine++) {
    const struct record *m = r->map->machines[machine];
    double rate = 0;
    for (const struct cable_finding *f = m->findings; f < m->findings + m->finding_count; f++)
      rate += f->is_held_by_machine ? (double)f->bits_per_second / 8 : 0;
    char text[32];
    rondo_format_rate(rate, text, sizeof text);
    if (rate > 0)
      advise(r, false,
             pool_printf(r->pool,
                         "%s's cables all fall short of their stated rates alike, so a machine "
                         "most likely carries no more than their %s in total",
                         m->host, text),
             "so that plans know it, set RONDO_PROFILE to what rondo calibrate writes");
  }
}

/* Returns whether any are missing. */
static bool review_missing_ranks(struct review *r) {
  struct phrase ranks = {""};
  int count = 0;
  for (int rank = 0; rank < r->wanted->nodes; rank++) {
    const char *host = rondo_topology_host(r->wanted, rank);
    if (r->machine_of[rank] == UNKNOWN)
      APPEND(ranks.text, "%s%d%s%s", count++ ? ", " : "", rank, host ? " on " : "",
             host ? host : "");
  }
  if (count > 0)
    advise(
        r, false,
        pool_printf(r->pool, "nothing was heard from rank%s %s", count > 1 ? "s" : "", ranks.text),
        "start the doctor there with the same secret, and let UDP in on its ports");
  return count > 0;
}

static bool has_faults(const advice_list *list) {
  for (size_t i = 0; i < list->count; i++)
    if (list->items[i].is_fault)
      return true;
  return false;
}

static rondo_status review_all(struct review *r) {
  TRY(review_plugs(r));
  for (int cable = 0; cable < r->wanted->cables; cable++) {
    review_own_ports(r, cable);
    if (worse_finding(r, cable) && !r->is_explained[cable])
      review_finding(r, cable, worse_finding(r, cable));
    if (has_both_ports(r, cable))
      review_mtus(r, cable);
  }
  review_hidden_limits(r);
  bool is_faulty = has_faults(r->list);
  FOR_EACH_MAPPED_PORT(p, r->map) {
    if (!(r->in_use[p.machine] >> p.port & 1))
      review_spare_port(r, p, is_faulty);
  }
  if (r->wanted->remark)
    advise(r, false, r->wanted->remark, NULL);
  return RONDO_OK;
}

rondo_status repairs_list(struct pool *pool, const struct machine_map *map,
                          const rondo_topology *wanted, bool is_discovered, advice_list *list,
                          rondo_diagnosis *verdict) {
  *list = (advice_list){0};
  struct review r = {pool,
                     map,
                     wanted,
                     is_discovered,
                     list,
                     POOL_NEW(pool, int, wanted->nodes),
                     POOL_NEW(pool, struct reviewed_end, 2 * wanted->cables),
                     POOL_NEW(pool, bool, wanted->cables),
                     POOL_NEW(pool, uint64_t, map->machine_count)};
  TRY(pool_status(pool));
  for (int rank = 0; rank < wanted->nodes; rank++)
    r.machine_of[rank] = UNKNOWN;
  for (int machine = 0; machine < map->machine_count; machine++)
    read_machine(&r, machine);
  for (int arc = 0; arc < 2 * wanted->cables; arc++)
    if (!r.ends[arc].finding)
      r.ends[arc].port = (struct port_ref){r.machine_of[arc_tail(wanted, arc)], UNKNOWN};

  bool is_partial = review_missing_ranks(&r);
  TRY(review_all(&r));
  *verdict = is_partial ? RONDO_CLUSTER_UNKNOWN : RONDO_CLUSTER_HEALTHY;
  if (has_faults(list))
    *verdict = RONDO_CLUSTER_FAULTY;
  return pool_status(pool);
}
