/* No machine can prove that a cable has no switch in it. So a connection counts as direct only if
 * the job names it as a cable, and nothing that the kernel knows speaks against that. Whatever
 * cannot be found out counts against it. */
#include "join/connect/encryption_policy.h"

#include "base/ascii.h"
#include "base/util.h"
#include "join/settings/variables.h"
#include "link/tcp.h"
#include "os/ports.h"
#include "topology/topology.h"

#include <string.h>

/* A third machine gives a switch away, but two on a switch can look just like two on a cable. Below
 * this many bits a second the port is most likely on a LAN, and one core can encrypt all of it. */
#define LEAST_TRUSTED_SPEED UINT64_C(10000000000)

static const char virtual_port[] = "its port is a bridge, a VLAN or a tunnel";

static const char *const scope_names[] = {
    [ENCRYPT_SHARED] = "shared", [ENCRYPT_ALL] = "all", [ENCRYPT_NONE] = "none"};

rondo_status encryption_scope_parse(const char *text, enum encryption_scope *scope) {
  for (*scope = ENCRYPT_SHARED; *scope < COUNT_OF(scope_names); ++*scope)
    if (!text || same_word(text, scope_names[*scope]))
      return RONDO_OK;
  return FAIL(RONDO_INVALID, "RONDO_ENCRYPT is shared, all or none, not '%s'", text);
}

const char *encryption_scope_name(enum encryption_scope scope) { return scope_names[scope]; }

static bool may_leave_by(const char *far, struct device device) {
  union address address;
  struct ip_route route;
  return !address_parse(far, &address) || address_is_link_local(&address) ||
         !route_find(NULL, &address.any, &route) || device_equals(route.device, device);
}

/* A link-local address says nothing of its port. */
static bool is_address_of(const char *text, struct device device) {
  SCOPED_POOL(pool);
  union address address;
  own_address_list own = {0};
  if (!text || !address_parse(text, &address) || address_is_link_local(&address))
    return false;
  bool is_unknown = own_addresses_list(&pool, &own) != RONDO_OK;
  for (size_t i = 0; i < own.count; i++)
    if (address_equals(&own.items[i].address, &address) &&
        device_equals(own.items[i].device, device))
      return true;
  return is_unknown;
}

static bool is_on_host(const rondo_topology *t, int rank, int host) {
  return rank >= host_first_rank(t, host) && rank < host_first_rank(t, host + 1);
}

/* A cable has two ends, so a port that leads to two others is on a switch. One address may serve
 * several ports, though, and then the routes tell them apart. */
static bool has_other_far_end(const rondo_topology *t, int arc, struct device device) {
  int own_host = host_of_rank(t, arc_tail(t, arc)), far_host = host_of_rank(t, arc_head(t, arc));
  for (int other = 0; other < 2 * t->cables; other++) {
    const char *near = t->addresses[other], *far = t->addresses[arc_reverse(other)];
    int head = arc_head(t, other);
    bool is_same_address =
        !strcmp(near, t->addresses[arc]) && strcmp(far, t->addresses[arc_reverse(arc)]) != 0;
    bool is_same_port = is_on_host(t, arc_tail(t, other), own_host) &&
                        !is_on_host(t, head, own_host) && !is_on_host(t, head, far_host) &&
                        is_address_of(near, device);
    if ((is_same_address || is_same_port) && may_leave_by(far, device))
      return true;
  }
  return false;
}

static const char *doubt_about_cable(const struct encryption_policy *policy, int cable,
                                     struct device device) {
  const rondo_topology *t = policy->topology;
  if (!t->addresses || cable < 0 || cable >= t->cables)
    return "neither a cluster file nor discovery names a cable";
  if (t->is_shared && t->is_shared[cable])
    return "no direct cable was found";
  int arc = 2 * cable + (arc_tail(t, 2 * cable) != policy->rank);
  return has_other_far_end(t, arc, device) ? "its port leads to several machines" : NULL;
}

const char *encryption_doubt_about_port(const struct port_facts *port, int machines) {
  if (port->is_virtual || port->is_tunnel)
    return virtual_port;
  if (port->is_wireless)
    return "its port is wireless";
  if (port->has_router)
    return "its port has a default route or a leased address";
  if (port->has_several_neighbours)
    return "its port has several neighbours";
  if (machines == 2 && port->line_speed > 0 && port->line_speed < LEAST_TRUSTED_SPEED)
    return "its port is slow enough that the two machines may share a switch";
  return NULL;
}

static const char *doubt_about_device(const rondo_topology *t, struct device device) {
  SCOPED_POOL(pool);
  int machines = host_count(t);
  port_list ports;
  if (!*device.name || ports_list(&pool, &ports) != RONDO_OK)
    return "its port is unknown";
  size_t i = 0;
  while (i < ports.count && !device_equals(ports.items[i].device, device))
    i++;
  const char *doubt =
      i < ports.count ? encryption_doubt_about_port(&ports.items[i], machines) : virtual_port;
  /* `rondo launch` logs in over a cable by a link-local address, or says that it found another. */
  if (!doubt && machines == 2 && !variable("RONDO_LOGIN_BY_CABLE") &&
      is_address_of(variable("RONDO_LOGIN_ADDRESS"), device))
    return "ssh reached this machine by name on that port, as through a switch";
  return doubt;
}

const char *encryption_reason(const struct encryption_policy *policy, int cable, int fd) {
  if (policy->scope != ENCRYPT_SHARED)
    return policy->scope == ENCRYPT_ALL ? "RONDO_ENCRYPT is all" : NULL;
  struct ip_route route = tcp_route(fd);
  if (route.is_local)
    return NULL;
  const char *doubt = doubt_about_cable(policy, cable, route.device);
  if (doubt)
    return doubt;
  doubt = route.has_gateway ? "its route has a gateway"
                            : doubt_about_device(policy->topology, route.device);
  return doubt ? doubt : policy->earlier_reasons[cable];
}

void encryption_note_use(const struct encryption_policy *policy, int cable, const char *reason) {
  if (policy->earlier_reasons && cable >= 0 && cable < policy->topology->cables)
    policy->earlier_reasons[cable] = reason;
}
