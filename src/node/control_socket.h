/* Carries one port's control frames over its connection, without blocking. */
#ifndef RONDO_NODE_CONTROL_SOCKET_H
#define RONDO_NODE_CONTROL_SOCKET_H

#include "link/link.h"
#include "protocol/control/control.h"

struct control_socket {
  int port;
  struct link *link; /* NULL before it is connected, and after it is closed */
  uint8_t *in;
  size_t in_length, in_capacity;
  struct frame_queue out;
  size_t out_count, out_bytes,
      out_sent; /* frames; their bytes; those of the first that have left */
};

void control_socket_attach(struct control_socket *socket, struct link *link);

/* Hands `control` what has arrived, or tells it that the connection is lost. */
void control_socket_read(struct control_socket *socket, struct control *control, double now);

/* Sends a bounded amount of what `control` has for this port. */
void control_socket_write(struct control_socket *socket, struct control *control);

/* As link_watch; and then whether a read is worth a try. */
struct pollfd control_socket_watch(const struct control_socket *socket,
                                   const struct control *control, double *seconds);
bool control_socket_is_readable(const struct control_socket *socket, const struct pollfd *polled);

void control_socket_close(struct control_socket *socket);

#endif
