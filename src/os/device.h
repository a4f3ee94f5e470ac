/* The machine's network devices, and its routes over them. Nothing here needs root, or changes a
 * setting. A sandbox may hide any of it, and then the answer is false, 0 or nothing. */
#ifndef RONDO_OS_DEVICE_H
#define RONDO_OS_DEVICE_H

#include "base/pool.h"

#include <net/if.h>
#include <netinet/in.h>
#include <stdint.h>
#include <string.h>

struct device {
  char name[IF_NAMESIZE]; /* empty for none */
};

static inline bool device_equals(struct device a, struct device b) {
  return !strcmp(a.name, b.name);
}

struct ip_route {
  struct device device;
  bool is_local; /* it leads to this machine */
  bool has_gateway;
  bool is_deliberate; /* it has a gateway, or is for one address: no mere effect of a subnet */
};

/* The way that the kernel would send. `from` may be NULL. */
bool route_find(const struct sockaddr *from, const struct sockaddr *to, struct ip_route *route);

/* Makes a socket send and receive by one device alone. Sets errno on failure: before Linux 5.7,
 * only root may. */
bool socket_bind_to_device(int fd, const struct device *device);
struct device socket_bound_device(int fd);

bool socket_set_option(int fd, int level, int option, int value);

/* The bytes written to a TCP socket that the other end has yet to acknowledge. */
int socket_unacknowledged(int fd);

/* Whether it is known to be switched off, or to have no carrier. */
bool device_is_down(const struct device *device);

int device_mtu(const struct device *device);

/* Whether it drops IPv4 packets unless the route back to their sender leaves by it too. */
bool device_filters_strictly(const struct device *device);

#endif
