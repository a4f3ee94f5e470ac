/* Settings go by a machine's name, and a cable gives only an address. ssh is then given the name,
 * and told to connect to the address. Without a cluster file the name is known only after a login,
 * so the first attempt is by the address alone; identify.c takes over if that is turned away. */
#include "login_by_cable.h"

#include "host_blocks.h"
#include "identify.h"
#include "known_hosts.h"
#include "login_failure.h"
#include "machine_names.h"
#include "ssh_settings.h"

#include <string.h>

/* The address comes first, so that the same key is checked with or without settings for the name.
 */
static const char *choose_entry(const char *name, const char *address) {
  const char *by_address = known_hosts_entry_at(name, address), *by_name = known_hosts_entry(name);
  if (known_hosts_keys(name, by_address).count > 0)
    return by_address;
  bool has_alias = *ssh_setting(name, "HostKeyAlias");
  return has_alias || known_hosts_keys(name, by_name).count > 0 ? by_name : by_address;
}

struct login *login_prepare_by_cable(struct login_set *set, const struct login *via,
                                     const char *address, const char *name) {
  struct login *l = login_set_prepare(set, via, address);
  l->is_direct = true;
  if (name) {
    l->host = name;
    l->known_as = choose_entry(name, address);
  }
  return l;
}

const char *login_settings_name(const struct login *l, const struct texts *named) {
  for (size_t i = 0; i < named->count; i++)
    if (machine_is_called(l, named->items[i]) && ssh_has_block_for(named->items[i]))
      return named->items[i];
  const char *own = host_blocks_find(l->stated_name);
  return own ? own : l->host;
}

static struct login *try_as(struct login_set *set, struct login *earlier, const char *name) {
  struct login *l = login_prepare_by_cable(set, earlier->via, earlier->address, name);
  l->is_last_resort = earlier->is_last_resort;
  l->is_spare = true;
  login_set_try(set, &l, 1);
  return l;
}

/* A name's port may be meant for another way there, such as a tunnel. But what its settings say of
 * a new host key holds. */
static struct login *try_other_settings(struct login_set *set, struct login *l,
                                        const struct texts *named) {
  if (!login_was_turned_away(l) || l->is_last_resort)
    return l;
  if (l->host != l->address && login_met_unknown_key(l))
    return l;
  if (l->host != l->address) {
    struct login *plain = try_as(set, l, NULL);
    return plain->stated_name || !login_needs_answers(l) ? login_replace(l, plain) : l;
  }
  const char *name = identify_machine(set, l, named);
  return name ? login_replace(l, try_as(set, l, name)) : l;
}

static bool differ(const char *a, const char *b, const char *keyword) {
  return strcmp(ssh_setting(a, keyword), ssh_setting(b, keyword)) != 0;
}

/* A session can forward only what its connection may, but that is not worth another password. */
static bool needs_other_login(const struct login *l, const char *name) {
  return differ(name, l->host, "User") ||
         (l->is_held && !l->may_prompt &&
          (differ(name, l->host, "ForwardAgent") || differ(name, l->host, "ForwardX11")));
}

struct login *login_finish_by_cable(struct login_set *set, struct login *first,
                                    const struct texts *named) {
  struct login *unasked = try_other_settings(set, first, named);
  struct login *l = login_set_try_with_user(set, unasked);
  if (l != unasked && l->host == l->address) /* the host key may be known only now */
    l = login_set_try_with_user(set, try_other_settings(set, l, named));
  const char *name = l->stated_name ? login_settings_name(l, named) : l->host;
  if (!needs_other_login(l, name))
    return l;
  struct login *better = login_set_try_with_user(set, try_as(set, l, name));
  return better->stated_name || name != destination_host(name) ? login_replace(l, better) : l;
}
