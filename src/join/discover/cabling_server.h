/* Hands a discovered job's cabling text to ranks that want to rejoin, in datagrams on all ports. */
#ifndef RONDO_JOIN_DISCOVER_CABLING_SERVER_H
#define RONDO_JOIN_DISCOVER_CABLING_SERVER_H

#include "join/connect/handshake.h"
#include "protocol/discovery/record.h"
#include "topology/topology.h"

#include <poll.h>

/* What both sides must have alike. */
struct cabling_server_plan {
  struct key key;
  int udp_port; /* 0 if the job has no cabling_server */
};

/* Asks until the deadline, and then gives RONDO_TIMEOUT. The caller frees the topology either way.
 */
rondo_status cabling_server_ask(const struct cabling_server_plan *plan, double deadline,
                                rondo_topology **topology);

struct cabling_server;

/* Gives NULL if the plan has no port. */
rondo_status cabling_server_open(const struct cabling_server_plan *plan, const rondo_topology *t,
                                 struct cabling_server **cabling_server);
void cabling_server_close(struct cabling_server *cabling_server); /* accepts NULL */

/* The first fills in entries for poll, returns how many, and may bring `due` forward. The second
 * takes those entries afterwards. It has sockets only while a rank may be missing. */
enum { CABLING_SERVER_MOST_FDS = RECORD_MOST_PORTS };
int cabling_server_watch(struct cabling_server *cabling_server, bool is_needed, struct pollfd *fds,
                         double now, double *due);
void cabling_server_serve(struct cabling_server *cabling_server, const struct pollfd *fds);

#endif
