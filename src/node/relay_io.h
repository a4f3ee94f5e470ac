/* Drives the relay over the relay channels of a rank's cables, without blocking. */
#ifndef RONDO_NODE_RELAY_IO_H
#define RONDO_NODE_RELAY_IO_H

#include "link/link.h"
#include "protocol/relay/relay.h"

enum { RELAY_IO_STAGING_BYTES = 16 << 10 };

struct relay_io_port {
  struct link *link; /* NULL before it is connected, and after it is closed */
  short stalled;     /* POLLIN and POLLOUT, until a poll says otherwise */
  double broke_at;   /* or 0 */
  bool is_garbled;

  /* Bytes are read into `staging`, except for the rest of a packet whose head has come. */
  char *staging;
  size_t staged;
  struct packet *arriving;
  size_t arrived; /* of its bytes on the wire */
};

/* It starts zeroed, and must not move. */
struct relay_io {
  struct relay relay;
  int port_count;
  struct relay_io_port *ports;
  struct pollfd *fds;
};

/* The caller then gives each port its link, which the relay will close. */
rondo_status relay_io_init(struct relay_io *io, struct route_map map, int rank);
void relay_io_replace_port(struct relay_io *io, int index, struct link *link);
void relay_io_close_port(struct relay_io *io, int index);
void relay_io_free(struct relay_io *io);

/* Does a bounded amount of whatever can be done at once, and returns whether there was any. */
bool relay_io_advance(struct relay_io *io);

/* Finds the links that can go on, reads each that has arrivals once, and returns whether there were
 * any. */
bool relay_io_poll(struct relay_io *io);

/* Whether there is work that a sleep which began earlier would not end for: something to send,
 * input that a link has taken out of its socket, or a link that has broken. */
bool relay_io_has_unseen_work(const struct relay_io *io);

/* As the engine's functions of the same names. */
void relay_io_watch(struct relay_io *io, struct pollfd *fds, double *seconds);
bool relay_io_notice(struct relay_io *io, const struct pollfd *fds);

#endif
