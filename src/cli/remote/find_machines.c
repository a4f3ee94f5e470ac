#include "find_machines.h"

#include "cli/cli.h"

#include <string.h>

bool reach_was_tried(const struct fleet *f, const struct login *via, const char *address) {
  for (const struct login *l = f->logins; l; l = l->next)
    if (l->address && !strcmp(l->address, address) && (l->via ? l->via : f->here) == via)
      return true;
  return false;
}

struct login *reach_admit(struct fleet *f, struct login *l) {
  struct login *member = fleet_find(f, l);
  if (member) {
    channel_close_output(&l->channel);
    return member;
  }
  f->members[f->member_count++] = l;
  return l;
}

const char *reach_explain(const struct fleet *f, const struct login *l) {
  return text_format("ssh failed at the last hop of %s\n%s", login_path(l, login_name(f->here)),
                     login_explain(l));
}

void reach_heed_warning(struct fleet *f, const struct login *l) {
  if (!l->inventory && login_met_changed_key(l))
    fleet_fail(f, reach_explain(f, l));
}

const char *reach_scoped(const char *address, const json_t *port) {
  const char *name = inventory_text(port, "name");
  return text_is_plain(address) && text_is_plain(name) ? text_format("%s%%%s", address, name)
                                                       : NULL;
}

/* A member's address on a network that this machine shares with it, or NULL. */
static const char *shared_address(const struct fleet *f, const struct login *member) {
  size_t p, n;
  const json_t *port, *neighbour;
  json_array_foreach(json_object_get(f->here->inventory, "ports"), p, port) {
    if (!inventory_port_is(port, KIND_SHARED))
      continue;
    json_array_foreach(json_object_get(port, "neighbours"), n, neighbour) {
      const char *address = json_string_value(neighbour);
      if (inventory_port_is(inventory_port_with(member->inventory, address), KIND_SHARED))
        return reach_scoped(address, port);
    }
  }
  return NULL;
}

/* The old ssh stays for as long as others run through it. */
static void replace(struct fleet *f, struct login *better, struct login **homes, int ranks) {
  struct login *old = fleet_find(f, better);
  if (!old || old == f->here)
    return;
  channel_close_output(&old->channel);
  for (int i = 0; i < f->member_count; i++)
    if (f->members[i] == old)
      f->members[i] = better;
  for (int rank = 0; rank < ranks; rank++)
    if (homes[rank] == old)
      homes[rank] = better;
}

void reach_directly(struct fleet *f, struct login **homes, int ranks) {
  struct login *logins[MOST_RANKS];
  int count = 0;
  for (int i = 0; i < f->member_count; i++) {
    const struct login *member = f->members[i];
    const char *address = member == f->here ? NULL : shared_address(f, member);
    if (!address)
      continue;
    logins[count] = fleet_prepare(f, f->here, address);
    logins[count++]->known_as = member->address;
  }
  fleet_try(f, logins, count);
  for (int i = 0; i < count; i++) {
    reach_heed_warning(f, logins[i]);
    if (logins[i]->inventory)
      replace(f, logins[i], homes, ranks);
  }
}
