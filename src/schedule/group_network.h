/* The network that a group plans for: its members, and the routes that stand in for cables. */
#ifndef RONDO_SCHEDULE_GROUP_NETWORK_H
#define RONDO_SCHEDULE_GROUP_NETWORK_H

#include "schedule/network.h"
#include "topology/routes.h"

enum { NO_COLOUR = -1 };

/* Members are nodes of the whole network, which `map` also describes. */
struct group_request {
  const struct network *whole;
  const struct route_map *map;
  const int *members; /* by rank in the group */
  int count;
  /* By node: a number below the count of nodes, alike for the members of each group that is made
   * at the same time; or NO_COLOUR. NULL if the other groups are unknown. */
  const int *colours;
};

struct group_network {
  rondo_topology *topology;
  struct network network;
  const struct route *routes; /* by cable, from its end 0 */
};

/* The caller frees `group->topology` either way. The rest belongs to the pool. */
rondo_status group_network_make(struct pool *pool, const struct group_request *request,
                                struct group_network *group);

#endif
