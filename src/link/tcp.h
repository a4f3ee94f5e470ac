/* TCP sockets, and the link made of one. */
#ifndef RONDO_LINK_TCP_H
#define RONDO_LINK_TCP_H

#include "link/link.h"
#include "os/address.h"
#include "os/device.h"

/* Where a socket's own end is. */
struct tcp_place {
  union address address; /* AF_UNSPEC for any, of both families */
  struct device device;  /* the only one to use; or none, to follow the routes */
};

/* These return a socket, or -1 and errno. An accepted socket inherits the listener's tuning and
 * device. Dialling only starts to connect. */
int tcp_listen(const struct tcp_place *place, int port);
int tcp_dial(const struct tcp_place *from, union address to);

bool tcp_is_connected(int fd);

/* The way that a connection sends. It has no device if the kernel will not say. */
struct ip_route tcp_route(int fd);

/* The device by which a connection sends; or none, if it stays on this machine. */
struct device tcp_device(int fd);

/* Keeps a free port from others until the socket is closed. tcp_listen can still have it. */
int tcp_reserve(void);

union address tcp_local_address(int fd);
int tcp_local_port(int fd);

/* Makes the kernel refuse more while this much waits to be sent. */
void tcp_limit_unsent(int fd, int bytes);

/* As in struct link_methods, for any stream socket. They never raise SIGPIPE. */
ssize_t socket_send(int fd, const struct iovec *parts, int count);
ssize_t socket_receive(int fd, const struct iovec *parts, int count);

/* Takes over the socket if it succeeds. */
rondo_status tcp_link_open(int fd, struct link **link);

#endif
