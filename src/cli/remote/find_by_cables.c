/* A breadth-first search of machines that have no addresses. Each agent says who answers on its
 * ports, and ssh goes on from that machine to each neighbour that is no member yet. Two cables may
 * turn out to lead to one machine, and then the first is kept.
 *
 * The order depends only on the cabling, so a machine is reached by the same address every time,
 * and its host key is found again in known_hosts. Nothing on a shared network is tried unless the
 * user names it, since anybody's machine may be there. A port that may be either is tried only once
 * the cables have run out. */
#include "cli/cli.h"
#include "find_machines.h"

#include <string.h>

struct round {
  struct login *logins[MOST_RANKS];
  int count;
  bool doubts_addresses; /* so one that a member has may be another machine's too */
};

static bool is_a_members(const struct fleet *f, const char *scoped_address) {
  const char *address = text_before(scoped_address, '%');
  for (int i = 0; i < f->member_count; i++)
    if (inventory_port_with(f->members[i]->inventory, address))
      return true;
  return false;
}

static void add_neighbours(struct fleet *f, const struct login *member, int most, struct round *r) {
  size_t p, n;
  const json_t *port, *neighbour;
  json_array_foreach(json_object_get(member->inventory, "ports"), p, port) {
    if (!inventory_port_is(port, KIND_CABLE) || json_object_get(port, "last_resort"))
      continue;
    json_array_foreach(json_object_get(port, "neighbours"), n, neighbour) {
      const char *address = reach_scoped(json_string_value(neighbour), port);
      if (r->count < most && address && (r->doubts_addresses || !is_a_members(f, address)) &&
          !reach_was_tried(f, member, address))
        r->logins[r->count++] = fleet_prepare(f, member, address);
    }
  }
}

static void add_last_resorts(struct fleet *f, const struct login *member, int most,
                             struct round *r) {
  size_t p;
  const json_t *port;
  json_array_foreach(json_object_get(member->inventory, "ports"), p, port) {
    const char *address = text_format("%s", inventory_text(port, "last_resort"));
    if (!text_is_plain(address) || text_starts_with(address, "fe80:"))
      address = reach_scoped(address, port);
    if (r->count < most && address && !is_a_members(f, address) &&
        !reach_was_tried(f, member, address)) {
      r->logins[r->count] = fleet_prepare(f, member, address);
      r->logins[r->count++]->is_last_resort = true;
    }
  }
}

static void try_round(struct fleet *f, struct round *r) {
  fleet_try(f, r->logins, r->count);
  for (int i = 0; i < r->count; i++) {
    reach_heed_warning(f, r->logins[i]);
    if (!r->logins[i]->inventory && !is_a_members(f, r->logins[i]->address))
      r->logins[i] = fleet_try_with_user(f, r->logins[i]);
    if (r->logins[i]->inventory)
      reach_admit(f, r->logins[i]);
  }
}

static void try_named(struct fleet *f, const struct texts *named) {
  struct round r = {0};
  for (size_t i = 0; i < named->count; i++)
    if (strcmp(named->items[i], login_name(f->here)) != 0)
      r.logins[r.count++] = fleet_prepare(f, f->here, named->items[i]);
  fleet_try(f, r.logins, r.count);
  for (int i = 0; i < r.count; i++) {
    struct login *l = r.logins[i]->inventory ? r.logins[i] : fleet_try_with_user(f, r.logins[i]);
    if (!l->inventory)
      fleet_fail(f, reach_explain(f, l));
    reach_admit(f, l);
  }
}

/* Clones may have the same addresses. Then one is known twice over: to two members, or to a member
 * as its own and as its neighbour's. */
static bool has_repeated_address(const struct fleet *f, const struct login *member) {
  size_t p, n;
  const json_t *port, *neighbour;
  json_array_foreach(json_object_get(member->inventory, "ports"), p, port) {
    json_array_foreach(json_object_get(port, "neighbours"), n, neighbour) {
      int holders = 0;
      for (int i = 0; i < f->member_count; i++)
        if (inventory_port_with(f->members[i]->inventory, json_string_value(neighbour)))
          holders += f->members[i] == member ? 2 : 1;
      if (holders > 1 && inventory_port_is(port, KIND_CABLE))
        return true;
    }
  }
  return false;
}

static void search(struct fleet *f, int machines) {
  while (f->member_count < machines) {
    struct round r = {0};
    for (int i = 0; i < f->member_count; i++)
      add_neighbours(f, f->members[i], machines - f->member_count, &r);
    r.doubts_addresses = r.count == 0;
    for (int i = 0; r.doubts_addresses && i < f->member_count; i++)
      if (has_repeated_address(f, f->members[i]))
        add_neighbours(f, f->members[i], machines - f->member_count, &r);
    for (int i = 0; r.count == 0 && i < f->member_count; i++)
      add_last_resorts(f, f->members[i], machines - f->member_count, &r);
    if (r.count == 0)
      return;
    try_round(f, &r);
  }
}

static bool was_tried_again(const struct login *l) {
  for (const struct login *later = l->next; later; later = later->next)
    if (later->address == l->address)
      return true;
  return false;
}

static const char *describe_failures(const struct fleet *f, bool of_last_resorts) {
  const char *text = "";
  for (const struct login *l = f->logins; l; l = l->next)
    if (!l->inventory && l->is_last_resort == of_last_resorts && !was_tried_again(l) &&
        !is_a_members(f, l->address))
      text = text_format("%s%s", text, reach_explain(f, l));
  return text;
}

static const char *describe_member(const struct login *member) {
  if (json_is_false(json_object_get(member->inventory, "can_ask")))
    return text_format("  %s cannot ask who is on its ports: install ping there, or set "
                       "net.ipv4.ping_group_range\n",
                       login_name(member));
  const char *text = text_format("  %s", login_name(member)), *separator = ":";
  size_t p;
  const json_t *port;
  json_array_foreach(json_object_get(member->inventory, "ports"), p, port) {
    if (inventory_port_is(port, KIND_INTERNAL))
      continue;
    text = text_format("%s%s %s is %s", text, separator, inventory_text(port, "name"),
                       inventory_text(port, "kind"));
    separator = ",";
  }
  return text_format("%s\n", text);
}

__attribute__((noreturn)) static void fail_short(struct fleet *f, int machines) {
  const char *text = text_format("reached %d of %d machines:\n", f->member_count, machines);
  for (int i = 0; i < f->member_count; i++)
    text = text_format("%s%s", text, describe_member(f->members[i]));
  const char *why = describe_failures(f, false);
  if (!*why)
    why = "No cable leads to another. Plug it in and switch its ports on; or name machines on a "
          "shared network with --hosts; or start several ranks on each with --per-host.\n";
  fleet_fail(f, text_format("%s%s%s", text, describe_failures(f, true), why));
}

void reach_by_cables(struct fleet *f, int machines, const struct texts *named) {
  reach_admit(f, f->here);
  try_named(f, named);
  if (f->member_count > machines)
    fleet_fail(f, text_format("with this one, --hosts makes %d machines, but the job is for %d\n",
                              f->member_count, machines));
  search(f, machines);
  if (f->member_count < machines) { /* a port may have only just come up */
    fleet_look_again(f);
    search(f, machines);
  }
  if (f->member_count < machines)
    fail_short(f, machines);
  const char *failures = describe_failures(f, false);
  if (*failures)
    fprintf(stderr, "rondo %s: going on without one machine, since %s", cli_command->name,
            failures);
}
