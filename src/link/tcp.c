#include "link/tcp.h"

#include "os/system.h"

#include <errno.h>
#include <linux/sockios.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>

/* A cable has one sender and no queue to protect, so pacing and probing as BBR does only lose
 * time. Linux lets any user choose Reno, but CUBIC only where the administrator has allowed it. */
static int open_tuned(int family, const struct device *device) {
  int fd = socket_open(family);
  if (fd >= 0 && *device->name && !socket_bind_to_device(fd, device))
    descriptor_close(&fd);
  if (fd < 0)
    return fd;
  socket_set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1);
  if (setsockopt(fd, IPPROTO_TCP, TCP_CONGESTION, "cubic", strlen("cubic")))
    setsockopt(fd, IPPROTO_TCP, TCP_CONGESTION, "reno", strlen("reno"));
  return fd;
}

int tcp_listen(const struct tcp_place *place, int port) {
  bool is_anywhere = place->address.any.sa_family == AF_UNSPEC;
  union address where = is_anywhere ? (union address){.v6.sin6_family = AF_INET6} : place->address;
  int fd = open_tuned(where.any.sa_family, &place->device);
  if (fd < 0 && errno == EAFNOSUPPORT && is_anywhere)
    return tcp_listen(&(struct tcp_place){.address.v4.sin_family = AF_INET}, port);
  if (fd < 0)
    return fd;
  socket_set_option(fd, SOL_SOCKET, SO_REUSEADDR, 1);
  if (is_anywhere)
    socket_set_option(fd, IPPROTO_IPV6, IPV6_V6ONLY, 0);
  where = address_with_port(where, port);
  if (bind(fd, &where.any, address_length(&where)) || listen(fd, SOMAXCONN))
    descriptor_close(&fd);
  return fd;
}

int tcp_reserve(void) {
  union address any = {.v4.sin_family = AF_INET};
  int fd = socket_open(AF_INET);
  if (fd >= 0 && bind(fd, &any.any, address_length(&any)))
    descriptor_close(&fd);
  if (fd >= 0)
    socket_set_option(fd, SOL_SOCKET, SO_REUSEADDR, 1);
  return fd;
}

int tcp_dial(const struct tcp_place *from, union address to) {
  int fd = open_tuned(to.any.sa_family, &from->device);
  if (fd < 0)
    return fd;
  /* Otherwise each connection would keep a port to itself, for a minute after its end. */
  socket_set_option(fd, IPPROTO_IP, IP_BIND_ADDRESS_NO_PORT, 1);
  const union address *source = &from->address;
  if ((source->any.sa_family == to.any.sa_family &&
       bind(fd, &source->any, address_length(source))) ||
      (connect(fd, &to.any, address_length(&to)) && errno != EINPROGRESS))
    descriptor_close(&fd);
  return fd;
}

void tcp_limit_unsent(int fd, int bytes) {
  socket_set_option(fd, IPPROTO_TCP, TCP_NOTSENT_LOWAT, bytes);
}

static union address end_of(int fd, bool far) {
  union address address = {0};
  socklen_t length = sizeof address;
  if (far)
    getpeername(fd, &address.any, &length);
  else
    getsockname(fd, &address.any, &length);
  return address;
}

int tcp_local_port(int fd) {
  union address near = end_of(fd, false);
  return address_port(&near);
}

bool tcp_is_connected(int fd) { return end_of(fd, true).any.sa_family != AF_UNSPEC; }

/* A listener of both families shows IPv4 addresses in IPv6's form, but the routes are IPv4's. */
static union address unmapped(union address address) {
  union address plain;
  if (address.any.sa_family == AF_INET6 && IN6_IS_ADDR_V4MAPPED(&address.v6.sin6_addr) &&
      address_parse(address_text(&address).text, &plain))
    return plain;
  return address;
}

union address tcp_local_address(int fd) {
  return unmapped(end_of(fd, false));
}

struct ip_route tcp_route(int fd) {
  union address near = unmapped(end_of(fd, false)), far = unmapped(end_of(fd, true));
  if (far.any.sa_family != AF_UNSPEC && address_equals(&near, &far))
    return (struct ip_route){.is_local = true};
  struct ip_route route;
  route_find(&near.any, &far.any, &route);
  struct device bound = socket_bound_device(fd);
  /* A socket that is bound to a device does not follow the routes of another. */
  if (*bound.name && !device_equals(bound, route.device))
    return (struct ip_route){.device = bound};
  route.is_local |= address_leads_to_loopback(&far);
  return route;
}

struct device tcp_device(int fd) {
  struct ip_route route = tcp_route(fd);
  return route.is_local ? (struct device){0} : route.device;
}

static ssize_t outcome(ssize_t result) {
  return result >= 0 ? result : errno == EAGAIN || errno == EINTR ? 0 : -errno;
}

ssize_t socket_send(int fd, const struct iovec *parts, int count) {
  struct msghdr message = {.msg_iov = (struct iovec *)parts, .msg_iovlen = count};
  return outcome(sendmsg(fd, &message, MSG_NOSIGNAL));
}

ssize_t socket_receive(int fd, const struct iovec *parts, int count) {
  struct msghdr message = {.msg_iov = (struct iovec *)parts, .msg_iovlen = count};
  ssize_t result = recvmsg(fd, &message, 0);
  return result == 0 ? -EPIPE : outcome(result);
}

static ssize_t tcp_send(struct link *link, const struct iovec *parts, int count) {
  return socket_send(link->fd, parts, count);
}

static ssize_t tcp_receive(struct link *link, const struct iovec *parts, int count) {
  return socket_receive(link->fd, parts, count);
}

/* The kernel goes on sending after a close, but gives up on a reader that is minutes late. */
static bool tcp_has_unsent(struct link *link) {
  int bytes = 0;
  return ioctl(link->fd, SIOCOUTQNSD, &bytes) == 0 && bytes > 0 && tcp_is_connected(link->fd);
}

static void tcp_close(struct link *link) {
  descriptor_close(&link->fd);
  free(link);
}

rondo_status tcp_link_open(int fd, struct link **link) {
  static const struct link_methods methods = {
      .send = tcp_send, .receive = tcp_receive, .close = tcp_close, .has_unsent = tcp_has_unsent};
  *link = malloc(sizeof **link);
  if (!*link)
    return FAIL_NO_MEMORY();
  **link = (struct link){.methods = &methods, .fd = fd};
  union address near = end_of(fd, false), far = end_of(fd, true);
  snprintf((*link)->description, LINK_DESCRIPTION_SIZE, "tcp from %s to %s",
           address_text(&near).text, address_text(&far).text);
  return RONDO_OK;
}
