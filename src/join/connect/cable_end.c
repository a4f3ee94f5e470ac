/* Linux takes an address to be the machine's and not a device's. It sends by the route, whatever
 * the source, so if two devices are in one subnet the first carries everything. Such ends are
 * bound to their devices, listeners included. What arrives by another device is then refused, so a
 * connection is on the right cable or does not form. A route that somebody wrote is left alone. */
#include "join/connect/cable_end.h"

#include "base/text_file.h"
#include "os/ports.h"
#include "topology/topology.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Declares a list of the machine's addresses. It stays empty if they cannot be had. */
#define SCOPED_ADDRESSES(name)                \
  SCOPED_POOL(pool);                          \
  own_address_list listed, *(name) = &listed; \
  own_addresses_list(&pool, name)

static struct device zone_of(const char *host) {
  const char *zone = strchr(host, '%');
  if (!zone)
    return (struct device){0};
  struct device device = {0};
  /* In "eth1:0", the rest is a label of the address. */
  snprintf(device.name, sizeof device.name, "%.*s", (int)strcspn(zone + 1, ":"), zone + 1);
  char *end;
  unsigned long index = strtoul(zone + 1, &end, 10);
  if (!*end)
    if_indextoname((unsigned)index, device.name);
  return device;
}

/* Whether it is this address, on the zone's device if there is a zone. */
static bool matches(const struct own_address *own, const union address *address,
                    struct device zone) {
  return address_equals(&own->address, address) &&
         (!*zone.name || device_equals(zone, own->device));
}

static const struct own_address *find_holder(const own_address_list *all,
                                             const union address *address, struct device zone) {
  for (size_t i = 0; i < all->count; i++)
    if (matches(&all->items[i], address, zone))
      return &all->items[i];
  return NULL;
}

static bool is_all_loopback(const struct address_list *list) {
  for (int i = 0; i < list->count; i++)
    if (!address_leads_to_loopback(&list->items[i]))
      return false;
  return list->count > 0;
}

static void drop_loopback(struct address_list *list) {
  if (is_all_loopback(list))
    return;
  int kept = 0;
  for (int i = 0; i < list->count; i++)
    if (!address_leads_to_loopback(&list->items[i]))
      list->items[kept++] = list->items[i];
  list->count = kept;
}

rondo_status cable_end_resolve(const struct cable_plan *cable, struct cable_end *end) {
  *end = (struct cable_end){0};
  TRY(address_resolve(cable->far, &end->far));
  if (!cable->near)
    return RONDO_OK;
  TRY(address_resolve(cable->near, &end->stated));
  end->zone = zone_of(cable->near);
  if (!is_all_loopback(&end->stated) && !is_all_loopback(&end->far)) {
    drop_loopback(&end->stated);
    drop_loopback(&end->far);
  }
  return RONDO_OK;
}

/* Debian gives a machine's own name the address 127.0.1.1, which leads nowhere else. */
static bool is_own_name(const struct cable_plan *cable, const struct cable_end *end) {
  return is_all_loopback(&end->stated) && !address_is_loopback(cable->near) &&
         !is_all_loopback(&end->far);
}

static rondo_status choose_address(const own_address_list *all, const struct cable_plan *cable,
                                   struct cable_end *end) {
  union address *address = &end->place.address;
  *address = end->stated.items[0];
  if (is_own_name(cable, end)) {
    for (int i = 0; i < end->far.count; i++)
      if (address_source_for(&end->far.items[i], address))
        return RONDO_OK;
    return FAIL(RONDO_TIMEOUT,
                "'%s' stands for %s here, and there is no route to %s; state the cable's addresses",
                cable->near, address_text(address).text, address_text(end->far.items).text);
  }
  for (int i = end->stated.count - 1; i >= 0; i--)
    if (find_holder(all, &end->stated.items[i], end->zone))
      *address = end->stated.items[i];
  return RONDO_OK;
}

/* A link-local address is reached through our own device, whatever the peer calls its own. */
static rondo_status set_scope(struct cable_end *end) {
  union address *near = &end->place.address;
  if (address_is_link_local(near) && end->holders > 1)
    return FAIL(RONDO_INVALID, "several ports have %s; say which, as in %s%%eth1",
                address_text(near).text, address_text(near).text);
  unsigned index = if_nametoindex(end->device.name);
  if (address_is_link_local(near))
    near->v6.sin6_scope_id = index;
  for (int i = 0; i < end->far.count; i++)
    if (address_is_link_local(&end->far.items[i]))
      end->far.items[i].v6.sin6_scope_id = index;
  return RONDO_OK;
}

static const union address *far_address(const struct cable_end *end) {
  for (int i = 0; i < end->far.count; i++)
    if (end->far.items[i].any.sa_family == end->place.address.any.sa_family)
      return &end->far.items[i];
  return end->far.items;
}

static bool has_in_subnet(const struct own_address *own, const union address *address) {
  return address_is_in_subnet(address, &own->address, own->prefix);
}

/* Whether another cable ends on another device that has this one's far end in its subnet. */
static bool shares_subnet(const own_address_list *all, const struct cable_end *ends, int count,
                          const struct cable_end *end) {
  for (const struct cable_end *other = ends; other < ends + count; other++) {
    const struct own_address *holder =
        other->stated.count ? find_holder(all, other->stated.items, other->zone) : NULL;
    if (holder && !device_equals(holder->device, end->device) &&
        has_in_subnet(holder, far_address(end)))
      return true;
  }
  return false;
}

static rondo_status bind_if_needed(const own_address_list *all, const struct cable_end *ends,
                                   int count, struct cable_end *end) {
  const union address *near = &end->place.address, *far = far_address(end);
  if (end->holders != 1 || address_is_link_local(near) ||
      !has_in_subnet(find_holder(all, near, end->zone), far))
    return RONDO_OK;
  struct ip_route route;
  route_find(&near->any, &far->any, &route);
  if (route.is_local || route.is_deliberate)
    return RONDO_OK;
  bool misleads = *route.device.name && !device_equals(route.device, end->device);
  if (misleads || shares_subnet(all, ends, count, end))
    end->place.device = end->device;
  if (misleads && near->any.sa_family == AF_INET && !device_is_down(&end->device) &&
      device_filters_strictly(&end->device))
    return FAIL(RONDO_INVALID,
                "%s shares its subnet with %s, and strict rp_filter drops all that arrives by it; "
                "give each cable a subnet of its own, or set net.ipv4.conf.%s.rp_filter=2",
                end->device.name, route.device.name, end->device.name);
  return RONDO_OK;
}

/* Nothing tells two cables apart if both have the same addresses, on several devices. */
static rondo_status refuse_twins(const struct connect_plan *plan, const struct cable_end *ends,
                                 int port) {
  const struct cable_plan *own = &plan->cables[port];
  for (const struct cable_plan *other = plan->cables; ends[port].holders > 1 && other < own;
       other++)
    if (other->peer == own->peer && !strcmp(other->near, own->near) &&
        !strcmp(other->far, own->far))
      return FAIL(RONDO_INVALID,
                  "cable %d has the same two addresses, so one would carry everything; give each "
                  "port an address of its own",
                  other->number);
  return RONDO_OK;
}

rondo_status cable_end_locate(const struct connect_plan *plan, struct cable_end *ends, int port) {
  struct cable_end *end = &ends[port];
  end->place = (struct tcp_place){.address = end->stated.items[0]};
  end->device = (struct device){0};
  end->holders = 0;
  if (end->stated.count == 0 ||
      (is_all_loopback(&end->stated) && !is_own_name(&plan->cables[port], end)))
    return RONDO_OK;

  SCOPED_ADDRESSES(all);
  TRY(choose_address(all, &plan->cables[port], end));
  for (const struct own_address *own = all->items; own < all->items + all->count; own++)
    if (matches(own, &end->place.address, end->zone)) {
      end->holders += !device_equals(end->device, own->device);
      end->device = own->device;
    }
  if (end->holders != 1)
    end->device = end->zone;
  TRY(set_scope(end));
  TRY(refuse_twins(plan, ends, port));
  return bind_if_needed(all, ends, plan->cable_count, end);
}

bool cable_end_is_served_at(const struct cable_end *end, const struct tcp_place *place) {
  const union address *ours = &place->address, *theirs = &end->place.address;
  if (ours->any.sa_family == AF_UNSPEC)
    return true;
  return address_equals(ours, theirs) &&
         (!address_is_link_local(ours) || ours->v6.sin6_scope_id == theirs->v6.sin6_scope_id);
}

/* ---- Why an address is not to be had ---- */

static rondo_status explain_tentative(const own_address_list *all, const struct cable_end *end) {
  struct address_text address = address_text(&end->place.address);
  if (device_is_down(&end->device))
    return FAIL(RONDO_TIMEOUT, "%s cannot be used while %s is switched off or has no carrier",
                address.text, end->device.name);
  const struct own_address *own = find_holder(all, &end->place.address, end->device);
  if (own && own->is_duplicate)
    return FAIL(RONDO_INVALID, "%s is a duplicate: another machine on %s's cable has it too",
                address.text, end->device.name);
  return FAIL(RONDO_TIMEOUT, "%s is still tentative on %s: the kernel is checking for a duplicate",
              address.text, end->device.name);
}

/* Looks no name up, since a cluster may have thousands. */
static bool has_stated(const own_address_list *all, const char *host) {
  union address address;
  return address_parse(host, &address) && !address_leads_to_loopback(&address) &&
         find_holder(all, &address, zone_of(host));
}

int cable_end_of_another_rank(const struct connect_plan *plan) {
  union address address;
  for (const struct cable_plan *w = plan->cables; w < plan->cables + plan->cable_count; w++)
    if (!w->near || !address_parse(w->near, &address))
      return -1;
  if (plan->cable_count == 0 || address_is_loopback(plan->cables[0].near))
    return -1;
  SCOPED_ADDRESSES(all);
  for (const struct cable_plan *w = plan->cables; w < plan->cables + plan->cable_count; w++)
    if (has_stated(all, w->near))
      return -1;
  for (int arc = 0; arc < 2 * plan->topology->cables; arc++)
    if (has_stated(all, plan->topology->addresses[arc]))
      return arc;
  return -1;
}

/* A name that stands for loopback addresses only is this machine's own, as Debian has it. */
static bool has_named(const own_address_list *all, const char *host) {
  struct address_list list;
  if (address_is_loopback(host) || address_resolve(host, &list) != RONDO_OK)
    return false;
  bool is_held = is_all_loopback(&list);
  for (int i = 0; i < list.count; i++)
    is_held |= !address_leads_to_loopback(&list.items[i]) &&
               find_holder(all, &list.items[i], zone_of(host));
  return is_held;
}

void cable_end_mark_own(const char *const *addresses, int count, bool *is_own) {
  SCOPED_ADDRESSES(all);
  union address address;
  for (int i = 0; i < count; i++)
    is_own[i] = address_parse(addresses[i], &address) ? has_stated(all, addresses[i])
                                                      : has_named(all, addresses[i]);
}

static rondo_status refuse_far_address(const own_address_list *all, const struct connect_plan *plan,
                                       const struct cable_plan *w, const struct cable_end *end) {
  bool is_here = find_holder(all, end->far.items, zone_of(w->far));
  if (is_all_loopback(&end->far))
    is_here = !address_is_loopback(w->far);
  if (!is_here)
    return RONDO_OK;
  return FAIL(RONDO_INVALID,
              "rank %d's machine has rank %d's %s, and not %s; are the two swapped, or is the rank "
              "on the wrong machine?",
              plan->rank, w->peer, w->far, w->near);
}

static bool has_address_like(const own_address_list *all, struct device device,
                             const union address *like) {
  for (const struct own_address *own = all->items; own < all->items + all->count; own++)
    if (own->address.any.sa_family == like->any.sa_family &&
        address_is_link_local(&own->address) == address_is_link_local(like) &&
        device_equals(device, own->device))
      return true;
  return false;
}

/* Lists the devices that may be about to get the address. */
static void list_bare_devices(const own_address_list *all, const union address *like, char *text,
                              size_t room) {
  SCOPED_POOL(pool);
  port_list ports;
  ports_list(&pool, &ports);
  *text = '\0';
  for (const struct port_facts *p = ports.items; p < ports.items + ports.count; p++)
    if (!has_address_like(all, p->device, like))
      text_append(text, room, "%s%s", *text ? ", " : "", p->device.name);
}

rondo_status cable_end_explain_absence(const struct connect_plan *plan,
                                       const struct cable_end *ends, int port) {
  const struct cable_end *end = &ends[port];
  const char *near = plan->cables[port].near;
  SCOPED_ADDRESSES(all);
  if (end->holders > 0)
    return explain_tentative(all, end);
  TRY(refuse_far_address(all, plan, &plan->cables[port], end));
  if (*end->zone.name && if_nametoindex(end->zone.name) == 0)
    return FAIL(RONDO_INVALID, "rank %d's machine has no port named %s; is it the wrong machine?",
                plan->rank, end->zone.name);
  if (*end->zone.name)
    return FAIL(RONDO_TIMEOUT, "%s does not have the address %s%s", end->zone.name, near,
                device_is_down(&end->zone) ? ", and is switched off or has no carrier" : "");
  char bare[96];
  list_bare_devices(all, &end->place.address, bare, sizeof bare);
  if (*bare)
    return FAIL(RONDO_TIMEOUT,
                "no port of rank %d's machine has the address %s (no address yet: %s); add it with "
                "ip addr add, unless this is the wrong machine",
                plan->rank, near, bare);
  return FAIL(RONDO_INVALID,
              "no port of rank %d's machine has the address %s; is it the wrong machine "
              "(RONDO_RANK), or the wrong address in the cluster file?",
              plan->rank, near);
}

/* ---- Why the far end is not reached ---- */

static struct ip_route route_of(const struct cable_end *end) {
  struct ip_route route = {end->device, .is_deliberate = true};
  const union address *far = far_address(end);
  if (!*end->place.device.name && !address_is_link_local(far))
    route_find(&end->place.address.any, &far->any, &route);
  return route;
}

/* The routes of a device that is switched off are gone, and another may stand in for them. */
static struct device find_down_device(const struct cable_end *end) {
  struct ip_route route = route_of(end);
  if (device_is_down(&route.device))
    return route.device;
  return device_is_down(&end->device) ? end->device : (struct device){0};
}

bool cable_end_is_down(const struct cable_end *end) { return *find_down_device(end).name; }

struct suspicion cable_end_suspicion(const struct cable_end *end) {
  struct suspicion s = {0};
  struct device down = find_down_device(end);
  if (*down.name)
    snprintf(s.text, sizeof s.text, "%s is switched off or has no carrier", down.name);
  else if (*end->place.device.name)
    snprintf(s.text, sizeof s.text,
             "%s shares its subnet with another port, which needs rp_filter=2 and arp_filter=0 at "
             "both ends, and behind a switch arp_ignore=1; or give each cable a subnet of its own",
             end->device.name);
  else if (end->holders > 1 && !route_of(end).is_deliberate)
    snprintf(s.text, sizeof s.text,
             "several ports have our address, and no route says which one leads there");
  else if (end->holders > 0 && is_all_loopback(&end->far))
    snprintf(s.text, sizeof s.text,
             "that is a loopback address, which leads to no other machine; see /etc/hosts");
  return s;
}
