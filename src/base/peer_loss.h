/* What a rank tells its launcher, as one digit. */
#ifndef RONDO_BASE_PEER_LOSS_H
#define RONDO_BASE_PEER_LOSS_H

enum peer_loss {
  PEER_LOSS_NONE,      /* or it has recovered */
  PEER_LOSS_UNHANDLED, /* a call has failed for the loss of another rank */
  PEER_LOSS_RECOVERING,
};

#endif
