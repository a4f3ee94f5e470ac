/* A port's record does not list whom it hears, which on a LAN would be everybody. It has just the
 * sum of their tokens and its own. Ports with the same sum hear the same set, and if their own
 * tokens add up to that sum, they are that set. So a segment is confirmed from all its ends, and
 * the record of a machine that has gone, or a hello that was replayed, joins nothing.
 *
 * Each family has sums of its own, since a port may have an address in only one. IPv6 comes first,
 * and IPv4 serves where it joins more. */
#include "protocol/discovery/machine_map.h"

#include "base/random.h"
#include "base/util.h"

#include <stdlib.h>
#include <string.h>

/* In place of a segment's index. The second is for a port that only IPv4 confirms, in a segment
 * whose other ports IPv6 has put to use. */
enum { NO_SEGMENT = -1, PASSED_OVER = -2 };

struct sorted_port {
  uint64_t segment;
  struct port_ref ref;
};

/* Only of ports that hear somebody: a container's port has a new address each time. */
static uint64_t hash_addresses(const struct record *r) {
  uint64_t sum = 0;
  for (const struct port_record *port = r->ports; port < r->ports + r->port_count; port++)
    sum += port_hears_any(port) ? port_address_hash(port) : 0;
  return sum;
}

/* This order decides who is linked to whom over a shared network, so chance comes last. */
static int by_identity(const void *a, const void *b) {
  const struct record *x = *(const struct record *const *)a, *y = *(const struct record *const *)b;
  int order = strverscmp(x->host, y->host);
  if (order == 0)
    order = COMPARE(hash_addresses(x), hash_addresses(y));
  return order != 0 ? order : COMPARE(x->nonce, y->nonce);
}

static int by_segment(const void *a, const void *b) {
  const struct sorted_port *x = a, *y = b;
  if (x->segment != y->segment)
    return COMPARE(x->segment, y->segment);
  if (x->ref.machine != y->ref.machine)
    return COMPARE(x->ref.machine, y->ref.machine);
  return COMPARE(x->ref.port, y->ref.port);
}

static int *index_of(const struct machine_map *map, struct port_ref ref) {
  return &map->segment_indexes[ref.machine * RECORD_MOST_PORTS + ref.port];
}

static void set_indexes(struct machine_map *map, const struct network_segment *s, int index) {
  for (int i = 0; i < s->port_count; i++)
    *index_of(map, s->ports[i]) = index;
}

/* Fills in the rest of a segment that has its ports, and returns whether they confirm it. */
static bool confirm(const struct machine_map *map, struct network_segment *s) {
  uint64_t sum = 0;
  bool has_radio = false;
  int routed_machines = 0, last_routed = -1;
  for (const struct port_ref *p = s->ports; p < s->ports + s->port_count; p++) {
    const struct port_record *port = machine_map_port(map, *p);
    sum += port_token(map->machines[p->machine]->nonce, p->port);
    s->machine_count += p == s->ports || p->machine != p[-1].machine;
    has_radio |= (port->traits & PORT_IS_WIRELESS) != 0;
    s->is_tunnel |= (port->traits & PORT_IS_TUNNEL) != 0;
    if ((port->traits & PORT_HAS_ROUTER) && p->machine != last_routed) {
      routed_machines++;
      last_routed = p->machine;
    }
  }
  s->is_shared = segment_is_shared(s->machine_count, routed_machines, has_radio || s->is_tunnel);
  return sum == port_segment(machine_map_port(map, s->ports[0]), s->family);
}

/* Whether an IPv4 segment has more ports than each IPv6 segment that it touches, and all of those.
 * One that stays within a machine does not count. */
static bool joins_more(const struct machine_map *map, const struct network_segment *s) {
  uint64_t sum = machine_map_port(map, s->ports[0])->ipv4_segment;
  for (int i = 0; i < s->port_count; i++) {
    const struct network_segment *known = machine_map_segment(map, s->ports[i]);
    if (!known || known->machine_count == 1)
      continue;
    if (known->port_count >= s->port_count)
      return false;
    for (int k = 0; k < known->port_count; k++)
      if (machine_map_port(map, known->ports[k])->ipv4_segment != sum)
        return false;
  }
  return true;
}

static void remove_segment(struct machine_map *map, int index) {
  set_indexes(map, &map->segments[index], PASSED_OVER);
  if (index == --map->segment_count)
    return;
  map->segments[index] = map->segments[map->segment_count];
  set_indexes(map, &map->segments[index], index);
}

static void add_segment(struct machine_map *map, const struct network_segment *s) {
  bool is_taken = s->family == FAMILY_IPV6 || joins_more(map, s);
  for (int i = 0; i < s->port_count; i++) {
    int *index = index_of(map, s->ports[i]);
    if (*index < 0)
      *index = PASSED_OVER;
    else if (is_taken)
      remove_segment(map, *index);
  }
  if (!is_taken)
    return;
  set_indexes(map, s, map->segment_count);
  map->segments[map->segment_count++] = *s;
}

static rondo_status add_segments(struct pool *pool, struct machine_map *map,
                                 enum ip_family family) {
  VECTOR(struct sorted_port) all = {0};
  FOR_EACH_MAPPED_PORT(ref, map) {
    struct sorted_port item = {port_segment(machine_map_port(map, ref), family), ref};
    if (item.segment != 0)
      VECTOR_PUSH(pool, &all, item);
  }
  struct port_ref *refs = POOL_NEW(pool, struct port_ref, all.count);
  TRY(pool_status(pool));
  if (all.count > 0)
    qsort(all.items, all.count, sizeof *all.items, by_segment);
  for (size_t first = 0, end = 0; first < all.count; first = end) {
    for (; end < all.count && all.items[end].segment == all.items[first].segment; end++)
      refs[end] = all.items[end].ref;
    struct network_segment s = {refs + first, (int)(end - first), .family = family};
    if (confirm(map, &s))
      add_segment(map, &s);
  }
  return RONDO_OK;
}

static rondo_status find_segments(struct pool *pool, struct machine_map *map) {
  int ports = 0;
  for (int machine = 0; machine < map->machine_count; machine++)
    ports += map->machines[machine]->port_count;
  map->segments = POOL_NEW(pool, struct network_segment, ports);
  map->segment_count = 0;
  map->segment_indexes = POOL_NEW(pool, int, map->machine_count *RECORD_MOST_PORTS);
  TRY(pool_status(pool));
  FOR_EACH_MAPPED_PORT(ref, map) { *index_of(map, ref) = NO_SEGMENT; }
  TRY(add_segments(pool, map, FAMILY_IPV6));
  return add_segments(pool, map, FAMILY_IPV4);
}

/* Returns whether that reached any machine for the first time. */
static bool spread_over(const struct network_segment *s, bool *is_reached) {
  int reached = 0;
  for (int i = 0; i < s->port_count; i++)
    reached += is_reached[s->ports[i].machine];
  for (int i = 0; reached > 0 && i < s->port_count; i++)
    is_reached[s->ports[i].machine] = true;
  return reached > 0 && reached < s->port_count;
}

static rondo_status keep_reached(struct pool *pool, struct machine_map *map,
                                 const struct record *own) {
  bool *is_reached = POOL_NEW(pool, bool, map->machine_count);
  TRY(pool_status(pool));
  for (int machine = 0; machine < map->machine_count; machine++)
    is_reached[machine] = map->machines[machine] == own;
  for (bool has_grown = true; has_grown;) {
    has_grown = false;
    for (int i = 0; i < map->segment_count; i++)
      has_grown |= spread_over(&map->segments[i], is_reached);
  }
  int kept = 0;
  for (int machine = 0; machine < map->machine_count; machine++) {
    if (!is_reached[machine])
      continue;
    if (map->machines[machine] == own)
      map->own = kept;
    map->rank_count += map->machines[machine]->rank_count;
    map->machines[kept++] = map->machines[machine];
  }
  map->machine_count = kept;
  return RONDO_OK;
}

rondo_status machine_map_make(struct pool *pool, const struct record *records, int count, int own,
                              struct machine_map *map) {
  *map = (struct machine_map){.machines = POOL_NEW(pool, const struct record *, count),
                              .machine_count = count};
  TRY(pool_status(pool));
  for (int i = 0; i < count; i++)
    map->machines[i] = &records[i];
  qsort(map->machines, count, sizeof(const struct record *), by_identity);
  TRY(find_segments(pool, map));
  TRY(keep_reached(pool, map, &records[own]));
  return map->machine_count < count ? find_segments(pool, map) : RONDO_OK;
}

int machine_map_find_launcher(const struct machine_map *map) {
  for (int machine = 0; machine < map->machine_count; machine++)
    if (map->machines[machine]->has_launcher)
      return machine;
  return -1;
}

const struct network_segment *machine_map_segment(const struct machine_map *map,
                                                  struct port_ref ref) {
  return *index_of(map, ref) >= 0 ? &map->segments[*index_of(map, ref)] : NULL;
}

bool machine_map_is_unconfirmed(const struct machine_map *map, struct port_ref ref) {
  return *index_of(map, ref) == NO_SEGMENT && port_hears_any(machine_map_port(map, ref));
}

bool machine_map_is_full(const struct machine_map *map) {
  uint32_t job_size = map->machines[map->own]->job_size;
  for (int machine = 0; machine < map->machine_count; machine++)
    if (map->machines[machine]->job_size != job_size)
      return true;
  return (uint32_t)map->rank_count >= job_size;
}
