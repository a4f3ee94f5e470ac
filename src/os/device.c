#include "os/device.h"

#include "base/util.h"
#include "os/system.h"

#include <linux/rtnetlink.h>
#include <linux/sockios.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>

union route_message {
  struct {
    struct nlmsghdr head;
    struct rtmsg route;
  };
  char bytes[1024];
};

/* Returns the address's length in bits. */
static unsigned char append_address(union route_message *m, int type, const struct sockaddr *a) {
  const void *bytes = &((const struct sockaddr_in *)a)->sin_addr;
  size_t length = sizeof(struct in_addr);
  if (a->sa_family == AF_INET6) {
    bytes = &((const struct sockaddr_in6 *)a)->sin6_addr;
    length = sizeof(struct in6_addr);
  }
  struct rtattr attribute = {.rta_len = RTA_LENGTH(length), .rta_type = type};
  memcpy(m->bytes + m->head.nlmsg_len, &attribute, sizeof attribute);
  memcpy(m->bytes + m->head.nlmsg_len + sizeof attribute, bytes, length);
  m->head.nlmsg_len += RTA_SPACE(length);
  return (unsigned char)(8 * length);
}

/* The kernel has answered by the time that the question is sent. Returns the answer's length. */
static ssize_t ask_kernel(union route_message *m) {
  int fd = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC | SOCK_NONBLOCK, NETLINK_ROUTE);
  ssize_t length = -1;
  if (fd >= 0 && send(fd, m, m->head.nlmsg_len, 0) > 0)
    length = recv(fd, m, sizeof *m, 0);
  descriptor_close(&fd);
  return length;
}

bool route_find(const struct sockaddr *from, const struct sockaddr *to, struct ip_route *route) {
  union route_message m = {
      .head = {NLMSG_LENGTH(sizeof m.route), RTM_GETROUTE, NLM_F_REQUEST, 0, 0},
      .route = {.rtm_family = to->sa_family, .rtm_flags = RTM_F_FIB_MATCH}};
  unsigned char bits = append_address(&m, RTA_DST, to);
  m.route.rtm_dst_len = bits;
  if (from && from->sa_family == to->sa_family)
    m.route.rtm_src_len = append_address(&m, RTA_SRC, from);
  *route = (struct ip_route){0};
  ssize_t length = ask_kernel(&m);
  if (length < (ssize_t)NLMSG_LENGTH(sizeof m.route) || m.head.nlmsg_type != RTM_NEWROUTE)
    return false;

  route->is_local = m.route.rtm_type == RTN_LOCAL;
  int left = (int)(length - NLMSG_LENGTH(sizeof m.route));
  for (struct rtattr *a = RTM_RTA(&m.route); RTA_OK(a, left); a = RTA_NEXT(a, left))
    if (a->rta_type == RTA_OIF)
      if_indextoname(*(unsigned *)RTA_DATA(a), route->device.name);
    else if (a->rta_type == RTA_GATEWAY || a->rta_type == RTA_VIA || a->rta_type == RTA_MULTIPATH)
      route->has_gateway = true;
  route->is_deliberate = route->has_gateway || m.route.rtm_dst_len == bits;
  return true;
}

bool socket_bind_to_device(int fd, const struct device *device) {
  return setsockopt(fd, SOL_SOCKET, SO_BINDTODEVICE, device->name, sizeof device->name) == 0;
}

struct device socket_bound_device(int fd) {
  struct device device = {0};
  getsockopt(fd, SOL_SOCKET, SO_BINDTODEVICE, device.name, &(socklen_t){sizeof device.name});
  return device;
}

bool socket_set_option(int fd, int level, int option, int value) {
  return setsockopt(fd, level, option, &value, sizeof value) == 0;
}

int socket_unacknowledged(int fd) {
  int bytes = 0;
  ioctl(fd, SIOCOUTQ, &bytes);
  return bytes;
}

static bool ask_device(const struct device *device, unsigned long question, struct ifreq *answer) {
  *answer = (struct ifreq){0};
  memcpy(answer->ifr_name, device->name, sizeof answer->ifr_name);
  int fd = socket_open(AF_INET);
  bool is_known = fd >= 0 && ioctl(fd, question, answer) == 0;
  descriptor_close(&fd);
  return is_known;
}

bool device_is_down(const struct device *device) {
  struct ifreq answer;
  return ask_device(device, SIOCGIFFLAGS, &answer) && !(answer.ifr_flags & IFF_RUNNING);
}

int device_mtu(const struct device *device) {
  struct ifreq answer;
  return ask_device(device, SIOCGIFMTU, &answer) ? answer.ifr_mtu : 0;
}

static int read_rp_filter(const char *name) {
  char path[64];
  snprintf(path, sizeof path, "/proc/sys/net/ipv4/conf/%s/rp_filter", name);
  FILE *file = fopen(path, "re");
  if (!file)
    return 0;
  int mode = fgetc(file) - '0';
  fclose(file);
  return mode;
}

bool device_filters_strictly(const struct device *device) {
  enum { STRICT = 1 };
  int general = read_rp_filter("all"), own = read_rp_filter(device->name);
  return MAX(general, own) == STRICT;
}
