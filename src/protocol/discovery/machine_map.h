/* The machines that a set of records shows to be joined to one of them, and what joins them. */
#ifndef RONDO_PROTOCOL_DISCOVERY_MACHINE_MAP_H
#define RONDO_PROTOCOL_DISCOVERY_MACHINE_MAP_H

#include "base/pool.h"
#include "protocol/discovery/record.h"

struct port_ref {
  int machine, port;
};

/* Ports that all hear each other, and no others. */
struct network_segment {
  const struct port_ref *ports; /* by machine, and then by port */
  int port_count, machine_count;
  bool is_shared; /* a network, and no cable */
  bool is_tunnel; /* at any of its ports */
  enum ip_family family;
};

/* Every machine that has the same records makes the same map, but for `own`. */
struct machine_map {
  const struct record **machines; /* in the order of their names, and then of their nonces */
  int machine_count, rank_count;
  int own;
  struct network_segment *segments;
  int segment_count;
  int *segment_indexes; /* by machine and port; see machine_map_segment */
};

#define FOR_EACH_MAPPED_PORT(ref, map)                                                   \
  for (struct port_ref ref = {0}; (ref).machine < (map)->machine_count; (ref).machine++) \
    for ((ref).port = 0; (ref).port < (map)->machines[(ref).machine]->port_count; (ref).port++)

/* The map points into the records. */
rondo_status machine_map_make(struct pool *pool, const struct record *records, int count, int own,
                              struct machine_map *map);

static inline const struct port_record *machine_map_port(const struct machine_map *map,
                                                         struct port_ref ref) {
  return &map->machines[ref.machine]->ports[ref.port];
}

/* The machine where the job's launcher runs, or -1. */
int machine_map_find_launcher(const struct machine_map *map);

/* NULL if the port hears nobody, or others than its neighbours do. */
const struct network_segment *machine_map_segment(const struct machine_map *map,
                                                  struct port_ref ref);

/* Whether the port hears a machine that does not hear it, or hears others than that machine does.
 */
bool machine_map_is_unconfirmed(const struct machine_map *map, struct port_ref ref);

/* Whether nobody is left to wait for: the ranks add up, or the machines disagree on how many. */
bool machine_map_is_full(const struct machine_map *map);

#endif
