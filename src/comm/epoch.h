/* Taking the job's communicator from one epoch to the next. */
#ifndef RONDO_COMM_EPOCH_H
#define RONDO_COMM_EPOCH_H

#include "comm/comm.h"
#include "protocol/control/control.h"

/* Waits for the next view, and ends all calls and messages unless that is a growth. On success that
 * stays as it is until this rank agrees again, so it needs no lock. */
rondo_status epoch_agree(rondo_comm *comm, enum view_purpose purpose,
                         const struct membership **next);

/* Moves onto the view's ranks and cables. A failure of the job's belongs to the new epoch, and is
 * left for the next call to return. */
rondo_status epoch_enter(rondo_comm *comm, const struct membership *next);

#endif
