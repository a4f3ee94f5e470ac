/* Opens the three TCP connections of each of a rank's cables, whichever end starts first.
 *
 * The lower rank dials the data and relay connections, and the higher rank the control connection.
 * So if their files differ, they meet and can say how, as long as one of them has the other's
 * address right. */
#ifndef RONDO_JOIN_CONNECT_WIRING_H
#define RONDO_JOIN_CONNECT_WIRING_H

#include "join/connect/handshake.h"
#include "link/lent.h"
#include "link/rdma.h"

#include <rondo/topology.h>

struct wire {
  int cable, peer;
  const char *near; /* our address; NULL for any */
  const char *far;
  bool shares_memory; /* if it can: both ends are on one host */
};

enum channel { CHANNEL_DATA, CHANNEL_CONTROL, CHANNEL_RELAY, CHANNEL_COUNT };

/* A short packet waits behind no more than this in the kernel. */
enum { RELAY_UNSENT_BYTES = 128 << 10 };

/* Whoever asks for the wiring. A failure anywhere in the job should reach every rank, so wiring
 * reports one and goes on for a moment, to give the news more cables to travel by. */
struct wiring_client {
  void *context;
  void (*connected)(void *context, int wire, enum channel channel, struct link *link);
  void (*failed)(void *context, rondo_status status); /* with the last error */
  int failure_bell; /* readable once the job has failed, here or elsewhere */
  const struct lender *lender;
  /* If not NULL, one cable's failure goes here instead, and the others get all their time. */
  void (*lost)(void *context, int wire, rondo_status status);
  /* If not NULL, does other work that is pending, and returns how long a sleep may be. */
  double (*before_sleep)(void *context, double seconds);
};

/* Lets all that must move meanwhile do so, and returns how long a sleep of `seconds` may be. */
static inline double wiring_before_sleep(const struct wiring_client *client, double seconds) {
  if (client->before_sleep)
    seconds = client->before_sleep(client->context, seconds);
  return lender_progress(client->lender, seconds);
}

struct wiring_plan {
  int rank;
  const struct wire *wires;
  int wire_count;
  const rondo_topology *topology; /* to say whose machine this is, if not ours; may be NULL */
  struct job_summary summary;
  int base_port;    /* rank r listens on this plus r; 0 for any port, which needs a `job` */
  const int *ports; /* if not NULL, each rank's port instead */
  struct key key;
  struct encryption_policy encryption;
  /* If not NULL, all ranks are on this machine, and tell each other their ports under this name.
   * With `shares_key`, also their keys. */
  const char *job;
  bool shares_key;
  bool demands_memory;     /* on the wires that would share it */
  const struct rdma *rdma; /* if the job asks for it */
  double timeout, failure_timeout;
};

/* Where a rank listens; 0 if only its card says. */
static inline int wiring_port_of(const struct wiring_plan *plan, int rank) {
  if (plan->ports)
    return plan->ports[rank];
  return plan->base_port ? plan->base_port + rank : 0;
}

/* Returns when all is connected, or when a failure has been reported or heard of. */
void wiring_connect(const struct wiring_plan *plan, const struct wiring_client *client);

#endif
