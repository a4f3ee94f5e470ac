/* The moves of plugs that turn the cabling that there is into the one that is wanted. */
#ifndef RONDO_PROTOCOL_DISCOVERY_REPLUG_H
#define RONDO_PROTOCOL_DISCOVERY_REPLUG_H

#include "protocol/discovery/machine_map.h"

/* A cable that should be there. */
struct wanted_cable {
  struct port_ref ends[2];
  bool is_working;  /* so its ports are left alone, whatever is in them */
  bool is_repaired; /* by the moves */
};

/* The plug in one port goes to another, and that one's, if it has any, goes the other way. */
struct plug_move {
  struct port_ref from, to;
  bool is_swap;
  int cable; /* that it serves */
};
typedef VECTOR(struct plug_move) move_list;

rondo_status replug(struct pool *pool, const struct machine_map *map, struct wanted_cable *cables,
                    int count, move_list *moves);

#endif
