/* What a rank tells `rondo launch` or `rondo run`, so that they can tell the rank that failed from
 * those that only lost it. Under any other launcher this does nothing. */
#ifndef RONDO_JOIN_SETTINGS_PEER_LOSS_H
#define RONDO_JOIN_SETTINGS_PEER_LOSS_H

#include <stdbool.h>

/* Whether the program has been given the loss of a peer, and has not recovered since. It never
 * waits, and is cheap unless that has changed. */
void peer_loss_report(bool has_lost_peer);

#endif
