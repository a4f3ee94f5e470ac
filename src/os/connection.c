#include "os/connection.h"

#include "base/util.h"
#include "os/system.h"

#include <linux/tcp.h> /* the C library's struct tcp_info is shorter */
#include <math.h>
#include <net/if.h>
#include <netinet/in.h>
#include <stddef.h>
#include <string.h>
#include <sys/socket.h>

enum { STATE_ESTABLISHED = 1, MOST_PROBES = 127, LONGEST_PROBE_SECONDS = 32767 };

/* How the kernel spaces its tries: if its own queue refused the last one, and at the most. */
#define LOCAL_RETRY_PAUSE 0.5
#define LONGEST_RETRY_PAUSE 120.0

struct end {
  union {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
  };
  socklen_t length;
};

static bool find_ends(int fd, struct end *near, struct end *far) {
  *near = *far = (struct end){.length = sizeof near->v6};
  return !getsockname(fd, &near->any, &near->length) && !getpeername(fd, &far->any, &far->length);
}

/* An IPv4 address in its IPv6 form. */
static struct in6_addr host_of(const struct end *end) {
  if (end->any.sa_family == AF_INET6)
    return end->v6.sin6_addr;
  struct in6_addr mapped = {.s6_addr = {[10] = 0xff, [11] = 0xff}};
  memcpy(mapped.s6_addr + 12, &end->v4.sin_addr, sizeof end->v4.sin_addr);
  return mapped;
}

static bool leaves_host(int fd) {
  struct end near, far;
  if (!find_ends(fd, &near, &far))
    return false;
  struct in6_addr here = host_of(&near), there = host_of(&far);
  bool is_loopback = IN6_IS_ADDR_LOOPBACK(&there) ||
                     (IN6_IS_ADDR_V4MAPPED(&there) && there.s6_addr[12] == IN_LOOPBACKNET);
  return !is_loopback && memcmp(&here, &there, sizeof here) != 0;
}

static uint64_t cookie_of(int fd) {
  uint64_t cookie = 0;
  getsockopt(fd, SOL_SOCKET, SO_COOKIE, &cookie, &(socklen_t){sizeof cookie});
  return cookie;
}

static void set_option(int fd, int level, int option, int value) {
  setsockopt(fd, level, option, &value, sizeof value);
}

bool connection_identify(int fd, struct connection *connection) {
  int protocol = 0;
  getsockopt(fd, SOL_SOCKET, SO_PROTOCOL, &protocol, &(socklen_t){sizeof protocol});
  if (protocol != IPPROTO_TCP || !leaves_host(fd))
    return false;
  *connection = (struct connection){fd, cookie_of(fd)};
  return true;
}

/* A peer that is not reading closes its window, and answers probes, though one may be lost. Data
 * that this host's own port refuses counts as unsent, and is never retransmitted. */
static bool awaits_answer(const struct tcp_info *info, socklen_t length) {
  if (info->tcpi_probes >= 2)
    return true;
  if (length <= offsetof(struct tcp_info, tcpi_snd_wnd)) /* before Linux 5.4 */
    return info->tcpi_retransmits > 0;
  if (info->tcpi_unacked > 0)
    return info->tcpi_snd_wnd > 0;
  return info->tcpi_notsent_bytes > 0 && info->tcpi_snd_wnd >= info->tcpi_snd_mss;
}

/* Retransmissions double the timeout itself. Probes leave it, and count their doublings apart. */
static double retry_pause(const struct tcp_info *info) {
  double timeout = 1e-6 * info->tcpi_rto;
  if (info->tcpi_unacked > 0)
    return MAX(timeout, LOCAL_RETRY_PAUSE);
  double probe_pause = ldexp(timeout, info->tcpi_backoff);
  return MIN(MAX(probe_pause, 1), LONGEST_RETRY_PAUSE);
}

/* If the descriptor is still this socket's afterwards, then it was all along. */
bool connection_inspect(struct connection connection, struct connection_state *state) {
  struct tcp_info info = {0};
  socklen_t length = sizeof info;
  if (getsockopt(connection.fd, IPPROTO_TCP, TCP_INFO, &info, &length) ||
      info.tcpi_state != STATE_ESTABLISHED || cookie_of(connection.fd) != connection.cookie)
    return false;
  *state = (struct connection_state){.acknowledged = info.tcpi_bytes_acked,
                                     .awaits_answer = awaits_answer(&info, length),
                                     .retry_pause = retry_pause(&info),
                                     .since_data = 1e-3 * info.tcpi_last_data_recv};
  return true;
}

void connection_probe_when_idle(struct connection connection, double seconds) {
  int pause = (int)MIN(MAX(seconds, 1), LONGEST_PROBE_SECONDS);
  set_option(connection.fd, IPPROTO_TCP, TCP_KEEPIDLE, pause);
  set_option(connection.fd, IPPROTO_TCP, TCP_KEEPINTVL, pause);
  set_option(connection.fd, IPPROTO_TCP, TCP_KEEPCNT, MOST_PROBES);
  set_option(connection.fd, SOL_SOCKET, SO_KEEPALIVE, 1);
}

static bool copy_device(int from, int to) {
  char name[IF_NAMESIZE];
  socklen_t length = sizeof name;
  if (getsockopt(from, SOL_SOCKET, SO_BINDTODEVICE, name, &length) || length == 0)
    return true;
  return !setsockopt(to, SOL_SOCKET, SO_BINDTODEVICE, name, length);
}

/* Connections that one listener accepted share their near end, and the far end tells them apart. */
int datagram_open_beside(struct connection connection) {
  struct end near, far;
  if (!find_ends(connection.fd, &near, &far))
    return -1;
  int fd = socket_open_datagram(near.any.sa_family);
  if (fd < 0)
    return fd;
  set_option(fd, SOL_SOCKET, SO_REUSEADDR, 1);
  if (near.any.sa_family == AF_INET6)
    set_option(fd, IPPROTO_IPV6, IPV6_V6ONLY, 0);
  if (!copy_device(connection.fd, fd) || bind(fd, &near.any, near.length) ||
      connect(fd, &far.any, far.length))
    descriptor_close(&fd);
  return fd;
}

void datagram_send(int fd, uint8_t byte) { send(fd, &byte, 1, MSG_NOSIGNAL); }

int datagram_receive(int fd) {
  uint8_t byte;
  if (recv(fd, &byte, 1, MSG_TRUNC) != 1)
    return -1;
  return byte;
}
