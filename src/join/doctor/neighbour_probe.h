/* Finds out who is really at the other end of each of a rank's cables.
 *
 * Each end sends its rank and its cable's number on the interface that has its address. The
 * probes are link-local IPv6 multicast, which arrives whatever subnet the far end is in, and goes
 * no farther. They prove nothing, and serve only to explain a cable that does not work. */
#ifndef RONDO_JOIN_DOCTOR_NEIGHBOUR_PROBE_H
#define RONDO_JOIN_DOCTOR_NEIGHBOUR_PROBE_H

#include "base/pool.h"
#include "join/connect/plan.h"
#include "os/device.h"

#include <pthread.h>

struct probed_port {
  struct device device; /* that has the address, if that is known */
  unsigned index;
  int heard_rank, heard_cable; /* or -1 */
};

struct neighbour_probe {
  const struct connect_plan *plan;
  struct probed_port *ports; /* by port; read them once the probe has stopped */
  struct pollfd *fds;        /* a socket or -1 for each cable, and then the signal to stop */
  pthread_t thread;
};

/* Where there is no IPv6, nothing is heard. The probe must not move, and needs stopping if this
 * succeeds. */
rondo_status neighbour_probe_start(struct neighbour_probe *probe, struct pool *pool,
                                   const struct connect_plan *plan);
void neighbour_probe_stop(struct neighbour_probe *probe);

#endif
