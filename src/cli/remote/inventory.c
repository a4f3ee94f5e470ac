#include "inventory.h"

#include "cli/cli.h"
#include "os/ports.h"
#include "os/system.h"
#include "ping.h"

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

/* Discovery's rule counts the machines of the job, but a ping is answered by any. So a lone
 * neighbour behind a bridge or a tap device may well be a container, and one on a port with a
 * router is a cable's far end only if it is that router. Both are a last resort. */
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
  bool may_be_cable = !segment_is_shared(machines, port->has_router, port->is_wireless);
  bool is_cable = may_be_cable && !port_looks_shared(port);
  set_text(entry, "kind", is_cable ? KIND_CABLE : KIND_SHARED);
  if (is_cable && (port->is_bridge || port->is_tap))
    json_object_set(entry, "last_resort", json_array_get(neighbours, 0));
  else if (may_be_cable && port->gateway.any.sa_family != AF_UNSPEC)
    set_text(entry, "last_resort", address_text(&port->gateway).text);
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
    entry_for(entries, &p->device, kind_before_ping(p));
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
  for (const struct port_ping *p = pings; p < next; p++)
    classify(inventory, entry_for(entries, &p->port->device, NULL), p->port, &p->answers);
  return inventory;
}
