#include "find_machines.h"

#include "cli/cli.h"
#include "ssh_settings.h"

#include <pwd.h>
#include <string.h>
#include <unistd.h>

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

struct login *login_finish(struct login_set *set, struct login *l) {
  l = login_set_try_with_user(set, l);
  if (!l->inventory)
    login_set_fail(set, login_set_explain(set, l));
  return l;
}

static const char *user_of(const struct login *l) {
  const struct passwd *account = l->address ? NULL : getpwuid(getuid());
  return l->address ? ssh_setting(l->host, "User") : account ? account->pw_name : "";
}

struct login *member_as_user(struct login_set *set, struct login *member, const char *destination) {
  const char *host = destination_host(destination);
  const char *user = text_format("%.*s", MAX((int)(host - destination) - 1, 0), destination);
  if (!*user || !strcmp(user, user_of(member)))
    return member;
  struct login *l = login_set_prepare(set, member->via, member->address ? member->address : host);
  l->host = text_format("%s@%s", user, member->address ? destination_host(member->host) : host);
  l->known_as = member->known_as;
  l->is_direct = member->is_direct;
  login_set_try(set, &l, 1);
  l = login_finish(set, l);
  for (int i = 0; member->address && i < set->member_count; i++)
    if (set->members[i] == member)
      set->members[i] = login_replace(member, l);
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
