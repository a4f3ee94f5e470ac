/* Hands a discovered job's charter to ranks that want to rejoin, in datagrams on all ports. */
#ifndef RONDO_JOIN_HERALD_H
#define RONDO_JOIN_HERALD_H

#include "join/handshake.h"
#include "protocol/discovery/record.h"
#include "topology/topology.h"

#include <poll.h>

/* What both sides must have alike. */
struct herald_plan {
  struct key key;
  int udp_port; /* 0 if the job has no herald */
};

/* Asks until the deadline, and then gives RONDO_TIMEOUT. The caller frees the topology either way.
 */
rondo_status herald_ask(const struct herald_plan *plan, double deadline, rondo_topology **topology);

struct herald;

/* Gives NULL if the plan has no port. */
rondo_status herald_open(const struct herald_plan *plan, const rondo_topology *t,
                         struct herald **herald);
void herald_close(struct herald *herald); /* accepts NULL */

/* As for rewiring. It has sockets only while a rank may be missing. */
enum { HERALD_MOST_FDS = RECORD_MOST_PORTS };
int herald_watch(struct herald *herald, bool is_needed, struct pollfd *fds, double now,
                 double *due);
void herald_serve(struct herald *herald, const struct pollfd *fds);

#endif
