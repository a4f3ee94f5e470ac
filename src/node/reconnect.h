/* The monitor's helper for cables that come back. It gets them connected, and keeps their data and
 * relay links until the program enters an epoch whose view has them. All but the first two
 * functions need the monitor's lock. */
#ifndef RONDO_NODE_RECONNECT_H
#define RONDO_NODE_RECONNECT_H

#include "join/connect/rewiring.h"
#include "join/settings/job.h"
#include "protocol/control/control.h"

struct reconnect {
  struct rewiring *rewiring;             /* NULL until it has started */
  struct cabling_server *cabling_server; /* or NULL */
  struct bundle *kept;                   /* by port */
  int ports;
  int rewiring_fds, cabling_server_fds; /* being polled */
};

/* The job must outlast it. It needs stopping even if this fails. */
rondo_status reconnect_start(struct reconnect *reconnect, const struct job *job);
void reconnect_stop(struct reconnect *reconnect);

/* As for rewiring. */
int reconnect_watch(struct reconnect *reconnect, const struct control *control, struct pollfd *fds,
                    double now, double *due);
void reconnect_serve(struct reconnect *reconnect, const struct pollfd *fds, double now);
static inline size_t reconnect_most_fds(int ports) {
  return rewiring_most_fds(ports) + CABLING_SERVER_MOST_FDS;
}

/* If a port has just been connected, tells the protocols, and returns its bundle, whose control
 * socket the caller takes. Otherwise NULL. */
struct bundle *reconnect_bring(struct reconnect *reconnect, struct control *control, int port,
                               double now);

/* Closes a port's links, unless the program has them. */
void reconnect_drop(struct reconnect *reconnect, int port);

/* Hands over a port's links, or none if that connection has been lost. */
struct bundle reconnect_hand_over(struct reconnect *reconnect, int port, uint64_t incarnation);

#endif
