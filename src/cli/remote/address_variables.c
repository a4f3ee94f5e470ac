#include "address_variables.h"

#include "base/text_file.h"
#include "os/ports.h"

#include <stdlib.h>
#include <string.h>

#define NCCL_VARIABLE "NCCL_SOCKET_IFNAME"

enum { LONGEST_NCCL_FILE = 1 << 20 };

static const struct address_variable {
  const char *name;
  bool takes_address; /* and not the device's name */
} variables[] = {
    {"GLOO_SOCKET_IFNAME", false},
    {"TP_SOCKET_IFNAME", false}, /* TensorPipe's, for torch.distributed.rpc */
    {NCCL_VARIABLE, false},
    {"VLLM_HOST_IP", true},
};
static const struct address_variable *const variables_end = variables + COUNT_OF(variables);

/* ---- On each machine ---- */

static bool file_sets(const char *path, const char *name) {
  SCOPED_POOL(pool);
  char *text;
  if (!path || text_file_read(&pool, path, LONGEST_NCCL_FILE, &text) != RONDO_OK)
    return false;
  for (const char *line; (line = text_next_line(&text));)
    if (!strcmp(text_before(line, '='), name))
      return true;
  return false;
}

/* NCCL also reads its variables from files, which the environment would overrule. */
static bool is_set_here(const char *name) {
  if (getenv(name) || strcmp(name, NCCL_VARIABLE) != 0)
    return getenv(name);
  const char *users_file = getenv("NCCL_CONF_FILE");
  if (!users_file && getenv("HOME"))
    users_file = text_format("%s/.nccl.conf", getenv("HOME"));
  return file_sets(users_file, name) || file_sets("/etc/nccl.conf", name);
}

void address_variables_describe(json_t *inventory) {
  json_t *names = json_array(), *routes = json_array();
  for (const struct address_variable *v = variables; v < variables_end; v++)
    if (is_set_here(v->name))
      json_array_append_new(names, json_string(v->name));
  SCOPED_POOL(pool);
  routed_subnet_list subnets;
  routed_subnets_list(&pool, &subnets); /* a sandbox may hide them, and then nothing is set */
  for (const struct routed_subnet *s = subnets.items; s < subnets.items + subnets.count; s++)
    if (s->prefix == 32)
      json_array_append_new(routes, json_string(address_text(&s->address).text));
  json_object_set_new(inventory, "users_variables", names);
  json_object_set_new(inventory, "host_routes", routes);
}

/* ---- In the launcher ---- */

const char *machine_address(const struct login *machine) {
  size_t p, a;
  const json_t *port, *address;
  json_array_foreach(json_object_get(machine->inventory, "ports"), p, port) {
    if (strcmp(inventory_text(port, "name"), ROUTING_DEVICE) != 0)
      continue;
    json_array_foreach(json_object_get(port, "addresses"), a, address) {
      if (json_is_string(address) && !strchr(json_string_value(address), ':'))
        return json_string_value(address);
    }
  }
  return NULL;
}

/* Why `from` cannot reach `to` at that address, or NULL. */
static const char *obstacle(const struct login *from, const struct login *to, const char *address) {
  if (inventory_port_with(from->inventory, address))
    return text_format("%s and %s both have the address %s", login_name(from), login_name(to),
                       address);
  if (!inventory_lists(from->inventory, "host_routes", address))
    return text_format("%s has no route to %s at %s", login_name(from), login_name(to), address);
  return NULL;
}

bool machines_have_addresses(const struct login_set *set) {
  for (int i = 0; i < set->member_count; i++)
    if (!machine_address(set->members[i]))
      return false;
  for (int to = 0; to < set->member_count; to++) {
    const char *address = machine_address(set->members[to]);
    for (int from = 0; from < set->member_count; from++) {
      const char *why = from == to ? NULL : obstacle(set->members[from], set->members[to], address);
      if (why) {
        fprintf(stderr,
                "rondo %s: %s, so Gloo, NCCL and vLLM are not told to use " ROUTING_DEVICE "\n",
                cli_command->name, why);
        return false;
      }
    }
  }
  return true;
}

/* A choice on one machine counts for all, since ranks on different networks would not meet. */
static bool is_users(const struct remote *r, const char *name) {
  for (size_t i = 0; i < r->variables.count; i++)
    if (!strcmp(text_before(text_before(r->variables.items[i], '='), '?'), name))
      return true;
  for (int i = 0; i < r->logins.member_count; i++)
    if (inventory_lists(r->logins.members[i]->inventory, "users_variables", name))
      return true;
  return false;
}

struct texts *address_variables(const struct remote *r) {
  struct texts *settings = lasting_alloc(r->ranks, sizeof *settings);
  for (const struct address_variable *v = variables; v < variables_end; v++) {
    if (is_users(r, v->name))
      continue;
    for (int i = 0; i < r->ranks; i++) {
      const char *value =
          v->takes_address ? machine_address(r->locations[i].login) : ROUTING_DEVICE;
      texts_add(&settings[i], text_format("%s=%s", v->name, value));
    }
  }
  return settings;
}
