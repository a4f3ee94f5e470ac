/* The machines that a set of records shows to be joined to one of them, and what joins them. */
#ifndef RONDO_PROTOCOL_DISCOVERY_ROSTER_H
#define RONDO_PROTOCOL_DISCOVERY_ROSTER_H

#include "base/pool.h"
#include "protocol/discovery/record.h"

struct port_ref {
  int machine, port;
};

/* Ports that all hear each other, and no others. */
struct segment {
  const struct port_ref *ports; /* by machine, and then by port */
  int port_count, machine_count;
  bool is_shared; /* a network, and no cable */
};

/* Every machine that has the same records makes the same roster, but for `own`. */
struct roster {
  const struct record **machines; /* in the order of their names, and then of their draws */
  int machine_count, rank_count;
  int own;
  struct segment *segments;
  int segment_count;
};

/* The roster points into the records. */
rondo_status roster_make(struct pool *pool, const struct record *records, int count, int own,
                         struct roster *roster);

static inline const struct port_record *roster_port(const struct roster *r, struct port_ref ref) {
  return &r->machines[ref.machine]->ports[ref.port];
}

/* NULL if the port hears nobody, or others than its neighbours do. */
const struct segment *roster_segment(const struct roster *r, struct port_ref ref);

/* Whether nobody is left to wait for: the ranks add up, or the machines disagree on how many. */
bool roster_is_full(const struct roster *r);

#endif
