#include "inventory.h"

#include "cli/text.h"
#include "ping.h"

#include <ifaddrs.h>
#include <limits.h>
#include <linux/ethtool.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <netdb.h>
#include <netinet/in.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

const char *inventory_text(const json_t *object, const char *key) {
  const char *text = json_string_value(json_object_get(object, key));
  return text ? text : "";
}

bool inventory_lists(const json_t *object, const char *key, const char *text) {
  size_t i;
  const json_t *item;
  json_array_foreach(json_object_get(object, key), i, item) {
    if (text && json_is_string(item) && !strcmp(json_string_value(item), text))
      return true;
  }
  return false;
}

bool inventory_port_is(const json_t *port, const char *kind) {
  return !strcmp(inventory_text(port, "kind"), kind);
}

const json_t *inventory_port_with(const json_t *inventory, const char *address) {
  size_t i;
  const json_t *port;
  json_array_foreach(json_object_get(inventory, "ports"), i, port) {
    if (inventory_lists(port, "addresses", address))
      return port;
  }
  return NULL;
}

static void set_kind(json_t *port, const char *kind) {
  json_object_set_new(port, "kind", json_string(kind));
}

static const char *kind_by_flags(unsigned flags) {
  if (flags & (IFF_LOOPBACK | IFF_POINTOPOINT | IFF_SLAVE) || !(flags & IFF_MULTICAST))
    return PORT_INTERNAL;
  if (!(flags & IFF_UP))
    return PORT_DOWN;
  return flags & IFF_RUNNING ? PORT_NO_ADDRESS : PORT_DARK;
}

static json_t *port_of(json_t *ports, const struct ifaddrs *entry) {
  size_t i;
  json_t *port;
  json_array_foreach(ports, i, port) {
    if (!strcmp(inventory_text(port, "name"), entry->ifa_name))
      return port;
  }
  port = json_pack("{s:s,s:s,s:[],s:[]}", "name", entry->ifa_name, "kind",
                   kind_by_flags(entry->ifa_flags), "addresses", "neighbours");
  json_array_append_new(ports, port);
  return port;
}

/* A port that can ask for its neighbours is silent until they answer. */
static void add_address(json_t *port, const struct sockaddr *address) {
  char text[NI_MAXHOST];
  if (getnameinfo(address, sizeof(struct sockaddr_in6), text, sizeof text, NULL, 0, NI_NUMERICHOST))
    return;
  text[strcspn(text, "%")] = '\0';
  json_array_append_new(json_object_get(port, "addresses"), json_string(text));
  if (text_starts_with(text, "fe80:") && inventory_port_is(port, PORT_NO_ADDRESS))
    set_kind(port, PORT_SILENT);
}

static json_t *list_ports(void) {
  json_t *ports = json_array();
  struct ifaddrs *entries;
  if (getifaddrs(&entries))
    return ports;
  for (const struct ifaddrs *entry = entries; entry; entry = entry->ifa_next) {
    json_t *port = port_of(ports, entry);
    if (entry->ifa_addr)
      add_address(port, entry->ifa_addr);
  }
  freeifaddrs(entries);
  return ports;
}

/* The format reads a line's device and the length or mask of its destination. */
#define IPV4_ROUTE "%15s %*s %*s %*s %*s %*s %*s %15s"
#define IPV6_ROUTE "%*s %15s %*s %*s %*s %*s %*s %*s %*s %15s"

static bool has_default_route(const char *port, int family) {
  FILE *table = fopen(family == AF_INET ? "/proc/net/route" : "/proc/net/ipv6_route", "re");
  if (!table)
    return false;
  bool found = false;
  for (char line[256], device[16], mask[16]; !found && fgets(line, sizeof line, table);) {
    int read = family == AF_INET ? sscanf(line, IPV4_ROUTE, device, mask)
                                 : sscanf(line, IPV6_ROUTE, mask, device);
    found = read == 2 && !strcmp(device, port) && !mask[strspn(mask, "0")];
  }
  fclose(table);
  return found;
}

/* Such as docker0, where one container looks just like the far end of a cable. */
static bool is_bridge_or_tunnel(const char *port) {
  struct ethtool_drvinfo about = {.cmd = ETHTOOL_GDRVINFO};
  struct ifreq request = {.ifr_data = (void *)&about};
  snprintf(request.ifr_name, sizeof request.ifr_name, "%s", port);
  int fd = socket(AF_INET6, SOCK_DGRAM | SOCK_CLOEXEC, 0);
  bool is_known = ioctl(fd, SIOCETHTOOL, &request) == 0;
  close(fd);
  return is_known && (!strcmp(about.driver, "bridge") || !strcmp(about.driver, "tun"));
}

/* A cable has one neighbour. But some cards show a socket as several ports, and then as many
 * answer from the far end as from this one. A port that leads out into the world is never taken
 * for a cable, though only the router may answer there. */
static void sort_answers(const json_t *inventory, json_t *port, const struct texts *answers) {
  const char *name = inventory_text(port, "name");
  json_t *neighbours = json_object_get(port, "neighbours");
  size_t on_a_cable = 1;
  for (size_t i = 0; i < answers->count; i++) {
    const char *address = answers->items[i];
    if (inventory_lists(port, "addresses", address))
      continue;
    json_array_append_new(neighbours, json_string(address));
    if (inventory_port_with(inventory, address))
      on_a_cable += 2; /* another port of ours, and its counterpart */
  }
  if (json_array_size(neighbours) == 0)
    return;
  bool is_shared = json_array_size(neighbours) > on_a_cable || is_bridge_or_tunnel(name) ||
                   has_default_route(name, AF_INET) || has_default_route(name, AF_INET6);
  set_kind(port, is_shared ? PORT_SHARED : PORT_CABLE);
}

static bool find_neighbours(json_t *inventory) {
  json_t *ports = json_object_get(inventory, "ports"), *port;
  struct echo *echoes = lasting_alloc(json_array_size(ports), sizeof *echoes);
  size_t i, count = 0;
  json_array_foreach(ports, i, port) {
    if (inventory_port_is(port, PORT_SILENT))
      echoes[count++].port = inventory_text(port, "name");
  }
  if (count > 0 && !echo_all(echoes, count))
    return false;
  json_array_foreach(ports, i, port) {
    if (inventory_port_is(port, PORT_SILENT))
      sort_answers(inventory, port, &echoes++->answers);
  }
  return true;
}

/* Clones share their names and machine ids, and containers their boot id. */
static const char *identity(const char *name) {
  char boot[64] = "";
  FILE *file = fopen("/proc/sys/kernel/random/boot_id", "re");
  if (file) {
    if (fscanf(file, "%63s", boot) != 1)
      boot[0] = '\0';
    fclose(file);
  }
  struct stat network = {0};
  stat("/proc/self/ns/net", &network);
  return text_format("%s %llu", *boot ? boot : name, (unsigned long long)network.st_ino);
}

json_t *inventory_take(void) {
  char name[HOST_NAME_MAX + 1] = "";
  gethostname(name, sizeof name);
  for (char *c = name; *c; c++)
    if (*c <= ' ' || *c > '~')
      *c = '?';
  json_t *inventory =
      json_pack("{s:s,s:s,s:o}", "name", name, "identity", identity(name), "ports", list_ports());
  json_object_set_new(inventory, "can_ask", json_boolean(find_neighbours(inventory)));
  return inventory;
}
