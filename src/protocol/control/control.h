/* One rank's side of the control channel: failure detection, membership and reliable delivery.
 *
 * It does no I/O and reads no clock. Its driver, which is the monitor thread or the fault
 * simulator, feeds it frames and the time, sends what it hands back, and then closes the connection
 * of any port that is no longer open. After a call straight to one of the parts, the driver ticks.
 */
#ifndef RONDO_PROTOCOL_CONTROL_CONTROL_H
#define RONDO_PROTOCOL_CONTROL_CONTROL_H

#include "protocol/control/admission.h"
#include "protocol/control/broadcast.h"
#include "protocol/control/unicast.h"

struct control {
  struct mesh mesh;
  struct liveness liveness;
  struct membership membership;
  struct admission admission;
  struct unicast unicast;
  struct broadcast broadcast;
  uint64_t era_noted, changes_noted; /* by the reliable calls' parts */
  uint64_t reliable_frames;          /* with data, that have arrived */
  bool *broadcast_first; /* by port: whose turn it is, when both kinds of bulk are waiting */
};

/* `control` must not move afterwards, and needs clearing even if this fails. */
rondo_status control_init(struct control *control, const rondo_topology *t, int rank,
                          double timeout, double now);
void control_clear(struct control *control);

/* Only after one of these may cables be connected again. The first is for a rank that began with
 * the job. The second comes straight after control_init, and leaves all ports closed. A draw is
 * random, and not 0. */
void control_admit_returns(struct control *control, uint64_t draw);
void control_become_newcomer(struct control *control, uint64_t draw);

/* Any bytes from a neighbour show that it lives, even part of a frame. The first call, on
 * connecting, starts the wait for silence. */
static inline void control_hear(struct control *control, int port, double now) {
  control->liveness.neighbours[port].heard = now;
}

void control_receive(struct control *control, int port, const uint8_t *body, size_t size);
void control_lose(struct control *control, int port, enum cut_cause cause);

/* Returns when it is next due. Feed in all that has arrived first. */
double control_tick(struct control *control, double now);

/* The next frame to send on a port, which the caller frees; or NULL. Ask only when the connection
 * has room, so that urgent frames can overtake bulk. */
struct frame *control_next_frame(struct control *control, int port);

static inline bool control_is_open(const struct control *control, int port) {
  return control->mesh.ports[port].state != PORT_CLOSED;
}

/* A growth must lose no broadcast. So a rank that wants one first stops posting, and joins only
 * when it has all that the others have posted, or the epoch has failed. */
void control_prepare_growth(struct control *control);
bool control_may_join_growth(const struct control *control);

/* Goes on as membership_join does. To recover, it first fails the epoch, if nothing has. */
void control_join_recovery(struct control *control, struct view_request request,
                           const uint64_t *marks);

/* The program has caught up with the latest view. Frees the messages that it can no longer take. */
void control_enter_epoch(struct control *control);

/* The two steps of leaving. Between them, a rank may wait until all are leaving. `collectives` and
 * `reason` are as in a departure. */
void control_announce_departure(struct control *control, uint64_t collectives, const char *reason);
void control_leave(struct control *control, bool all_are_leaving);

/* The departure of a member that is leaving, or NULL. */
const struct departure *control_leaver(const struct control *control, int rank);

/* Whether every rank within reach has announced its departure. */
bool control_all_are_leaving(struct control *control);

/* For a rank that is leaving. If all is well, it waits for its neighbours' CLOSING frames, so that
 * closing loses nothing in flight. After a failure the others may need it as a relay, so it waits
 * until they leave too or begin a recovery. */
bool control_may_stop(struct control *control);

#endif
