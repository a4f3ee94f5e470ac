#include "join/connect/port_holder.h"

#include "join/connect/local_lookup.h"
#include "os/system.h"

#define TIME_TO_ANSWER 2.0

static bool await(int fd, short events, double deadline) {
  while (clock_now() < deadline)
    if (poll_for(&(struct pollfd){fd, events, 0}, 1, deadline - clock_now()))
      return true;
  return false;
}

static struct key key_of_holder(const struct connect_plan *plan, int port, double deadline) {
  struct listen_info info = {port, plan->key};
  int fd = plan->shares_key ? named_connect(lookup_name_of_port(port).text) : -1;
  if (fd >= 0 && await(fd, POLLIN, deadline))
    listen_info_receive(&fd, &info);
  descriptor_close(&fd);
  return info.key;
}

static enum handshake_result greet_holder(const struct connect_plan *plan,
                                          const struct own_identity *self,
                                          const struct tcp_place *place, int port) {
  double deadline = clock_now() + TIME_TO_ANSWER;
  struct key key = key_of_holder(plan, port, deadline);
  union address to = place->address;
  if (to.any.sa_family == AF_UNSPEC)
    address_parse("127.0.0.1", &to);
  int fd = tcp_dial(place, address_with_port(to, port));
  if (fd < 0)
    return HANDSHAKE_BROKEN;
  struct handshake h;
  handshake_dial(&h, fd, &key, self, self->rank, 0, CHANNEL_PROBE);
  enum handshake_result result = HANDSHAKE_PENDING;
  while (result == HANDSHAKE_PENDING && await(fd, handshake_events(&h), deadline))
    result = handshake_advance(&h);
  handshake_close(&h);
  return result;
}

static rondo_status report(rondo_status status, int port, const char *holder) {
  return FAIL(status,
              "cannot listen on port %d: Address already in use%s; RONDO_PORT moves the job to "
              "other ports",
              port, holder);
}

rondo_status port_holder_ask(const struct connect_plan *plan, const struct own_identity *self,
                             const struct tcp_place *place, int port) {
  switch (greet_holder(plan, self, place, port)) {
  case HANDSHAKE_OLDER_JOB: return report(RONDO_TIMEOUT, port, ", by a rank of an older job");
  case HANDSHAKE_DENIED: return report(RONDO_TIMEOUT, port, ", by a rank with another secret");
  case HANDSHAKE_BROKEN: return report(RONDO_TIMEOUT, port, "");
  case HANDSHAKE_NEWER_JOB: return report(RONDO_SYSTEM_ERROR, port, ", by a rank of a newer job");
  case HANDSHAKE_AGREED:
  case HANDSHAKE_DIFFERENT:
    return report(
        RONDO_SYSTEM_ERROR, port,
        ", by a rank that no RONDO_JOB tells from this job's; stop it if it is left over");
  case HANDSHAKE_PENDING:
  case HANDSHAKE_FOREIGN: break;
  }
  return report(RONDO_SYSTEM_ERROR, port, "");
}
