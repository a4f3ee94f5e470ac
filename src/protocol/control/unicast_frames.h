/* What the sending, relaying and receiving parts of unicast share. */
#ifndef RONDO_PROTOCOL_CONTROL_UNICAST_FRAMES_H
#define RONDO_PROTOCOL_CONTROL_UNICAST_FRAMES_H

#include "protocol/control/unicast.h"

/* After its route, a SHARE or a RECEIPT says which message and path it belongs to. */
struct share_id {
  uint64_t message; /* from 1 */
  uint64_t plan;    /* how often the sender's mesh had changed when it chose the paths */
  int path;
};

/* A SHARE goes on with the message's bytes, the pieces in a stripe, the stripe and the payload. If
 * it has no pieces it is a probe, which only asks for a receipt. A RECEIPT goes on with these. */
struct share_receipt {
  bool delivered, backlog_full;
  uint64_t stripes_done;
};

static inline uint64_t count_stripes(size_t bytes, struct stripe_shape shape) {
  return MAX(1, divide_up(bytes, shape.pieces * shape.piece_bytes));
}

static inline struct stripe_shape shape_for(size_t bytes, int pieces) {
  return (struct stripe_shape){pieces, MIN(PIECE_BYTES, MAX(1, divide_up(bytes, pieces)))};
}

/* Room for one stripe, or NULL if memory ran out. */
uint8_t *unicast_scratch(struct unicast *unicast, struct stripe_shape shape);

void sender_take_receipt(struct unicast *unicast, int from, struct share_id id,
                         struct share_receipt receipt);
void sender_note_cuts(struct unicast *unicast);
void sender_clear(struct unicast *unicast);

struct share_receipt receiver_take_share(struct unicast *unicast, int from, struct share_id id,
                                         struct reader *reader);
void receiver_note_cuts(struct unicast *unicast);
void receiver_clear(struct unicast *unicast);

#endif
