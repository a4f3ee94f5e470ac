#include "protocol/control/control.h"

#include <math.h>

rondo_status control_init(struct control *control, const rondo_topology *t, int rank,
                          double timeout, double now) {
  struct mesh *mesh = &control->mesh;
  *control = (struct control){
      .mesh = {.topology = t, .rank = rank}, .unicast.mesh = mesh, .broadcast.mesh = mesh};
  mesh->ports = POOL_NEW(&mesh->pool, struct mesh_port, topology_degree(t, rank));
  TRY(pool_status(&mesh->pool));
  for (; mesh->degree < topology_degree(t, rank); mesh->degree++)
    mesh->ports[mesh->degree].state = PORT_IN_USE;
  control->broadcast_first = POOL_NEW(&mesh->pool, bool, mesh->degree);
  liveness_init(&control->liveness, mesh, timeout, now);
  membership_init(&control->membership, mesh, &control->liveness);
  admission_init(&control->admission, &control->membership);
  return pool_status(&mesh->pool);
}

void control_admit_returns(struct control *control, uint64_t draw) {
  control->admission.is_open = true;
  if (control->mesh.rank == 0)
    admission_learn_job(&control->admission, draw, FROM_HERE);
}

void control_become_newcomer(struct control *control, uint64_t draw) {
  mesh_close(&control->mesh);
  control->membership.newcomer = draw;
  control->admission.is_open = true;
}

void control_clear(struct control *control) {
  mesh_close(&control->mesh);
  unicast_clear(&control->unicast);
  broadcast_clear(&control->broadcast);
  pool_free(&control->mesh.pool);
}

static void begin_era(struct control *control) {
  const struct membership *m = &control->membership;
  bool is_new = view_newcomer(&m->view, control->mesh.topology, control->mesh.rank);
  unicast_begin_era(&control->unicast);
  broadcast_begin_era(&control->broadcast);
  for (size_t i = 0; i < m->view.broadcasts.count; i++) {
    struct broadcast_total total = m->view.broadcasts.items[i];
    broadcast_expect(&control->broadcast, total.root, total.posted);
    if (is_new)
      broadcast_discard(&control->broadcast, total.root, total.posted);
  }
}

static void raise_for_call(struct control *control, const char *call) {
  char text[64];
  snprintf(text, sizeof text, "rank %d called %s", control->mesh.rank, call);
  liveness_raise(&control->liveness, RONDO_PEER_FAILED, text);
}

/* The others cannot choose a view while a rank that takes no part is connected. */
static void make_way_if_leaving(struct control *control) {
  if (!control->membership.ballot || !control_leaver(control, control->mesh.rank))
    return;
  raise_for_call(control, "rondo_finalize");
  admission_close(&control->admission, false);
  liveness_hang_up(&control->liveness);
}

static void settle(struct control *control) {
  struct mesh *mesh = &control->mesh;
  /* Each may make work for the other: a view opens spares, and a spare restarts a wave. */
  do {
    membership_note_cables(&control->membership);
    admission_settle(&control->admission);
  } while (mesh->spares_have_changed);
  make_way_if_leaving(control);
  if (control->era_noted != mesh->era)
    begin_era(control);
  if (control->changes_noted != mesh->changes) {
    unicast_note_cuts(&control->unicast);
    broadcast_note_cuts(&control->broadcast);
  }
  control->era_noted = mesh->era;
  control->changes_noted = mesh->changes;
  /* A lost frame would break every protocol here, but they all survive a crash. */
  if (mesh->pool.failed) {
    mesh_close(mesh);
    control->liveness.alarm = (struct alarm){.status = RONDO_NO_MEMORY, .text = "out of memory"};
  }
}

/* With no default, the compiler misses a type that is given to nobody. */
static void dispatch(struct control *control, int port, enum frame_type type,
                     struct reader *reader) {
  switch (type) {
  case FRAME_HEARTBEAT:
  case FRAME_CUT:
  case FRAME_ALARM:
  case FRAME_DEPARTURE:
  case FRAME_CLOSING: liveness_receive(&control->liveness, port, type, reader); break;
  case FRAME_MARK:
  case FRAME_PREPARE:
  case FRAME_PROMISE:
  case FRAME_ACCEPT:
  case FRAME_ACCEPTED:
  case FRAME_DECIDE:
  case FRAME_NO_QUORUM: membership_receive(&control->membership, port, type, reader); break;
  case FRAME_SHARE:
  case FRAME_RECEIPT: unicast_receive(&control->unicast, port, type, reader); break;
  case FRAME_PIECE:
  case FRAME_CREDIT: broadcast_receive(&control->broadcast, port, type, reader); break;
  case FRAME_JOB_ID: admission_learn_job(&control->admission, read_number(reader), port); break;
  case FRAME_HELLO: admission_receive(&control->admission, port, type, reader); break;
  case FRAME_TYPES: reader->garbled = true; break;
  }
}

/* Whether a frame holds good even though its sender had not yet learnt of this era. */
static bool outlasts_era(enum frame_type type) {
  return type == FRAME_MARK || type == FRAME_DECIDE || type == FRAME_CLOSING || type == FRAME_HELLO;
}

void control_receive(struct control *control, int port, const uint8_t *body, size_t size) {
  if (!control_is_open(control, port))
    return;
  struct reader reader = {.body = body, .size = size};
  enum frame_type type = read_below(&reader, FRAME_TYPES);
  const struct mesh_port *p = &control->mesh.ports[port];
  control->reliable_frames += type == FRAME_SHARE || type == FRAME_PIECE;
  if (p->state == PORT_WAITING && type != FRAME_HEARTBEAT)
    admission_receive(&control->admission, port, type, &reader);
  else if (p->epoch >= control->mesh.era || outlasts_era(type))
    dispatch(control, port, type, &reader);
  if (reader.garbled)
    liveness_lose(&control->liveness, port, CUT_GARBLED);
  settle(control);
}

void control_lose(struct control *control, int port, enum cut_cause cause) {
  liveness_lose(&control->liveness, port, cause);
  settle(control);
}

double control_tick(struct control *control, double now) {
  double beat_due = liveness_tick(&control->liveness, now);
  double admission_due = admission_tick(&control->admission, now);
  settle(control);
  double probe_due = unicast_tick(&control->unicast, now);
  return MIN(MIN(beat_due, admission_due), probe_due);
}

struct frame *control_next_frame(struct control *control, int port) {
  if (control->mesh.pool.failed)
    settle(control);
  struct mesh_port *queues = &control->mesh.ports[port];
  if (queues->state != PORT_IN_USE || queues->urgent.first)
    return QUEUE_POP(&queues->urgent);
  control->broadcast_first[port] = !control->broadcast_first[port];
  struct frame *frame = control->broadcast_first[port] || !queues->bulk.first
                            ? broadcast_next_frame(&control->broadcast, port)
                            : NULL;
  return frame ? frame : QUEUE_POP(&queues->bulk);
}

static void announce_departure(struct control *control, struct departure departure) {
  departure.broadcasts = broadcast_count(&control->broadcast, control->mesh.rank);
  liveness_announce_departure(&control->liveness, departure);
}

static void announce_departure_until_next_epoch(struct control *control) {
  announce_departure(control, (struct departure){.until = control->membership.epoch + 1});
}

void control_prepare_growth(struct control *control) {
  control->broadcast.is_flushing = true;
  announce_departure_until_next_epoch(control);
}

bool control_may_join_growth(const struct control *control) {
  if (control->liveness.alarm.status != RONDO_OK || control->membership.excluded)
    return true;
  for (int rank = 0; rank < control->mesh.topology->nodes; rank++) {
    const struct departure *departure = liveness_departure_of(&control->liveness, rank);
    if (membership_includes(&control->membership, rank) &&
        (!departure || broadcast_count_arrived(&control->broadcast, rank) < departure->broadcasts))
      return false;
  }
  return true;
}

void control_join_recovery(struct control *control, struct view_request request,
                           const uint64_t *marks) {
  if (request.purpose == TO_RECOVER)
    raise_for_call(control, "rondo_recover");
  announce_departure_until_next_epoch(control);
  membership_join(&control->membership, request, marks);
  settle(control);
}

static void drop_messages_from(struct control *control, int rank) {
  unicast_forget(&control->unicast, rank);
  broadcast_forget(&control->broadcast, rank);
}

void control_enter_epoch(struct control *control) {
  control->broadcast.is_flushing = false;
  const uint64_t *void_broadcasts = control->liveness.void_broadcasts;
  for (int rank = 0; rank < control->mesh.topology->nodes; rank++)
    if (!membership_includes(&control->membership, rank))
      drop_messages_from(control, rank);
    else if (void_broadcasts && void_broadcasts[rank] > 0)
      broadcast_discard(&control->broadcast, rank, void_broadcasts[rank]);
}

void control_announce_departure(struct control *control, uint64_t collectives, const char *reason) {
  announce_departure(control,
                     (struct departure){FOR_GOOD, .collectives = collectives, .reason = reason});
}

const struct departure *control_leaver(const struct control *control, int rank) {
  const struct departure *departure = liveness_departure_of(&control->liveness, rank);
  bool is_for_good = departure && departure->until == FOR_GOOD;
  return is_for_good && membership_includes(&control->membership, rank) ? departure : NULL;
}

void control_leave(struct control *control, bool all_are_leaving) {
  admission_close(&control->admission, all_are_leaving);
  if (all_are_leaving)
    liveness_announce_closing(&control->liveness);
  else
    raise_for_call(control, "rondo_finalize");
}

static bool all_neighbours_have_left(const struct control *control) {
  FOR_OPEN_PORTS(port, &control->mesh) {
    const struct neighbour_state *neighbour = &control->liveness.neighbours[port];
    if (neighbour->heard < INFINITY && !neighbour->is_closing)
      return false;
  }
  return true;
}

bool control_all_are_leaving(struct control *control) {
  for (int rank = 0; rank < control->mesh.topology->nodes; rank++)
    if (!liveness_departure_of(&control->liveness, rank) && mesh_reaches(&control->mesh, rank))
      return false;
  return true;
}

bool control_may_stop(struct control *control) {
  return all_neighbours_have_left(control) || control->membership.ballot ||
         (control->liveness.alarm.status != RONDO_OK && control_all_are_leaving(control));
}
