/* What a rank tells `rondo launch` or `rondo run`, so that they can tell the rank that failed from
 * those that only lost it. Under any other launcher this does nothing. */
#ifndef RONDO_JOIN_SETTINGS_PEER_LOSS_H
#define RONDO_JOIN_SETTINGS_PEER_LOSS_H

#include "base/peer_loss.h"

/* It never waits, and is cheap unless the state has changed. */
void peer_loss_report(enum peer_loss state);

#endif
