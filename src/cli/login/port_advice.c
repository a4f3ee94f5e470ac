#include "port_advice.h"

#include "cli/inventory/dhcp_states.h"

#include <string.h>

typedef bool port_test(const json_t *port);

/* "node0's p0, node1's p1"; or "". */
static const char *list_ports(const struct login_set *set, port_test *is_listed) {
  const char *text = "";
  size_t p;
  const json_t *port;
  for (int i = 0; i < set->member_count; i++)
    json_array_foreach(json_object_get(set->members[i]->inventory, "ports"), p, port) {
      if (inventory_is_set(port, "may_have_cable") && is_listed(port))
        text = text_format("%s%s%s's %s", text, *text ? ", " : "", login_name(set->members[i]),
                           inventory_text(port, "name"));
    }
  return text;
}

static bool was_given_up(const json_t *port) {
  return inventory_port_is(port, KIND_NO_ADDRESS) &&
         !strcmp(inventory_text(port, "dhcp"), DHCP_STOPPED);
}

static bool lacks_address(const json_t *port) {
  return inventory_port_is(port, KIND_NO_ADDRESS) && !was_given_up(port);
}

static bool is_unanswered(const json_t *port) {
  return inventory_port_is(port, KIND_SILENT) ||
         (inventory_port_is(port, KIND_CABLE) && inventory_is_set(port, "is_unconfirmed"));
}

const char *advise_on_dead_ends(const struct login_set *set, int machines) {
  static const struct {
    port_test *is_listed;
    const char *opening, *cause;
  } causes[] = {
      {was_given_up, "NetworkManager has given up on DHCP, and left no address, on", ""},
      {lacks_address,
       "There is a carrier, but no IPv6 link-local address and no IPv4 neighbour, on",
       " By hand, set net.ipv6.conf.PORT.addr_gen_mode and disable_ipv6 to 0 at both ends."},
      {is_unanswered, "There is a carrier, but no answer to a ping, on",
       " If your machine is there, its port has no IPv6 link-local address, or a firewall at "
       "either end drops ICMPv6."}};
  const char *text = "";
  for (size_t i = 0; i < COUNT_OF(causes); i++) {
    const char *ports = list_ports(set, causes[i].is_listed);
    if (*ports)
      text = text_format("%s%s %s.%s\n", text, causes[i].opening, ports, causes[i].cause);
  }
  if (!*text)
    return text;
  return text_format("%srondo setup -n %d --hosts A,B fixes that permanently, given the other "
                     "machines' names or addresses.\n",
                     text, machines);
}

static bool will_lose_address(const json_t *port) {
  return inventory_port_is(port, KIND_CABLE) && !strcmp(inventory_text(port, "dhcp"), DHCP_WAITING);
}

const char *advise_on_dhcp(const struct login_set *set) {
  const char *ports = list_ports(set, will_lose_address);
  if (!*ports || set->member_count == 1)
    return "";
  return text_format("NetworkManager is waiting for DHCP on %s. Within minutes it will give up and "
                     "take the addresses away, which cuts those cables. Run rondo setup -n %d; or "
                     "give each port's profile ipv4.method disabled and ipv6.method link-local.\n",
                     ports, set->member_count);
}
