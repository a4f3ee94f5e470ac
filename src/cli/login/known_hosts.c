#include "known_hosts.h"

#include "ssh_settings.h"

#include <ctype.h>
#include <string.h>
#include <unistd.h>

/* ssh hashes an entry in lower case, and a port's name may have capitals. */
const char *known_hosts_entry_at(const char *destination, const char *host) {
  const char *port = ssh_setting(destination, "Port");
  char *entry = *port && strcmp(port, "22") != 0 ? text_format("[%s]:%s", host, port)
                                                 : text_format("%s", host);
  for (char *c = entry; *c; c++)
    *c = (char)tolower((unsigned char)*c);
  return entry;
}

const char *known_hosts_entry(const char *destination) {
  const char *alias = ssh_setting(destination, "HostKeyAlias");
  return *alias ? alias : known_hosts_entry_at(destination, ssh_host_name(destination));
}

const char *known_hosts_entry_used(const char *destination) {
  const char *entry = known_hosts_entry(destination), *host = ssh_host_name(destination);
  bool lacked_port = *entry == '[' && known_hosts_keys(destination, entry).count == 0 &&
                     known_hosts_keys(destination, host).count > 0;
  return lacked_port ? host : entry;
}

static void add_keys(struct texts *keys, const char *file, const char *entry) {
  if (access(file, R_OK) != 0)
    return;
  struct texts search = {0};
  TEXTS_ADD(&search, "ssh-keygen", "-F", entry, "-f", file);
  struct texts lines = lines_printed_by(&search, STDOUT_FILENO);
  for (size_t i = 0; i < lines.count; i++) {
    struct texts words = text_split(lines.items[i], " \t");
    size_t type = *lines.items[i] == '@' ? 2 : 1; /* after a marker, such as @cert-authority */
    if (*lines.items[i] != '#' && words.count > type + 1)
      texts_add(keys, text_format("%s %s", words.items[type], words.items[type + 1]));
  }
}

struct texts known_hosts_keys(const char *destination, const char *entry) {
  const char *listed = text_format("%s %s", ssh_setting(destination, "UserKnownHostsFile"),
                                   ssh_setting(destination, "GlobalKnownHostsFile"));
  struct texts files = text_split(listed, " "), keys = {0};
  for (size_t i = 0; i < files.count; i++)
    add_keys(&keys, ssh_expand_path(destination, files.items[i]), entry);
  return keys;
}
