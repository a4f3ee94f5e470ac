/* Agreement on who is in the job. */
#ifndef RONDO_PROTOCOL_CONTROL_MEMBERSHIP_H
#define RONDO_PROTOCOL_CONTROL_MEMBERSHIP_H

#include "protocol/control/liveness.h"
#include "protocol/control/view.h"

/* Why a rank wants a new view. Newcomers are let in only by a growth. */
enum view_purpose { TO_RECOVER, TO_GROW, TO_GROW_FURTHER, VIEW_PURPOSES };

/* What a rank brings to the agreement. */
struct view_request {
  uint64_t finished; /* collectives */
  uint64_t priority; /* the highest leads; among equals, the lowest rank */
  enum view_purpose purpose;
};

/* What a wave has gathered from this rank and those below it in the tree. */
struct promise_sum {
  uint64_t votes;
  struct view_request best; /* the fewest finished, the highest priority and the least purpose */
  int leader;
  offer_list offers;
  uint64_t accepted_ballot; /* the highest, or 0 */
  struct view accepted;
};

struct wave_port {
  bool awaited, child;
  /* The bytes that the neighbour had written to the data link when it last joined a recovery, and
   * the epoch that this recovery leads to. */
  uint64_t mark, mark_epoch;
};

struct membership {
  struct mesh *mesh;
  struct liveness *liveness;

  uint64_t epoch;
  struct view view;
  struct member_set members;
  uint64_t newcomer; /* this rank's incarnation, until a view lets it in; or 0 */
  bool excluded;     /* for good: this rank's side has no quorum, or a view lacks it */

  /* The agreement on the next view. */
  bool joined;
  struct view_request request;
  uint64_t ballot; /* the highest seen, which is the one promised; or 0 */
  uint64_t accepted_ballot;
  struct view accepted;
  enum { WAVE_NONE, WAVE_PREPARING, WAVE_PROMISED, WAVE_ACCEPTING } phase;
  int parent; /* a port, or FROM_HERE at the proposer */
  struct promise_sum tally;
  struct wave_port *ports;
  struct view decided; /* until it is known to have this rank */
  struct member_set next_members;
};

void membership_init(struct membership *m, struct mesh *mesh, struct liveness *liveness);
void membership_receive(struct membership *m, int port, enum frame_type type,
                        struct reader *reader);

/* Call this before the next frame, whenever a cable has been cut or a spare has come or gone. */
void membership_note_cables(struct membership *m);

/* Takes part in the agreement on the next epoch, which ends once all who are left have joined.
 * `marks` holds, by port, the bytes written to the data link. */
void membership_join(struct membership *m, struct view_request request, const uint64_t *marks);

static inline bool membership_includes(const struct membership *m, int rank) {
  return member_set_has(&m->members, rank);
}

#endif
