#include "inventory.h"

#include "cli/cli.h"
#include "dhcp_states.h"
#include "neighbour_table.h"
#include "port_ping.h"

#include <string.h>

const char *inventory_text(const json_t *object, const char *key) {
  const char *text = json_string_value(json_object_get(object, key));
  return text ? text : "";
}

bool inventory_is_set(const json_t *object, const char *key) {
  return json_is_true(json_object_get(object, key));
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

bool inventory_port_joins(const json_t *port, const json_t *own, const json_t *other) {
  size_t i;
  const json_t *neighbour;
  bool reaches_other = false;
  json_array_foreach(json_object_get(port, "neighbours"), i, neighbour) {
    if (inventory_port_with(other, json_string_value(neighbour)))
      reaches_other = true;
    else if (!inventory_port_with(own, json_string_value(neighbour)))
      return false;
  }
  return reaches_other;
}

void inventory_confirm_cable(json_t *port) {
  json_object_set_new(port, "kind", json_string(KIND_CABLE));
  json_object_del(port, "last_resort");
  json_object_del(port, "is_unconfirmed");
}

/* ---- Taking the inventory ---- */

static void set_text(json_t *object, const char *key, const char *text) {
  json_object_set_new(object, key, json_string(text));
}

/* Finds the device's entry, or makes one of this kind. */
static json_t *entry_for(json_t *entries, const struct device *device, const char *kind) {
  size_t i;
  json_t *entry;
  json_array_foreach(entries, i, entry) {
    if (!strcmp(inventory_text(entry, "name"), device->name))
      return entry;
  }
  entry = json_pack("{s:s,s:s,s:[],s:[]}", "name", device->name, "kind", kind, "addresses",
                    "neighbours");
  json_array_append_new(entries, entry);
  return entry;
}

/* A port that can ask for its neighbours is silent until they answer. */
static const char *kind_before_ping(const struct port_facts *port) {
  switch (port->state) {
  case PORT_OFF: return KIND_OFF;
  case PORT_NO_CARRIER: return KIND_NO_CARRIER;
  case PORT_READY: return KIND_SILENT;
  default: return KIND_NO_ADDRESS;
  }
}

/* The first of these addresses that is not this machine's; or NULL. */
static const char *first_foreign(const json_t *inventory, const struct texts *addresses) {
  for (size_t i = 0; i < addresses->count; i++)
    if (!inventory_port_with(inventory, addresses->items[i]))
      return addresses->items[i];
  return NULL;
}

static void leave_to_login(json_t *entry, const char *address) {
  set_text(entry, "last_resort", address);
  json_object_set_new(entry, "is_unconfirmed", json_true());
}

/* Discovery's rule counts the machines of the job, but a ping is answered by any, and by each of a
 * machine's ports. So a lone neighbour behind a bridge or a tunnel may well be a container, and one
 * on a port with a router is a cable's far end only if it is that router. Two neighbours may be the
 * halves of one socket. All those are a last resort. */
static void classify(const json_t *inventory, json_t *entry, const struct port_facts *port,
                     const struct texts *answers) {
  json_t *neighbours = json_object_get(entry, "neighbours");
  int machines = 1;
  for (size_t i = 0; i < answers->count; i++) {
    const char *address = answers->items[i];
    if (inventory_lists(entry, "addresses", address))
      continue;
    json_array_append_new(neighbours, json_string(address));
    /* Some cards show a socket as several ports. Another of ours has a twin at the far end. */
    machines += inventory_port_with(inventory, address) ? -1 : 1;
  }
  if (json_array_size(neighbours) == 0)
    return;
  bool is_lone = !segment_is_shared(machines, port->has_router, port->is_wireless);
  set_text(entry, "kind", is_lone && !port_looks_shared(port) ? KIND_CABLE : KIND_SHARED);
  if (is_lone && !port->has_router && (port->is_bridge || port->is_tunnel))
    json_object_set(entry, "last_resort", json_array_get(neighbours, 0));
  else if (is_lone && port->gateway.any.sa_family != AF_UNSPEC)
    set_text(entry, "last_resort", address_text(&port->gateway).text);
  else if (machines == 3 && port_looks_cabled(port))
    leave_to_login(entry, first_foreign(inventory, answers));
}

/* For a port on which no other machine has answered the ping. What the table has of IPv6 may be
 * long out of date. */
static void classify_by_table(const json_t *inventory, json_t *entry,
                              const struct port_facts *port) {
  struct texts found = neighbour_table_read(port, FAMILY_IPV4);
  bool has_ipv4 = first_foreign(inventory, &found);
  if (!has_ipv4 && port->state == PORT_READY)
    found = neighbour_table_read(port, FAMILY_IPV6);
  if (!first_foreign(inventory, &found))
    return;
  json_array_clear(json_object_get(entry, "neighbours"));
  classify(inventory, entry, port, &found);
  json_object_set_new(entry, "is_from_table", json_true());
  if (!has_ipv4 && inventory_port_is(entry, KIND_CABLE) && !port->is_bridge)
    leave_to_login(entry, first_foreign(inventory, &found));
}

static void classify_all(json_t *inventory, const port_list *ports, const struct port_ping *pings,
                         const struct port_ping *pings_end) {
  json_t *entries = json_object_get(inventory, "ports");
  const struct port_facts **silent = lasting_alloc(ports->count, sizeof(struct port_facts *));
  size_t silent_count = 0;
  for (const struct port_facts *p = ports->items; p < ports->items + ports->count; p++) {
    const struct texts *answers =
        pings < pings_end && pings->port == p ? &pings++->answers : &(struct texts){0};
    if (port_looks_cabled(p) && !first_foreign(inventory, answers) && p->state != PORT_TENTATIVE)
      silent[silent_count++] = p;
    classify(inventory, entry_for(entries, &p->device, NULL), p, answers);
  }
  neighbour_table_fill(silent, silent_count);
  for (size_t i = 0; i < silent_count; i++)
    classify_by_table(inventory, entry_for(entries, &silent[i]->device, NULL), silent[i]);
}

/* For an sshd that takes only IPv4. */
static void add_ipv4_neighbours(const json_t *inventory, const port_list *ports) {
  json_t *entries = json_object_get(inventory, "ports");
  const struct port_facts **cabled = lasting_alloc(ports->count, sizeof(struct port_facts *));
  size_t count = 0;
  for (const struct port_facts *p = ports->items; p < ports->items + ports->count; p++) {
    const json_t *entry = entry_for(entries, &p->device, NULL);
    if (inventory_port_is(entry, KIND_CABLE) && !inventory_is_set(entry, "is_from_table"))
      cabled[count++] = p;
  }
  neighbour_table_fill(cabled, count);
  for (size_t i = 0; i < count; i++) {
    struct texts found = neighbour_table_read(cabled[i], FAMILY_IPV4);
    if (found.count == 1)
      set_text(entry_for(entries, &cabled[i]->device, NULL), "ipv4_neighbour", found.items[0]);
  }
}

/* A port that has an IPv4 address is past DHCP. */
static void add_dhcp_states(json_t *entries, const port_list *ports) {
  struct texts states = {0};
  bool has_asked = false;
  for (const struct port_facts *p = ports->items; p < ports->items + ports->count; p++) {
    if (!port_looks_cabled(p) || p->ipv4.any.sa_family != AF_UNSPEC)
      continue;
    if (!has_asked)
      states = dhcp_states_ask();
    has_asked = true;
    const char *state = dhcp_state_of(&states, p->device.name);
    if (state)
      set_text(entry_for(entries, &p->device, NULL), "dhcp", state);
  }
}

json_t *inventory_take(void) {
  SCOPED_POOL(pool);
  port_list ports;
  own_address_list addresses;
  ports_list(&pool, &ports); /* a sandbox may hide them, and then only names lead on */
  cli_check(own_addresses_list(&pool, &addresses));
  json_t *entries = json_array();
  struct port_ping *pings = lasting_alloc(ports.count, sizeof *pings), *next = pings;
  for (const struct port_facts *p = ports.items; p < ports.items + ports.count; p++) {
    json_object_set_new(entry_for(entries, &p->device, kind_before_ping(p)), "may_have_cable",
                        json_boolean(port_looks_cabled(p)));
    if (p->state == PORT_READY)
      next++->port = p;
  }
  for (const struct own_address *a = addresses.items; a < addresses.items + addresses.count; a++)
    json_array_append_new(
        json_object_get(entry_for(entries, &a->device, KIND_INTERNAL), "addresses"),
        json_string(address_text(&a->address).text));
  struct host_name name = host_name();
  struct system_id stack = network_stack_id();
  json_t *inventory = json_pack("{s:s,s:s,s:o,s:b}", "name", name.text, "identity",
                                *stack.text ? stack.text : name.text, "ports", entries, "can_ask",
                                next == pings || ping_all(pings, next - pings));
  classify_all(inventory, &ports, pings, next);
  add_dhcp_states(entries, &ports);
  static bool was_taken; /* and so did not lead to enough machines */
  if (was_taken)
    add_ipv4_neighbours(inventory, &ports);
  was_taken = true;
  return inventory;
}
