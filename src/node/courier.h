/* Drives the relay over the relay channels of a rank's cables, without blocking. */
#ifndef RONDO_NODE_COURIER_H
#define RONDO_NODE_COURIER_H

#include "link/link.h"
#include "protocol/relay/relay.h"

enum { COURIER_STAGING_BYTES = 16 << 10 };

struct courier_port {
  struct link *link; /* NULL before it is connected, and after it is closed */
  short stalled;     /* POLLIN and POLLOUT, until a poll says otherwise */
  double broke_at;   /* or 0 */
  bool is_garbled;

  /* Bytes are read into `staging`, except for the rest of a parcel whose head has come. */
  char *staging;
  size_t staged;
  struct parcel *arriving;
  size_t arrived; /* of its bytes on the wire */
};

/* It starts zeroed, and must not move. */
struct courier {
  struct relay relay;
  int port_count;
  struct courier_port *ports;
  struct pollfd *fds;
};

/* The caller then gives each port its link, which the courier will close. */
rondo_status courier_init(struct courier *courier, struct roadmap map, int rank);
void courier_replace_port(struct courier *courier, int index, struct link *link);
void courier_close_port(struct courier *courier, int index);
void courier_free(struct courier *courier);

/* Does a bounded amount of whatever can be done at once, and returns whether there was any. */
bool courier_advance(struct courier *courier);

/* Looks for arrivals, reads each port that has any once, and returns whether one had. */
bool courier_listen(struct courier *courier);

/* As the engine's functions of the same names. */
bool courier_poll(struct courier *courier);
void courier_watch(struct courier *courier, struct pollfd *fds, double *seconds);
bool courier_notice(struct courier *courier, const struct pollfd *fds);

#endif
