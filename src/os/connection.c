#include "os/connection.h"

#include "base/util.h"
#include "os/address.h"
#include "os/device.h"
#include "os/system.h"

#include <linux/tcp.h> /* the C library's struct tcp_info is shorter */
#include <math.h>

enum { STATE_ESTABLISHED = 1, MOST_PROBES = 127, LONGEST_PROBE_SECONDS = 32767 };

/* How the kernel spaces its tries: if its own queue refused the last one, and at the most. */
#define LOCAL_RETRY_PAUSE 0.5
#define LONGEST_RETRY_PAUSE 120.0

static bool find_ends(int fd, union address *near, union address *far) {
  return !getsockname(fd, &near->any, &(socklen_t){sizeof *near}) &&
         !getpeername(fd, &far->any, &(socklen_t){sizeof *far});
}

/* As text, an IPv4 address looks the same in its IPv6 form. */
static bool leaves_host(int fd) {
  union address near = {0}, far = {0};
  return find_ends(fd, &near, &far) && !address_is_loopback(address_text(&far).text) &&
         !address_equals(&near, &far);
}

static uint64_t cookie_of(int fd) {
  uint64_t cookie = 0;
  getsockopt(fd, SOL_SOCKET, SO_COOKIE, &cookie, &(socklen_t){sizeof cookie});
  return cookie;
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
  socket_set_option(connection.fd, IPPROTO_TCP, TCP_KEEPIDLE, pause);
  socket_set_option(connection.fd, IPPROTO_TCP, TCP_KEEPINTVL, pause);
  socket_set_option(connection.fd, IPPROTO_TCP, TCP_KEEPCNT, MOST_PROBES);
  socket_set_option(connection.fd, SOL_SOCKET, SO_KEEPALIVE, 1);
}

/* Connections that one listener accepted share their near end, and the far end tells them apart. */
int datagram_open_beside(struct connection connection) {
  union address near = {0}, far = {0};
  if (!find_ends(connection.fd, &near, &far))
    return -1;
  int fd = socket_open_datagram(near.any.sa_family);
  if (fd < 0)
    return fd;
  socket_set_option(fd, SOL_SOCKET, SO_REUSEADDR, 1);
  if (near.any.sa_family == AF_INET6)
    socket_set_option(fd, IPPROTO_IPV6, IPV6_V6ONLY, 0);
  struct device device = socket_bound_device(connection.fd);
  if ((*device.name && !socket_bind_to_device(fd, &device)) ||
      bind(fd, &near.any, address_length(&near)) || connect(fd, &far.any, address_length(&far)))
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
