/* What the sending, relaying and receiving parts of unicast share. */
#ifndef RONDO_PROTOCOL_CONTROL_UNICAST_FRAMES_H
#define RONDO_PROTOCOL_CONTROL_UNICAST_FRAMES_H

#include "protocol/control/unicast.h"
#include "topology/paths/paths.h"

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

/* A message that is arriving. Shares are kept in the message itself, in the places of the pieces
 * that they will become. */
struct assembly {
  struct reliable_message *message; /* NULL if there is none */
  struct share_id id;
  struct stripe_shape shape;
  uint64_t stripes, stripes_done;
  uint8_t *shares; /* by place: the share that it holds, or NO_SHARE */
};

struct inbox {
  uint64_t last_delivered;
  struct message_list untaken;
  struct volume delivered, taken;
  struct assembly assembly;
};

struct path_window {
  int in_flight; /* carries over from message to message */
  uint64_t next_stripe;
};

struct unicast_peer {
  struct unicast_peer *next;
  int rank;
  struct inbox in;

  /* As a destination. */
  uint64_t messages; /* begun */
  bool backlog_full;
  rondo_paths *paths;
  uint64_t plan;
  int path_count;
  struct path_window windows[ERASURE_MAX_SHARES];
};

/* NULL if the rank has not been met; or for the second, if memory ran out. */
struct unicast_peer *unicast_find_peer(const struct unicast *unicast, int rank);
struct unicast_peer *unicast_open_peer(struct unicast *unicast, int rank);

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

struct share_receipt receiver_take_share(struct unicast *unicast, int from, struct share_id id,
                                         struct reader *reader);
void receiver_note_cuts(struct unicast *unicast);

#endif
