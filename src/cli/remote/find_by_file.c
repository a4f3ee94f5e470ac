/* Logs in to the machines of a cluster file. Each round tries one new way to each rank that is
 * still missing. An address that routes may lead to is tried straight from here; that of a cable's
 * end, from the machine at its other end, and only last of all from here. */
#include "cli/cli.h"
#include "find_machines.h"
#include "os/address.h"

#include <string.h>

struct end {
  const char *address; /* without its port */
  const char *port;    /* or NULL */
  const char *number;  /* the address as an inventory would have it */
  int rank;
};

struct search {
  struct fleet *fleet;
  int ranks, end_count;
  struct end *ends; /* two a cable */
  struct login **homes;
  struct login **failures; /* the first, by rank */
};

static const char *to_number(const char *address) {
  struct address_list found;
  bool is_known = address_resolve(address, &found) == RONDO_OK;
  return is_known ? text_format("%s", address_text(found.items).text) : address;
}

static void read_ends(struct search *s, const rondo_topology *cluster) {
  s->end_count = 2 * rondo_topology_cables(cluster);
  s->ends = lasting_alloc(s->end_count, sizeof *s->ends);
  for (int i = 0; i < s->end_count; i++) {
    const char *stated = rondo_cable_address(cluster, i / 2, i % 2), *mark = strchr(stated, '%');
    const char *address = text_before(stated, '%');
    s->ends[i] = (struct end){address, mark ? mark + 1 : NULL, to_number(address),
                              rondo_cable_node(cluster, i / 2, i % 2)};
  }
}

static bool is_link_local(const struct end *end) { return text_starts_with(end->number, "fe80:"); }

static const json_t *port_at(const struct login *l, const struct end *end) {
  size_t p;
  const json_t *port;
  json_array_foreach(json_object_get(l->inventory, "ports"), p, port) {
    if (inventory_lists(port, "addresses", end->number) &&
        (!end->port || !strcmp(end->port, inventory_text(port, "name"))))
      return port;
  }
  return NULL;
}

static bool holds(const struct search *s, const struct login *l, const struct end *end) {
  if (address_is_loopback(end->number))
    return l == s->fleet->here;
  return port_at(l, end);
}

static bool is_home_of(const struct search *s, const struct login *l, int rank) {
  for (int i = 0; i < s->end_count; i++)
    if (s->ends[i].rank == rank && !holds(s, l, &s->ends[i]))
      return false;
  return true;
}

static void claim_ranks(struct search *s, struct login *l) {
  for (int rank = 0; rank < s->ranks; rank++)
    if (!s->homes[rank] && is_home_of(s, l, rank))
      s->homes[rank] = l;
}

/* A name, or an address that serves several cables. */
static bool looks_routed(const struct search *s, const struct end *end) {
  for (const struct end *other = s->ends; other < s->ends + s->end_count; other++)
    if (other != end && !strcmp(other->number, end->number))
      return true;
  return strcasecmp(end->address, end->number) != 0 && !strchr(end->address, ':');
}

enum way { WAY_ROUTED, WAY_CABLE, WAY_LAST_RESORT };

static struct login *prepare(struct search *s, int index, enum way way) {
  const struct end *end = &s->ends[index], *near = &s->ends[index ^ 1];
  const struct login *via = way == WAY_CABLE ? s->homes[near->rank] : s->fleet->here;
  if (!via || (way == WAY_ROUTED && !looks_routed(s, end)))
    return NULL;
  const char *address = end->address;
  if (is_link_local(end))
    address = way == WAY_CABLE ? reach_scoped(end->number, port_at(via, near)) : NULL;
  if (!address || reach_was_tried(s->fleet, via, address))
    return NULL;
  return fleet_prepare(s->fleet, via, address);
}

static struct login *next_way(struct search *s, int rank, enum way worst) {
  for (enum way way = WAY_ROUTED; way <= worst; way++)
    for (int i = 0; i < s->end_count; i++) {
      struct login *l = s->ends[i].rank == rank ? prepare(s, i, way) : NULL;
      if (l)
        return l;
    }
  return NULL;
}

static void settle(struct search *s, int rank, struct login *l) {
  reach_heed_warning(s->fleet, l);
  if (!l->inventory && !s->homes[rank])
    l = fleet_try_with_user(s->fleet, l);
  if (l->inventory) {
    s->homes[rank] = reach_admit(s->fleet, l);
    claim_ranks(s, s->homes[rank]);
  } else if (!s->failures[rank]) {
    s->failures[rank] = l;
  }
}

/* Returns whether there was anything to try. */
static bool try_round(struct search *s, enum way worst) {
  struct login *logins[MOST_RANKS];
  int ranks[MOST_RANKS], count = 0;
  for (int rank = 0; rank < s->ranks; rank++) {
    logins[count] = s->homes[rank] ? NULL : next_way(s, rank, worst);
    if (logins[count])
      ranks[count++] = rank;
  }
  fleet_try(s->fleet, logins, count);
  for (int i = 0; i < count; i++)
    settle(s, ranks[i], logins[i]);
  return count > 0;
}

static void check_all_reached(const struct search *s) {
  const char *missing = "", *why = "";
  for (int rank = 0; rank < s->ranks; rank++) {
    if (s->homes[rank])
      continue;
    missing = text_format("%s%s %d", missing, *missing ? "," : "", rank);
    if (s->failures[rank])
      why = text_format("%sFor rank %d, %s", why, rank, reach_explain(s->fleet, s->failures[rank]));
  }
  if (!*why)
    why = "No machine that was reached has the address at the near end of a cable to it. Run this "
          "on one of the file's machines, or write the file again.\n";
  if (*missing)
    fleet_fail(s->fleet, text_format("cannot reach the machine of rank%s\n%s", missing, why));
}

void reach_by_file(struct fleet *f, const rondo_topology *cluster, struct login **homes) {
  struct search s = {f, rondo_topology_nodes(cluster), .homes = homes};
  s.failures = lasting_alloc(s.ranks, sizeof(struct login *));
  read_ends(&s, cluster);
  claim_ranks(&s, f->here);
  for (int rank = 0; rank < s.ranks && f->member_count == 0; rank++)
    if (homes[rank])
      reach_admit(f, f->here);
  while (try_round(&s, WAY_CABLE) || try_round(&s, WAY_LAST_RESORT))
    continue;
  check_all_reached(&s);
}
