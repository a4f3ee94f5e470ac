#include "machine_names.h"

#include "os/address.h"
#include "ssh_settings.h"

#include <string.h>

/* Two domains must agree, unless one is of those that every machine is in. */
bool name_means(const char *name, const char *machine) {
  const char *domain = strchrnul(name, '.'), *machines_domain = strchrnul(machine, '.');
  return !strcasecmp(text_before(name, '.'), text_before(machine, '.')) &&
         (!*domain || !*machines_domain || !strcasecmp(domain, machines_domain) ||
          !strcasecmp(domain, ".rondo") || !strcasecmp(domain, ".local"));
}

static bool has_name_or_address(const struct login *l, const char *host) {
  union address address;
  if (address_is_loopback(host))
    return !l->address;
  if (address_parse(host, &address)) /* one with a zone is a way there, and clones may share it */
    return !strchr(host, '%') && inventory_port_with(l->inventory, address_text(&address).text);
  const char *name = l->inventory ? login_name(l) : l->stated_name;
  return name && name_means(host, name);
}

/* Through a proxy or at a port of its own, this machine's address leads on to another. */
static bool may_be_here(const struct login *here, const char *alias) {
  const char *port = ssh_setting(alias, "Port");
  return !ssh_uses_proxy(alias) &&
         (!strcmp(port, "22") || !strcmp(port, ssh_setting(login_name(here), "Port")));
}

bool machine_is_called(const struct login *l, const char *destination) {
  const char *host = destination_host(destination);
  if (has_name_or_address(l, host) ||
      (l->host && !l->is_guess && !strcasecmp(host, destination_host(l->host))))
    return true;
  return has_name_or_address(l, ssh_host_name(host)) && (l->address || may_be_here(l, host));
}

bool resolves_to_here(const struct login *here, const char *destination) {
  struct address_list found;
  return may_be_here(here, destination) && !strchr(destination, '%') &&
         address_resolve(ssh_host_name(destination), &found) == RONDO_OK &&
         has_name_or_address(here, address_text(found.items).text);
}

struct login *member_called(const struct login_set *set, const char *destination) {
  if (machine_is_called(set->here, destination))
    return set->here;
  for (int i = 0; i < set->member_count; i++)
    if (machine_is_called(set->members[i], destination))
      return set->members[i];
  return NULL;
}
