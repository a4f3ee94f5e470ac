/* Why a rank that is starting cannot listen at its end of a cable. */
#include "join/connect/connector.h"

#include <errno.h>

static rondo_status in_use(rondo_status status, int tcp_port, const char *holder) {
  return FAIL(status,
              "cannot listen on port %d: Address already in use%s; RONDO_PORT moves the job to "
              "other ports",
              tcp_port, holder);
}

static rondo_status explain_holder(int port, enum attempt_result holder) {
  switch (holder) {
  case ATTEMPT_PENDING:
  case ATTEMPT_SOCKET_ERROR: return in_use(RONDO_TIMEOUT, port, "");
  case ATTEMPT_OLDER_JOB: return in_use(RONDO_TIMEOUT, port, ", by a rank of an older job");
  case ATTEMPT_WRONG_SECRET: return in_use(RONDO_TIMEOUT, port, ", by a rank with another secret");
  case ATTEMPT_NEWER_JOB: return in_use(RONDO_SYSTEM_ERROR, port, ", by a rank of a newer job");
  case ATTEMPT_UNANSWERED:
  case ATTEMPT_OBSTRUCTED: return in_use(RONDO_SYSTEM_ERROR, port, "");
  default:
    return in_use(RONDO_SYSTEM_ERROR, port,
                  ", by a rank that no RONDO_JOB distinguishes from this job's ranks; stop that "
                  "process if it is left over");
  }
}

rondo_status listen_error_explain(const struct connector *c, int port, enum attempt_result holder) {
  const struct tcp_place *place = &c->ends[port].place;
  if (errno == EADDRNOTAVAIL || (errno == EINVAL && address_is_link_local(&place->address)))
    return cable_end_explain_absence(&c->plan, c->ends, port);
  if (errno == EADDRINUSE)
    return explain_holder(c->info.port, holder);
  if (errno == EPERM && *place->device.name)
    return FAIL(RONDO_INVALID,
                "%s shares its subnet with another port, and before Linux 5.7 only root can keep "
                "a connection to it; give each cable a subnet of its own",
                place->device.name);
  return FAIL(RONDO_SYSTEM_ERROR, "cannot listen on port %d: %m; set RONDO_PORT to use other ports",
              c->info.port);
}
