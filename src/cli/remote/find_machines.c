#include "find_machines.h"

#include "cli/cli.h"

#include <string.h>

bool login_was_tried(const struct login_set *set, const struct login *via, const char *address) {
  for (const struct login *l = set->all; l; l = l->next)
    if (l->address && !strcmp(l->address, address) && (l->via ? l->via : set->here) == via)
      return true;
  return false;
}

struct login *add_member(struct login_set *set, struct login *l) {
  struct login *member = login_set_find(set, l);
  if (member) {
    channel_close_output(&l->channel);
    return member;
  }
  set->members[set->member_count++] = l;
  return l;
}

const char *scoped_address(const char *address, const json_t *port) {
  const char *name = inventory_text(port, "name");
  if (!text_is_plain(address))
    return NULL;
  if (!text_starts_with(address, "fe80:"))
    return text_format("%s", address);
  return text_is_plain(name) ? text_format("%s%%%s", address, name) : NULL;
}
