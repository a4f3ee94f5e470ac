/* Logs in to the machines of a cluster file. Each round tries one new way to each rank that is
 * still missing. An address that routes may lead to is tried straight from here; that of a cable's
 * end, from the machine at its other end, and then from here. Last comes the machine's name, if the
 * file lists that. */
#include "cli/cli.h"
#include "find_machines.h"
#include "host_blocks.h"
#include "login_by_cable.h"
#include "machine_names.h"
#include "os/address.h"
#include "ssh_settings.h"

#include <string.h>

struct stated_end {
  const char *address; /* without its port */
  const char *port;    /* or NULL */
  const char *number;  /* the address as an inventory would have it */
  int rank;
};

struct search {
  struct login_set *logins;
  int ranks, end_count;
  struct stated_end *ends; /* two a cable */
  struct login **rank_logins;
  struct login **failures; /* the first, by rank */
  const char **names;      /* by rank; NULL where the file has none that tells its machine */
  struct texts wanted;     /* the one machine that is looked for, if not all are */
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
    s->ends[i] = (struct stated_end){address, mark ? mark + 1 : NULL, to_number(address),
                                     rondo_cable_node(cluster, i / 2, i % 2)};
  }
}

/* Ranks that share a machine are joined over loopback, or have an address in common. */
static bool share_machine(const struct search *s, int rank, int other) {
  for (int i = 0; i < s->end_count; i++)
    for (int k = 0; s->ends[i].rank == rank && k < s->end_count; k++)
      if (s->ends[k].rank == other && !strcmp(s->ends[i].number, s->ends[k].number))
        return true;
  return false;
}

static void read_names(struct search *s, const rondo_topology *cluster) {
  s->names = lasting_alloc(s->ranks, sizeof *s->names);
  for (int rank = 0; rank < s->ranks; rank++) {
    const char *name = rondo_topology_host(cluster, rank);
    bool tells = text_is_plain(name);
    for (int other = 0; tells && other < s->ranks; other++)
      tells = other == rank || strcmp(name, rondo_topology_host(cluster, other)) != 0 ||
              share_machine(s, rank, other);
    s->names[rank] = tells ? name : NULL;
  }
}

static bool is_link_local(const struct stated_end *end) {
  return text_starts_with(end->number, "fe80:");
}

static const json_t *port_at(const struct login *l, const struct stated_end *end) {
  size_t p;
  const json_t *port;
  json_array_foreach(json_object_get(l->inventory, "ports"), p, port) {
    if (inventory_lists(port, "addresses", end->number) &&
        (!end->port || !strcmp(end->port, inventory_text(port, "name"))))
      return port;
  }
  return NULL;
}

static bool holds(const struct search *s, const struct login *l, const struct stated_end *end) {
  if (address_is_loopback(end->number))
    return l == s->logins->here;
  return port_at(l, end);
}

/* A broken cable's port may have lost its address. The file's name for the machine then shows that
 * this is the end's machine, or else the end's port does, by having no address at all. */
static bool has_lost(const struct search *s, const struct login *l, const struct stated_end *end) {
  if (s->names[end->rank])
    return !strcmp(s->names[end->rank], inventory_text(l->inventory, "name"));
  size_t p;
  const json_t *port;
  json_array_foreach(json_object_get(l->inventory, "ports"), p, port) {
    if (end->port && !strcmp(end->port, inventory_text(port, "name")))
      return json_array_size(json_object_get(port, "addresses")) == 0;
  }
  return false;
}

static bool hosts_rank(const struct search *s, const struct login *l, int rank) {
  bool has_an_address = false, lacks_one = false;
  for (const struct stated_end *end = s->ends; end < s->ends + s->end_count; end++) {
    if (end->rank != rank)
      continue;
    if (holds(s, l, end))
      has_an_address |= !address_is_loopback(end->number);
    else if (has_lost(s, l, end))
      lacks_one = true;
    else
      return false;
  }
  return has_an_address || !lacks_one;
}

static void claim_ranks(struct search *s, struct login *l) {
  for (int rank = 0; rank < s->ranks; rank++)
    if (!s->rank_logins[rank] && hosts_rank(s, l, rank))
      s->rank_logins[rank] = l;
}

/* A name, or an address that serves several cables. */
static bool looks_routed(const struct search *s, const struct stated_end *end) {
  for (const struct stated_end *other = s->ends; other < s->ends + s->end_count; other++)
    if (other != end && !strcmp(other->number, end->number))
      return true;
  return strcasecmp(end->address, end->number) != 0 && !strchr(end->address, ':');
}

enum login_path { WAY_ROUTED, WAY_CABLE, WAY_LAST_RESORT, WAY_NAME };

static struct login *prepare(struct search *s, int index, enum login_path way) {
  const struct stated_end *end = &s->ends[index], *near = &s->ends[index ^ 1];
  const struct login *via = way == WAY_CABLE ? s->rank_logins[near->rank] : s->logins->here;
  if (!via || (way == WAY_ROUTED && !looks_routed(s, end)))
    return NULL;
  const char *name = s->names[end->rank], *address = way == WAY_NAME ? name : end->address;
  if (way != WAY_NAME && is_link_local(end))
    address = way == WAY_CABLE ? scoped_address(end->number, port_at(via, near)) : NULL;
  if (!address || login_was_tried(s->logins, via, address))
    return NULL;
  if (way != WAY_CABLE)
    return login_set_prepare(s->logins, via, address);
  return login_prepare_by_cable(s->logins, via, address, host_blocks_find(name));
}

static struct login *next_way(struct search *s, int rank, enum login_path worst) {
  for (enum login_path way = WAY_ROUTED; way <= worst; way++)
    for (int i = 0; i < s->end_count; i++) {
      struct login *l = s->ends[i].rank == rank ? prepare(s, i, way) : NULL;
      if (l)
        return l;
    }
  return NULL;
}

static void settle(struct search *s, int rank, struct login *l) {
  if (!s->rank_logins[rank])
    l = l->is_direct ? login_finish_by_cable(s->logins, l, &s->wanted)
                     : login_set_try_with_user(s->logins, l);
  if (l->inventory && l->address == s->names[rank] && !l->is_held && !hosts_rank(s, l, rank)) {
    channel_close_output(&l->channel); /* the name is another machine's by now */
  } else if (l->inventory) {
    s->rank_logins[rank] = add_member(s->logins, l);
    claim_ranks(s, s->rank_logins[rank]);
  } else if (!s->failures[rank]) {
    s->failures[rank] = l;
  }
}

/* Returns whether there was anything to try. */
static bool try_round(struct search *s, enum login_path worst) {
  struct login *logins[MOST_RANKS];
  int ranks[MOST_RANKS], count = 0;
  for (int rank = 0; rank < s->ranks; rank++) {
    logins[count] = s->rank_logins[rank] ? NULL : next_way(s, rank, worst);
    if (logins[count])
      ranks[count++] = rank;
  }
  login_set_try(s->logins, logins, count);
  for (int i = 0; i < count; i++)
    settle(s, ranks[i], logins[i]);
  return count > 0;
}

static void check_all_reached(const struct search *s) {
  const char *missing = "", *why = "";
  for (int rank = 0; rank < s->ranks; rank++) {
    if (s->rank_logins[rank])
      continue;
    missing = text_format("%s%s %d", missing, *missing ? "," : "", rank);
    if (s->failures[rank])
      why = text_format("%sFor rank %d, %s", why, rank,
                        login_set_explain(s->logins, s->failures[rank]));
  }
  if (!*why)
    why = "No machine that was reached has the address at the near end of a cable to it. Run this "
          "on one of the file's machines, or write the file again.\n";
  if (*missing)
    login_set_fail(s->logins, text_format("cannot reach the machine of rank%s\n%s", missing, why));
}

/* The file's name for a machine counts, even if the machine has another by now. */
static struct login *wanted_machine(const struct search *s) {
  if (s->wanted.count == 0)
    return NULL;
  for (int rank = 0; rank < s->ranks; rank++)
    if (s->rank_logins[rank] && s->names[rank] &&
        name_means(destination_host(s->wanted.items[0]), s->names[rank]))
      return s->rank_logins[rank];
  return member_called(s->logins, s->wanted.items[0]);
}

static void search(struct search *s, const rondo_topology *cluster) {
  struct login_set *set = s->logins;
  s->ranks = rondo_topology_nodes(cluster);
  s->failures = lasting_alloc(s->ranks, sizeof(struct login *));
  read_ends(s, cluster);
  read_names(s, cluster);
  claim_ranks(s, set->here);
  for (int rank = 0; rank < s->ranks && set->member_count == 0; rank++)
    if (s->rank_logins[rank])
      add_member(set, set->here);
  while (!wanted_machine(s) &&
         (try_round(s, WAY_CABLE) || try_round(s, WAY_LAST_RESORT) || try_round(s, WAY_NAME)))
    continue;
}

void find_machines_by_file(struct login_set *set, const rondo_topology *cluster,
                           struct login **rank_logins) {
  struct search s = {set, .rank_logins = rank_logins};
  search(&s, cluster);
  check_all_reached(&s);
}

struct login *find_machine_in_file(struct login_set *set, const rondo_topology *cluster,
                                   const char *name) {
  struct login *rank_logins[MOST_RANKS] = {0};
  struct search s = {set, .rank_logins = rank_logins};
  texts_add(&s.wanted, name);
  search(&s, cluster);
  if (wanted_machine(&s))
    return member_as_user(set, wanted_machine(&s), name);
  check_all_reached(&s);
  struct texts names = {0};
  for (int i = 0; i < set->member_count; i++)
    texts_add(&names, login_name(set->members[i]));
  login_set_fail(set, text_format("the cluster file has no machine called %s, but only these: %s\n",
                                  name, texts_join(&names, ", ")));
}
