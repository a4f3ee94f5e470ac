/* The socket on which ranks say that they have lost another rank, or have recovered from that. The
 * library's end is join/settings/peer_loss.h. */
#ifndef RONDO_CLI_LOCAL_PEER_LOSS_H
#define RONDO_CLI_LOCAL_PEER_LOSS_H

#include "base/peer_loss.h"

#include <stdbool.h>

/* Returns -1 on failure, which only makes the blame less exact. The name is unique to the caller.
 */
int peer_loss_listen(const char *name);

/* The setting for the rank in this slot. */
const char *peer_loss_variable(const char *name, int slot);

/* Takes a report about one of `slots`, if any is waiting. */
bool peer_loss_take(int listener, int slots, int *slot, enum peer_loss *state);

#endif
