/* Finds out who has a port that a rank needs, by greeting it as that very rank. A rank of an older
 * job with the same secret takes this as notice to leave, and a running job as notice to stop
 * listening. Nobody else is disturbed by it. */
#ifndef RONDO_JOIN_CONNECT_PORT_HOLDER_H
#define RONDO_JOIN_CONNECT_PORT_HOLDER_H

#include "join/connect/plan.h"
#include "link/tcp.h"

/* Takes up to two seconds, and sets the last error to who it is. Returns RONDO_TIMEOUT if the
 * holder may be about to leave, and else RONDO_SYSTEM_ERROR. */
rondo_status port_holder_ask(const struct connect_plan *plan, const struct own_identity *self,
                             const struct tcp_place *place, int port);

static inline bool hello_asks_for_port(const struct hello *hello) {
  return hello->from == hello->to;
}

#endif
