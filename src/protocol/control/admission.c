/* A port whose cable is connected again waits, and carries only heartbeats and HELLOs. A HELLO
 * says either "I am a member of this epoch of this job" or "I am a newcomer, this incarnation".
 *
 * Two members of one epoch make the cable a spare: they tell each other their news, and from then
 * on it carries news and waves like any other. So it counts in a recovery that the loss of another
 * cable brings about. Data waits until a view takes the cable back. A member holds its HELLO
 * back until the connection has worked for a while, which doubles whenever the cable fails again.
 *
 * A newcomer's ports go on waiting. Its neighbours offer them in their promises, and the first that
 * it hears of any wave is the DECIDE that lets it in.
 *
 * Invariant: a port opens only between two members of the same epoch. The ends may still disagree,
 * since one may move on while the other's HELLO is under way. Whichever notices hangs up. */
#include "protocol/control/admission.h"

#include "base/util.h"

#include <assert.h>
#include <math.h>

/* In failure timeouts. A cut is noticed a timeout after it happens, so the first hold-off costs no
 * cable that was back before the next one went. */
#define FIRST_HOLD_OFF 0.25
#define FLAPS_EXPIRE_AFTER 64.0

enum {
  MOST_FLAPS = 10,
  FLAPS_IF_FAULTY = 4, /* heartbeats say nothing for a cable that passed them all along */
};

/* Seconds for which a newcomer with one cable waits for the rest, so that one view takes them all.
 */
#define TIME_TO_GATHER 0.1

void admission_init(struct admission *a, struct membership *membership) {
  struct mesh *mesh = membership->mesh;
  *a =
      (struct admission){mesh, membership->liveness, membership,
                         .reconnections = POOL_NEW(&mesh->pool, struct reconnection, mesh->degree)};
  for (int port = 0; a->reconnections && port < mesh->degree; port++)
    a->reconnections[port].came_back = -INFINITY;
}

static int peer_at(const struct admission *a, int port) {
  return port_peer(a->mesh->topology, a->mesh->rank, port);
}

static bool is_waiting(const struct admission *a, int port) {
  return a->mesh->ports[port].state == PORT_WAITING;
}

/* A member does not dial a lost rank, which may be gone for weeks. That dials when it is back. */
enum reconnect_role admission_role(const struct admission *a, int port) {
  const struct membership *m = a->membership;
  bool knows_job = a->job || m->newcomer;
  if (!a->is_open || !knows_job || m->excluded || a->mesh->ports[port].state != PORT_CLOSED ||
      a->liveness->neighbours[port].is_closing)
    return RECONNECT_NONE;
  int peer = peer_at(a, port);
  bool dials = m->newcomer || (a->mesh->rank < peer && membership_includes(m, peer));
  return dials ? RECONNECT_DIAL : RECONNECT_LISTEN;
}

void admission_learn_job(struct admission *a, uint64_t job, int from_port) {
  if (a->job)
    return;
  a->job = job;
  mesh_flood(a->mesh, from_port, frame_of(FRAME_JOB_ID, NUMBERS(job)));
}

/* ---- Holding off ---- */

static void note_loss(struct admission *a, int port, double now) {
  struct reconnection *reconnection = &a->reconnections[port];
  double timeout = a->liveness->timeout;
  enum cut_cause cause = a->mesh->ports[port].lost_by;
  reconnection->flaps =
      now - reconnection->came_back > FLAPS_EXPIRE_AFTER * timeout ? 0 : reconnection->flaps + 1;
  if (cause == CUT_STUCK || cause == CUT_GARBLED)
    reconnection->flaps = MAX(reconnection->flaps, FLAPS_IF_FAULTY);
  reconnection->flaps = MIN(reconnection->flaps, MOST_FLAPS);
  reconnection->hold_off = FIRST_HOLD_OFF * timeout * (1 << reconnection->flaps);
}

static void follow_cable(struct admission *a, int port, double now) {
  struct reconnection *reconnection = &a->reconnections[port];
  bool is_up = mesh_is_open(a->mesh, port);
  if (reconnection->is_up && !is_up)
    note_loss(a, port, now);
  if (!reconnection->is_up && is_up && reconnection->hold_off > 0)
    reconnection->came_back = now;
  reconnection->is_up = is_up;
}

/* It was the rank that failed, and not the cable. */
static void reset_hold_off(struct reconnection *reconnection) {
  reconnection->flaps = 0;
  reconnection->hold_off = 0;
  reconnection->came_back = -INFINITY;
  reconnection->has_proved_itself = true;
}

void admission_connect(struct admission *a, int port, uint64_t incarnation, double now) {
  assert(a->mesh->ports[port].state == PORT_CLOSED);
  follow_cable(a, port, now);
  mesh_connect(a->mesh, port, incarnation);
  a->liveness->neighbours[port] = (struct neighbour_state){.heard = now};
  struct reconnection *reconnection = &a->reconnections[port];
  reconnection->connected_at = now;
  reconnection->has_proved_itself = false;
  reconnection->has_sent_hello = false;
  reconnection->has_their_hello = false;
}

/* ---- HELLO ---- */

static bool owes_hello(const struct admission *a, int port) {
  const struct membership *m = a->membership;
  const struct reconnection *reconnection = &a->reconnections[port];
  if (reconnection->has_sent_hello)
    return reconnection->hello_epoch != m->epoch;
  if (m->newcomer)
    return a->is_ready;
  return reconnection->has_proved_itself || a->mesh->ports[port].newcomer;
}

static void send_hello(struct admission *a, int port) {
  const struct membership *m = a->membership;
  a->reconnections[port].has_sent_hello = true;
  a->reconnections[port].hello_epoch = m->epoch;
  mesh_send(a->mesh, port, frame_of(FRAME_HELLO, NUMBERS(m->newcomer, a->job, m->epoch)));
}

static bool may_open(const struct admission *a, int port) {
  const struct membership *m = a->membership;
  const struct reconnection *reconnection = &a->reconnections[port];
  return reconnection->has_sent_hello && reconnection->has_their_hello && !m->newcomer &&
         !a->mesh->ports[port].newcomer && reconnection->their_job == a->job &&
         reconnection->their_epoch == m->epoch && membership_includes(m, peer_at(a, port));
}

void admission_settle(struct admission *a) {
  struct mesh *mesh = a->mesh;
  const struct membership *m = a->membership;
  for (int port = 0; a->era_seen != mesh->era && port < mesh->degree; port++)
    if (view_newcomer(&m->view, mesh->topology, peer_at(a, port)) ||
        view_newcomer(&m->view, mesh->topology, mesh->rank))
      reset_hold_off(&a->reconnections[port]);
  a->era_seen = mesh->era;
  for (int port = 0; port < mesh->degree; port++) {
    if (is_waiting(a, port) && owes_hello(a, port))
      send_hello(a, port);
    if (is_waiting(a, port) && may_open(a, port)) {
      mesh_open_spare(mesh, port, m->epoch);
      liveness_resend_news(a->liveness, port);
    }
  }
}

static void take_hello(struct admission *a, int port, struct reader *reader) {
  struct reconnection *reconnection = &a->reconnections[port];
  uint64_t newcomer = read_number(reader);
  reconnection->their_job = read_number(reader);
  reconnection->their_epoch = read_number(reader);
  if (reader->garbled)
    return;
  reconnection->has_their_hello = true;
  a->mesh->ports[port].newcomer = newcomer;
}

static void take_decision(struct admission *a, int port, struct reader *reader) {
  bool was_newcomer = a->membership->newcomer;
  membership_receive(a->membership, port, FRAME_DECIDE, reader);
  if (was_newcomer && !a->membership->newcomer)
    a->job = a->reconnections[port].their_job;
}

void admission_receive(struct admission *a, int port, enum frame_type type, struct reader *reader) {
  enum mesh_port_state state = a->mesh->ports[port].state;
  if (state == PORT_IN_USE) /* the HELLO crossed the decision */
    return;
  if (state == PORT_WAITING && type == FRAME_HELLO) {
    take_hello(a, port, reader);
    return;
  }
  if (type == FRAME_DECIDE && a->reconnections[port].has_their_hello)
    take_decision(a, port, reader);
  a->job_has_ended |= type == FRAME_CLOSING;
  if (a->mesh->ports[port].state == state)
    mesh_close_port(a->mesh, port);
}

/* ---- Time ---- */

/* Returns when a newcomer stops waiting for more cables. */
static double gathered_at(const struct admission *a) {
  double first = INFINITY;
  int connected = 0;
  for (int port = 0; port < a->mesh->degree; port++)
    if (is_waiting(a, port)) {
      first = MIN(first, a->reconnections[port].connected_at);
      connected++;
    }
  return connected == a->mesh->degree ? first : first + TIME_TO_GATHER;
}

double admission_tick(struct admission *a, double now) {
  double due = INFINITY;
  if (a->membership->newcomer && !a->is_ready) {
    a->is_ready = now >= gathered_at(a);
    due = a->is_ready ? INFINITY : gathered_at(a);
  }
  for (int port = 0; port < a->mesh->degree; port++) {
    struct reconnection *reconnection = &a->reconnections[port];
    follow_cable(a, port, now);
    if (!is_waiting(a, port) || reconnection->has_proved_itself)
      continue;
    reconnection->has_proved_itself = now >= reconnection->connected_at + reconnection->hold_off;
    if (!reconnection->has_proved_itself)
      due = MIN(due, reconnection->connected_at + reconnection->hold_off);
  }
  return due;
}

/* ---- For the program ---- */

bool admission_has_offer(const struct admission *a) {
  const struct membership *m = a->membership;
  for (int port = 0; port < a->mesh->degree; port++) {
    const struct mesh_port *p = &a->mesh->ports[port];
    int peer = peer_at(a, port);
    if (p->state == PORT_SPARE)
      return true;
    if (p->state != PORT_WAITING || !p->newcomer)
      continue;
    /* One that has just been let in by other cables is about to make this one a spare. */
    if (!membership_includes(m, peer) ||
        view_newcomer(&m->view, a->mesh->topology, peer) == p->newcomer)
      return true;
  }
  return false;
}

bool admission_is_near_job(const struct admission *a) {
  for (int port = 0; port < a->mesh->degree; port++)
    if (is_waiting(a, port) && a->reconnections[port].has_their_hello &&
        !a->mesh->ports[port].newcomer)
      return true;
  return false;
}

void admission_close(struct admission *a, bool job_has_ended) {
  a->is_open = false;
  for (int port = 0; port < a->mesh->degree; port++)
    if (is_waiting(a, port) && job_has_ended)
      mesh_hang_up(a->mesh, port, frame_new(FRAME_CLOSING, 0, 0));
    else if (is_waiting(a, port))
      mesh_close_port(a->mesh, port);
}
