#include "facts.h"

#include "assignment.h"
#include "entries.h"
#include "os/ports.h"
#include "recipes.h"
#include "shell.h"

#include <net/if_arp.h>
#include <stdlib.h>
#include <unistd.h>

#define LEAST_BABELD "1.9" /* which can give its routes a source address */

static const char *find_missing_packages(void) {
  static const struct {
    const char *program, *debian, *fedora;
  } needs[] = {{"babeld", "babeld", "babeld"},
               {"nft", "nftables", "nftables"},
               {"ip", "iproute2", "iproute"},
               {"ping", "iputils-ping", "iputils"},
               {"pkill", "procps", "procps-ng"}};
  bool is_fedora = shell_has("dnf") && !shell_has("apt-get");
  struct texts missing = {0};
  for (size_t i = 0; i < COUNT_OF(needs); i++)
    if (!shell_has(needs[i].program))
      texts_add(&missing, is_fedora ? needs[i].fedora : needs[i].debian);
  if (missing.count == 0)
    return NULL;
  return text_format("the machine lacks packages. There, run: sudo %s install %s",
                     is_fedora ? "dnf" : "apt-get", texts_join(&missing, " "));
}

const char *facts_find_lack(void) {
  if (access("/run/systemd/system", F_OK) != 0)
    return "the machine does not run systemd. `rondo discover --routes` gives addresses without "
           "systemd";
  const char *packages = find_missing_packages();
  if (packages)
    return packages;
  const char *babeld = shell_run("babeld -V").output;
  if (strverscmp(babeld, "babeld-" LEAST_BABELD) < 0)
    return text_format("the machine has %s, and rondo needs " LEAST_BABELD " or later", babeld);
  if (shell_succeeds("pgrep -ax babeld | grep -v rondo"))
    return "another babeld runs there, and there can be only one. If nothing needs it, run there: "
           "sudo systemctl disable --now babeld";
  return NULL;
}

static uint32_t ipv4_of(const union address *address) { return ntohl(address->v4.sin_addr.s_addr); }

static json_t *list_routes(struct pool *pool, const json_t *stored) {
  routed_subnet_list all;
  cli_check(routed_subnets_list(pool, &all));
  struct subnet *subnets = lasting_alloc(all.count, sizeof *subnets), own = {0, 32};
  subnet_parse(inventory_text(stored, "subnet"), &own);
  for (size_t i = 0; i < all.count; i++) {
    subnets[i] = subnet_around(ipv4_of(&all.items[i].address), all.items[i].prefix);
    if (!strcmp(all.items[i].device.name, ROUTING_DEVICE) && subnets[i].prefix < own.prefix)
      own = subnets[i];
  }
  json_t *routes = json_array();
  for (size_t i = 0; i < all.count; i++)
    if (!subnet_contains(own, subnets[i]) ||
        (subnets[i].prefix < 32 && strcmp(all.items[i].device.name, ROUTING_DEVICE) != 0))
      json_array_append_new(routes, json_string(subnet_text(subnets[i])));
  return routes;
}

static const char *subnet_of(const struct own_address *own) {
  if (own->address.any.sa_family == AF_INET)
    return subnet_text(subnet_around(ipv4_of(&own->address), own->prefix));
  union address network = own->address;
  for (int bit = own->prefix; bit < 128; bit++)
    network.v6.sin6_addr.s6_addr[bit / 8] &= ~(0x80 >> bit % 8);
  return text_format("%s/%d", address_text(&network).text, own->prefix);
}

/* And not one that the kernel, a set-up or the script of --routes has given. */
static bool is_owners(const struct own_address *own, const own_address_list *all,
                      const json_t *stored) {
  if (!strcmp(address_text(&own->address).text, inventory_text(stored, "address")))
    return false;
  for (const struct own_address *a = all->items; a < all->items + all->count; a++)
    if (!strcmp(a->device.name, ROUTING_DEVICE) && address_equals(&a->address, &own->address))
      return false;
  return !address_is_link_local(&own->address);
}

/* Or "", if the port is not Ethernet or has gone. */
static const char *ethernet_address(const char *port) {
  const char *type = shell_read(text_format("/sys/class/net/%s/type", port));
  const char *address = shell_read(text_format("/sys/class/net/%s/address", port));
  return type && address && strtol(type, NULL, 10) == ARPHRD_ETHER ? text_before(address, '\n')
                                                                   : "";
}

const char *facts_find_new_hardware(void) {
  json_auto_t *stored = json_load_file(ASSIGNMENT_FILE, 0, NULL);
  const char *lines = "";
  size_t i;
  const json_t *port;
  json_array_foreach(json_object_get(stored, "ports"), i, port) {
    const char *name = inventory_text(port, "name"), *known = inventory_text(port, "hardware");
    const char *now = ethernet_address(name);
    if (*now && *known && strcmp(now, known) != 0)
      lines = text_format("%s\nThe hardware address of %s has changed from %s to %s, and the other "
                          "machines shut out an address that is not set up. If it keeps changing, "
                          "give the port a fixed one.",
                          lines, name, known, now);
  }
  return lines;
}

/* Once a port is set up, its manager shows rondo's file in place of the owner's, so what was stored
 * stands. Its subnets only grow, since an address may be away for a moment. */
static json_t *describe_settings(const struct port_facts *port, const own_address_list *addresses,
                                 const json_t *stored) {
  const json_t *earlier = entry_port(stored, port->device.name);
  json_t *settings = earlier ? json_deep_copy(earlier)
                             : json_pack("{s:s,s:[]}", "name", port->device.name, "subnets");
  json_object_set_new(settings, "hardware", json_string(ethernet_address(port->device.name)));
  struct texts ipv4 = {0};
  for (const struct own_address *a = addresses->items; a < addresses->items + addresses->count;
       a++) {
    if (!device_equals(a->device, port->device) || !is_owners(a, addresses, stored))
      continue;
    if (a->address.any.sa_family == AF_INET)
      texts_add(&ipv4, text_format("%s/%d", address_text(&a->address).text, a->prefix));
    if (!inventory_lists(settings, "subnets", subnet_of(a)))
      json_array_append_new(json_object_get(settings, "subnets"), json_string(subnet_of(a)));
  }
  if (!earlier)
    recipes_find_manager(settings, &ipv4, port->has_router && ipv4.count > 0);
  return settings;
}

static json_t *list_ports(struct pool *pool, const json_t *stored) {
  port_list all;
  own_address_list addresses;
  cli_check(ports_list(pool, &all));
  cli_check(own_addresses_list(pool, &addresses));
  json_t *ports = json_array();
  for (const struct port_facts *p = all.items; p < all.items + all.count; p++)
    if (!p->is_virtual && !p->is_tunnel && !p->is_wireless && routing_takes_name(p->device.name))
      json_array_append_new(
          ports, json_pack("{s:s,s:b,s:b,s:b,s:b,s:i,s:i,s:o}", "name", p->device.name, "is_off",
                           p->state == PORT_OFF, "has_carrier", p->state > PORT_NO_CARRIER,
                           "has_router", p->has_router, "has_several_neighbours",
                           p->has_several_neighbours, "mtu", p->mtu, "largest_mtu", p->largest_mtu,
                           "settings", describe_settings(p, &addresses, stored)));
  return ports;
}

/* sshd states the client's address and port, and then its own. */
static json_t *describe_login(void) {
  const char *connection = getenv("SSH_CONNECTION");
  struct texts words = text_split(connection ? connection : "", " ");
  if (words.count != 4)
    return json_object();
  return json_pack("{s:s,s:s}", "client", text_before(words.items[0], '%'), "server",
                   text_before(words.items[2], '%'));
}

json_t *facts_gather(void) {
  SCOPED_POOL(pool);
  json_t *stored = json_load_file(ASSIGNMENT_FILE, 0, NULL);
  json_int_t version = json_integer_value(json_object_get(stored, "version"));
  if (version > ASSIGNMENT_VERSION)
    return json_pack("{s:s}", "problem",
                     "a later release of rondo has set the machine up; use that release");
  if (version < 1 && access(ASSIGNMENT_FILE, F_OK) == 0)
    return json_pack("{s:s}", "problem",
                     ASSIGNMENT_FILE " is damaged. Run --undo, and then set the machines up again");
  return json_pack("{s:o,s:o,s:o,s:o?}", "routes", list_routes(&pool, stored), "login",
                   describe_login(), "ports", list_ports(&pool, stored), "stored", stored);
}
