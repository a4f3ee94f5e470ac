/* The monitor's helper for cables that come back. It gets them connected, and keeps their data and
 * relay links until the program enters an epoch whose view has them. All but the first two
 * functions need the monitor's lock. */
#ifndef RONDO_NODE_PORTER_H
#define RONDO_NODE_PORTER_H

#include "join/job.h"
#include "join/rewiring.h"
#include "protocol/control/control.h"

struct porter {
  struct rewiring *rewiring; /* NULL until it has started */
  struct herald *herald;     /* or NULL */
  struct bundle *kept;       /* by port */
  int ports;
  int rewiring_fds, herald_fds; /* being polled */
};

/* The job must outlast it. It needs stopping even if this fails. */
rondo_status porter_start(struct porter *porter, const struct job *job);
void porter_stop(struct porter *porter);

/* As for rewiring. */
int porter_watch(struct porter *porter, const struct control *control, struct pollfd *fds,
                 double now, double *due);
void porter_serve(struct porter *porter, const struct pollfd *fds, double now);
static inline size_t porter_most_fds(int ports) {
  return rewiring_most_fds(ports) + HERALD_MOST_FDS;
}

/* If a port has just been connected, tells the protocols, and returns its bundle, whose control
 * socket the caller takes. Otherwise NULL. */
struct bundle *porter_bring(struct porter *porter, struct control *control, int port, double now);

/* Closes a port's links, unless the program has them. */
void porter_drop(struct porter *porter, int port);

/* Hands over a port's links, or none if that connection has been lost. */
struct bundle porter_hand_over(struct porter *porter, int port, uint64_t incarnation);

#endif
