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
#include "install.h"
#include "login_by_cable.h"
#include "login_failure.h"
#include "machine_names.h"
#include "port_advice.h"
#include "ssh_settings.h"

#include <string.h>

#define SECONDS_FOR_NEW_PORTS 2.5 /* in which one that has just come up gets its address */
#define PAUSE_BETWEEN_LOOKS 0.1

/* When a search is over. */
struct search_goal {
  int machines;
  const char *name;   /* or NULL */
  struct texts named; /* all the destinations that the user has typed */
};

struct login_round {
  struct login *logins[MOST_RANKS];
  int count;
  bool doubts_addresses; /* so one that a member has may be another machine's too */
};

static bool is_a_members(const struct login_set *set, const char *scoped) {
  const char *address = text_before(scoped, '%');
  for (int i = 0; i < set->member_count; i++)
    if (inventory_port_with(set->members[i]->inventory, address))
      return true;
  return false;
}

static void add_neighbours(struct login_set *set, const struct login *member, int most,
                           struct login_round *r) {
  size_t p, n;
  const json_t *port, *neighbour;
  json_array_foreach(json_object_get(member->inventory, "ports"), p, port) {
    if (!inventory_port_is(port, KIND_CABLE) || json_object_get(port, "last_resort"))
      continue;
    json_array_foreach(json_object_get(port, "neighbours"), n, neighbour) {
      const char *address = scoped_address(json_string_value(neighbour), port);
      if (r->count < most && address && (r->doubts_addresses || !is_a_members(set, address)) &&
          !login_was_tried(set, member, address))
        r->logins[r->count++] = login_prepare_by_cable(set, member, address, NULL);
    }
  }
}

static void add_last_resorts(struct login_set *set, const struct login *member, int most,
                             struct login_round *r) {
  size_t p;
  const json_t *port;
  json_array_foreach(json_object_get(member->inventory, "ports"), p, port) {
    bool is_doubtful = json_object_get(port, "last_resort");
    const char *address =
        scoped_address(inventory_text(port, is_doubtful ? "last_resort" : "ipv4_neighbour"), port);
    if (r->count < most && address && !is_a_members(set, address) &&
        !login_was_tried(set, member, address)) {
      r->logins[r->count] = login_prepare_by_cable(set, member, address, NULL);
      r->logins[r->count++]->is_last_resort = is_doubtful;
    }
  }
}

/* Whether a login by an unconfirmed port has shown that other machines are behind it too. */
static bool is_on_shared_network(const struct login_set *set, const struct login *l) {
  const json_t *near = (l->via ? l->via : set->here)->inventory, *port;
  size_t p;
  json_array_foreach(json_object_get(near, "ports"), p, port) {
    const char *address = scoped_address(inventory_text(port, "last_resort"), port);
    if (inventory_is_set(port, "is_unconfirmed") && address && !strcmp(address, l->address))
      return !inventory_port_joins(port, near, l->inventory);
  }
  return false;
}

/* Discovery's rule, now that the machines behind a port can be counted. */
static void confirm_cables(const struct login_set *set) {
  size_t p;
  json_t *port;
  for (struct login *const *near = set->members; near < set->members + set->member_count; near++)
    json_array_foreach(json_object_get((*near)->inventory, "ports"), p, port) {
      for (struct login *const *far = set->members; far < set->members + set->member_count; far++)
        if (far != near && inventory_is_set(port, "is_unconfirmed") &&
            inventory_port_joins(port, (*near)->inventory, (*far)->inventory))
          inventory_confirm_cable(port);
    }
}

static void try_round(struct login_set *set, struct login_round *r, const struct texts *named) {
  login_set_try(set, r->logins, r->count);
  for (int i = 0; i < r->count; i++) {
    if (!is_a_members(set, r->logins[i]->address))
      r->logins[i] = login_finish_by_cable(set, r->logins[i], named);
    if (r->logins[i]->inventory && !r->logins[i]->is_held &&
        is_on_shared_network(set, r->logins[i]))
      channel_close_output(&r->logins[i]->channel);
    else if (r->logins[i]->inventory)
      add_member(set, r->logins[i]);
  }
}

/* Returns the logins that found no way, since a cable may yet lead to their machines. */
static struct login_round *try_named(struct login_set *set, const struct texts *named) {
  struct login_round r = {0}, *lost = lasting_alloc(1, sizeof *lost);
  for (size_t i = 0; i < named->count; i++)
    if (!machine_is_called(set->here, named->items[i]))
      r.logins[r.count++] = login_set_prepare(set, set->here, named->items[i]);
  login_set_try(set, r.logins, r.count);
  for (int i = 0; i < r.count; i++) {
    struct login *l = r.logins[i];
    l->is_spare = true;
    if (login_found_no_way(l))
      lost->logins[lost->count++] = l;
    else if (l->inventory || !resolves_to_here(set->here, l->address))
      add_member(set, login_finish(set, l));
  }
  return lost;
}

/* Clones may have the same addresses. Then one is known twice over: to two members, or to a member
 * as its own and as its neighbour's. */
static bool has_repeated_address(const struct login_set *set, const struct login *member) {
  size_t p, n;
  const json_t *port, *neighbour;
  json_array_foreach(json_object_get(member->inventory, "ports"), p, port) {
    json_array_foreach(json_object_get(port, "neighbours"), n, neighbour) {
      int holders = 0;
      for (int i = 0; i < set->member_count; i++)
        if (inventory_port_with(set->members[i]->inventory, json_string_value(neighbour)))
          holders += set->members[i] == member ? 2 : 1;
      if (holders > 1 && inventory_port_is(port, KIND_CABLE))
        return true;
    }
  }
  return false;
}

static bool is_met(const struct login_set *set, const struct search_goal *goal) {
  return set->member_count >= goal->machines || (goal->name && member_called(set, goal->name));
}

static void search(struct login_set *set, const struct search_goal *goal) {
  while (!is_met(set, goal)) {
    struct login_round r = {0};
    int most = goal->name ? 1 : goal->machines - set->member_count;
    for (int i = 0; i < set->member_count; i++)
      add_neighbours(set, set->members[i], most, &r);
    r.doubts_addresses = r.count == 0;
    for (int i = 0; r.doubts_addresses && i < set->member_count; i++)
      if (has_repeated_address(set, set->members[i]))
        add_neighbours(set, set->members[i], most, &r);
    for (int i = 0; r.count == 0 && i < set->member_count; i++)
      add_last_resorts(set, set->members[i], most, &r);
    if (r.count == 0)
      return;
    try_round(set, &r, &goal->named);
  }
}

static const char *describe_failures(const struct login_set *set, bool of_last_resorts) {
  const char *text = "";
  for (const struct login *l = set->all; l; l = l->next)
    if (!l->inventory && l->is_last_resort == of_last_resorts && !l->is_spare &&
        !is_a_members(set, l->address))
      text = text_format("%s%s", text, login_set_explain(set, l));
  return text;
}

static const char *describe_member(const struct login *member) {
  if (json_is_false(json_object_get(member->inventory, "can_ask")))
    return text_format("  %s cannot look for neighbours on its ports: install ping there, or set "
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

__attribute__((noreturn)) static void fail_short(struct login_set *set,
                                                 const struct search_goal *goal) {
  const char *text =
      goal->name ? text_format("found no machine called %s, but only these:\n", goal->name)
                 : text_format("reached %d of %d machines:\n", set->member_count, goal->machines);
  for (int i = 0; i < set->member_count; i++)
    text = text_format("%s%s", text, describe_member(set->members[i]));
  const char *why =
      text_format("%s%s", describe_failures(set, false), advise_on_dead_ends(set, goal->machines));
  if (!*why)
    why = text_format("No cable leads to another. Plug it in and switch its ports on; or name "
                      "machines on a shared network with --hosts%s.\n",
                      strcmp(cli_command->name, "launch")
                          ? ""
                          : "; or start several ranks on each with --per-host");
  login_set_fail(set, text_format("%s%s%s", text, describe_failures(set, true), why));
}

static void find(struct login_set *set, const struct search_goal *goal, const struct texts *hosts) {
  double deadline = clock_now() + SECONDS_FOR_NEW_PORTS;
  add_member(set, set->here);
  const struct login_round *lost = try_named(set, hosts);
  if (set->member_count > goal->machines)
    login_set_fail(set,
                   text_format("with this one, --hosts makes %d machines, but the job is for %d\n",
                               set->member_count, goal->machines));
  search(set, goal);
  for (bool has_hope = true; has_hope && !is_met(set, goal);) {
    int known = set->member_count;
    login_set_refresh(set);
    search(set, goal);
    has_hope = set->member_count > known ||
               (clock_now() < deadline && *advise_on_dead_ends(set, goal->machines));
    poll_for(NULL, 0, has_hope && !is_met(set, goal) ? PAUSE_BETWEEN_LOOKS : 0);
  }
  confirm_cables(set);
  bool needs_hosts = !goal->name || !is_met(set, goal);
  for (int i = 0; needs_hosts && i < lost->count; i++)
    if (!member_called(set, lost->logins[i]->address))
      login_set_fail(set, login_set_explain(set, lost->logins[i]));
}

void find_machines_by_cables(struct login_set *set, int machines, const struct texts *named) {
  struct search_goal goal = {machines, .named = *named};
  find(set, &goal, named);
  if (set->member_count < machines)
    fail_short(set, &goal);
  const char *failures = describe_failures(set, false);
  if (*failures)
    fprintf(stderr, "rondo %s: going on without one machine, since %s", cli_command->name,
            failures);
}

/* A Host block names a machine as well as --hosts does. */
static struct login *try_host_block(struct login_set *set, const char *name) {
  if (!ssh_has_block_for(destination_host(name)))
    return NULL;
  struct login *l = login_set_prepare(set, set->here, name);
  login_set_try(set, &l, 1);
  l = login_set_try_with_user(set, l);
  return l->inventory ? add_member(set, l) : NULL;
}

struct login *find_machine_named(struct login_set *set, const char *name,
                                 const struct texts *hosts) {
  struct search_goal goal = {MOST_RANKS, .name = name};
  texts_add(&goal.named, name);
  texts_add_all(&goal.named, hosts->items);
  find(set, &goal, hosts);
  struct login *found = member_called(set, name);
  found = found ? found : try_host_block(set, name);
  if (found)
    return member_as_user(set, found, name);
  goal.machines = set->member_count + 1;
  set->install_line = install_line(&(struct remote_options){
      text_format("%d", goal.machines), .hosts = hosts->count ? texts_join(hosts, ",") : NULL});
  fail_short(set, &goal);
}
