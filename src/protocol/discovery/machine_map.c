/* A port's record does not list whom it hears, which on a LAN would be everybody. It has just the
 * sum of their tokens and its own. Ports with the same sum hear the same set, and if their own
 * tokens add up to that sum, they are that set. So a segment is confirmed from all its ends, and
 * the record of a machine that has gone, or a hello that was replayed, joins nothing. */
#include "protocol/discovery/machine_map.h"

#include "base/random.h"
#include "base/util.h"

#include <stdlib.h>
#include <string.h>

struct sorted_port {
  uint64_t segment;
  struct port_ref ref;
};

/* Only of ports that hear somebody: a container's port has a new address each time. */
static uint64_t hash_addresses(const struct record *r) {
  uint64_t sum = 0;
  for (const struct port_record *port = r->ports; port < r->ports + r->port_count; port++) {
    uint64_t halves[2];
    memcpy(halves, port->address, sizeof halves);
    sum += port->segment != 0 ? fingerprint(halves[0], halves[1]) : 0;
  }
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

static void add_if_confirmed(struct machine_map *map, const struct port_ref *ports, int count) {
  struct network_segment segment = {.ports = ports, .port_count = count};
  uint64_t sum = 0;
  bool has_radio = false;
  int routed_machines = 0, last_routed = -1;
  for (int i = 0; i < count; i++) {
    const struct port_record *port = machine_map_port(map, ports[i]);
    sum += port_token(map->machines[ports[i].machine]->nonce, ports[i].port);
    segment.machine_count += i == 0 || ports[i].machine != ports[i - 1].machine;
    has_radio |= (port->traits & PORT_IS_WIRELESS) != 0;
    if ((port->traits & PORT_HAS_ROUTER) && ports[i].machine != last_routed) {
      routed_machines++;
      last_routed = ports[i].machine;
    }
  }
  segment.is_shared = segment_is_shared(segment.machine_count, routed_machines, has_radio);
  if (sum == machine_map_port(map, ports[0])->segment)
    map->segments[map->segment_count++] = segment;
}

static rondo_status find_segments(struct pool *pool, struct machine_map *map) {
  VECTOR(struct sorted_port) all = {0};
  for (int machine = 0; machine < map->machine_count; machine++)
    for (int port = 0; port < map->machines[machine]->port_count; port++) {
      struct sorted_port item = {map->machines[machine]->ports[port].segment, {machine, port}};
      if (item.segment != 0)
        VECTOR_PUSH(pool, &all, item);
    }
  struct port_ref *refs = POOL_NEW(pool, struct port_ref, all.count);
  map->segments = POOL_NEW(pool, struct network_segment, all.count);
  map->segment_count = 0;
  TRY(pool_status(pool));
  if (all.count > 0)
    qsort(all.items, all.count, sizeof *all.items, by_segment);
  for (size_t first = 0, end = 0; first < all.count; first = end) {
    for (; end < all.count && all.items[end].segment == all.items[first].segment; end++)
      refs[end] = all.items[end].ref;
    add_if_confirmed(map, refs + first, (int)(end - first));
  }
  return RONDO_OK;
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

const struct network_segment *machine_map_segment(const struct machine_map *map,
                                                  struct port_ref ref) {
  for (const struct network_segment *s = map->segments; s < map->segments + map->segment_count; s++)
    if (machine_map_port(map, s->ports[0])->segment == machine_map_port(map, ref)->segment)
      return s;
  return NULL;
}

bool machine_map_is_full(const struct machine_map *map) {
  uint32_t job_size = map->machines[map->own]->job_size;
  for (int machine = 0; machine < map->machine_count; machine++)
    if (map->machines[machine]->job_size != job_size)
      return true;
  return (uint32_t)map->rank_count >= job_size;
}
