/* The monitor's helper for cables that come back. It has the connector connect them, and keeps
 * their data and relay links until the program enters an epoch whose view has them. All of this
 * needs the monitor's lock. */
#ifndef RONDO_NODE_RECONNECT_H
#define RONDO_NODE_RECONNECT_H

#include "join/connect/connector.h"
#include "protocol/control/control.h"

/* All the links of a cable, made in one go. */
struct cable_links {
  uint64_t incarnation; /* the same at both ends, and no other's */
  struct link *control, *data, *relay;
  int data_socket, relay_socket; /* as an attempt gives them */
};

/* Why the latest dial failed; or empty. If no later one can do better, the status is not RONDO_OK.
 */
struct dial_failure {
  rondo_status status;
  char text[ERROR_TEXT_SIZE];
};

/* All zero until it has started. */
struct reconnect {
  struct connector *connector;
  struct control *control;
  struct lost_cable *cables; /* by port */
  struct dial_failure failure;
};

/* It allocates from the connector's pool, and becomes the client for cables. */
rondo_status reconnect_start(struct reconnect *reconnect, struct connector *connector,
                             struct control *control);

/* Starts what is due, and may shorten the sleep. Returns whether any cable is awaited. */
bool reconnect_tick(struct reconnect *reconnect, double now, double *seconds);

/* If a port has just been connected, tells the protocols, and returns its links, of which the
 * caller takes the control link. Otherwise NULL. */
struct cable_links *reconnect_bring(struct reconnect *reconnect, int port, double now);

/* Closes the links that were brought for a port, unless the program has them. */
void reconnect_drop(struct reconnect *reconnect, int port);

/* Hands over a port's links, or none if that connection has been lost. */
struct cable_links reconnect_hand_over(struct reconnect *reconnect, int port, uint64_t incarnation);

void reconnect_stop(struct reconnect *reconnect);

#endif
