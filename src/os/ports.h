/* The network devices that a cable may be plugged into, and datagrams to whoever is behind one.
 * Nothing here needs root, or changes a setting. */
#ifndef RONDO_OS_PORTS_H
#define RONDO_OS_PORTS_H

#include "os/device.h"

#include <sys/types.h>

enum link_local { LINK_LOCAL_NONE, LINK_LOCAL_DUPLICATE, LINK_LOCAL_TENTATIVE, LINK_LOCAL_USABLE };

struct port_facts {
  struct device device;
  unsigned index;
  int mtu;
  bool is_on, has_carrier, has_ipv6;
  bool is_wireless, is_bridge, is_vlan;
  bool has_router; /* a default route leaves by it, or it has a leased address */
  enum link_local link_local;
  struct in6_addr address;  /* the link-local one */
  uint64_t bits_per_second; /* its speed, or its token bucket's if that is less; or 0 */
};
typedef VECTOR(struct port_facts) port_list;

/* In the order of their names. Leaves out loopback, tunnels, and the members of bridges and bonds.
 */
rondo_status ports_list(struct pool *pool, port_list *ports);

/* A socket for datagrams to and from all machines behind one port, which no router passes on. Any
 * number of processes may have one. Returns -1 and sets errno on failure. */
int multicast_open(unsigned port_index, int udp_port, bool reaches_own_machine);

/* Neither waits, and either may lose a datagram. Receiving gives its length, or -1. */
void multicast_send(int fd, const void *bytes, size_t length);
ssize_t multicast_receive(int fd, void *bytes, size_t room);

#endif
