/* The moves of plugs that turn the cabling that there is into the one that is wanted. */
#ifndef RONDO_PROTOCOL_DISCOVERY_REPLUG_H
#define RONDO_PROTOCOL_DISCOVERY_REPLUG_H

#include "protocol/discovery/roster.h"

/* A cable that should be there. */
struct wish {
  struct port_ref ends[2];
  bool is_working; /* so its ports are left alone, whatever is in them */
  bool is_granted; /* by the moves */
};

/* The plug in one port goes to another, and that one's, if it has any, goes the other way. */
struct move {
  struct port_ref from, to;
  bool is_swap;
  int wish; /* that it serves */
};
typedef VECTOR(struct move) move_list;

rondo_status replug(struct pool *pool, const struct roster *roster, struct wish *wishes, int count,
                    move_list *moves);

#endif
