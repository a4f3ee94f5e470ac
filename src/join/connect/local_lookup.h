/* How ranks on one machine learn each other's ports, and keys if the job has no secret. Each hands
 * out its own on a local socket, which only the same user can reach. */
#ifndef RONDO_JOIN_CONNECT_LOCAL_LOOKUP_H
#define RONDO_JOIN_CONNECT_LOCAL_LOOKUP_H

#include "join/connect/plan.h"

/* Other builds read this too, on the way to being refused. */
struct listen_info {
  int port;
  struct key key;
};

struct lookup_name {
  char text[64];
};

/* Where a rank of the plan's job answers lookups. */
struct lookup_name lookup_name_of_rank(const struct connect_plan *plan, int rank);

/* Where whoever listens on a fixed port does, for the next job that needs the port. */
struct lookup_name lookup_name_of_port(int port);

/* Both close the socket. Receiving returns whether all had come. */
void listen_info_send(int fd, const struct listen_info *info);
bool listen_info_receive(int *fd, struct listen_info *info);

#endif
