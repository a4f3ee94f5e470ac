/* Reliable and striped delivery from one rank to another, over disjoint paths.
 *
 * A message is cut into stripes, and share i of every stripe takes path i. Ranks on the way only
 * follow the route in the frame. The receiver answers each share with a receipt, back along the
 * same path, that says how many stripes it has. Each path has a window of its own and skips the
 * stripes that are already done, so a dead or slow one holds nothing up.
 *
 * Messages are numbered for each pair of ranks, and a sender has one under way at a time, so the
 * receiver delivers each once and in order. If known cuts leave fewer paths than a stripe has
 * pieces, the sender starts the message again on a new set of paths.
 *
 * The relay's flow control cannot serve here. Its window is one count for one route, and is right
 * only while no packet and no credit is lost: a frozen rank on the way stalls it until that rank is
 * detected, and the generation then ends and drops all that was under way. These calls promise to
 * wait for no detection and to outlast a recovery. So any share or receipt may be lost, a receipt
 * states totals where a credit states an increment, and each path's window bounds only what waits
 * on that path. A receiver knows no paths, and so cannot send a credit when its program takes a
 * message; a sender whose backlog is full probes instead.
 *
 * A broadcast has no two ends, and gets its credits from each neighbour. It shares the message and
 * the limit on the backlog (message.h). */
#ifndef RONDO_PROTOCOL_CONTROL_UNICAST_H
#define RONDO_PROTOCOL_CONTROL_UNICAST_H

#include "protocol/control/erasure.h"
#include "protocol/control/mesh.h"
#include "protocol/control/message.h"

/* The message that this rank is sending. */
struct sending {
  enum { SEND_IDLE, SEND_WAITING, SEND_STREAMING, SEND_DELIVERED, SEND_UNREACHABLE } state;
  struct unicast_peer *to;
  const uint8_t *data;
  size_t bytes;
  int spare_paths;
  struct stripe_shape shape;
  uint64_t stripes, stripes_done;
  double next_probe, probe_pause; /* while the receiver's backlog is full */
  bool was_refused;               /* a probe found it full; until then, it may have been emptied */
};

struct unicast {
  struct mesh *mesh;
  struct unicast_peer *peers; /* a list of the ranks met so far */
  struct sending sending;
  uint8_t *scratch;
  size_t scratch_bytes;
};

void unicast_receive(struct unicast *unicast, int port, enum frame_type type,
                     struct reader *reader);

/* Finds new paths if need be, and frees what had half arrived from ranks now out of reach. */
void unicast_note_cuts(struct unicast *unicast);

/* All shares and receipts that were under way are lost, so a send starts again. */
void unicast_begin_era(struct unicast *unicast);

/* Frees a lost rank's messages, and expects its next incarnation to number its own afresh. */
void unicast_forget(struct unicast *unicast, int from);

/* Returns when it is next due. */
double unicast_tick(struct unicast *unicast, double now);

/* Starts a send that loses nothing if `spare_paths` of the paths die; all but one, if there are no
 * more than that. `data` is read until the state is DELIVERED or UNREACHABLE, or the send ends. */
void unicast_send(struct unicast *unicast, int to, const void *data, size_t bytes, int spare_paths);
void unicast_end_send(struct unicast *unicast);

/* The next whole message from a rank, or NULL. It stays valid until it is taken. */
const struct reliable_message *unicast_peek(const struct unicast *unicast, int from);
void unicast_take(struct unicast *unicast, int from);

void unicast_clear(struct unicast *unicast);

#endif
