/* Each epoch's view is chosen by one instance of Paxos (Lamport 1998), whose acceptors are the
 * members of the epoch before. Ranks reach only their neighbours, so a phase is an echo wave
 * (Chang 1982): PREPARE floods out and builds a tree, and the promises merge on their way back.
 * ACCEPT and ACCEPTED use the same tree. A higher ballot extinguishes a lower one's wave.
 *
 * A quorum is more than half of the members, or exactly half with the lowest rank among them, as
 * in the dynamic-linear voting of Jajodia and Mutchler (1990). Any two quorums meet, so at most one
 * view is chosen for an epoch, whatever the timing.
 *
 * There are no timers. A wave stalls only at a cable that is about to be cut, and a rank that loses
 * a cable, or gains a spare, starts a higher wave. The proposer starts again too when it hears of
 * any cut. So once cables stop changing, some wave is the last, and a wave that completes has
 * visited exactly the proposer's component. If that has no quorum, its ranks give up for good,
 * which to the others is a crash.
 *
 * Promises also carry offers: the spare cables, and those at which newcomers wait. A view names the
 * incarnation of each connection and rank that it takes. A newcomer sees no wave before the DECIDE
 * that names it, and so is an acceptor only of epochs that began with it. A rank that restarts has
 * a new incarnation, and cannot take up its old one's vote.
 *
 * A growth loses nothing, so messages and groups go on through it. If its proposer knows of a
 * failure, the view is a recovery. A failure that it does not know of outlasts the view. */
#include "protocol/control/membership.h"

#include "base/util.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

void membership_init(struct membership *m, struct mesh *mesh, struct liveness *liveness) {
  *m = (struct membership){.mesh = mesh,
                           .liveness = liveness,
                           .members.size = mesh->topology->nodes,
                           .ports = POOL_NEW(&mesh->pool, struct wave_port, mesh->degree)};
}

/* Every frame of a wave starts with the epoch and the ballot. It has room for `more` numbers. */
static struct frame *wave_frame(const struct membership *m, enum frame_type type, size_t more) {
  struct frame *frame = frame_new(type, 2 + more, 0);
  frame_put_all(frame, NUMBERS(m->epoch, m->ballot));
  return frame;
}

static struct frame *view_frame(const struct membership *m, enum frame_type type,
                                const struct view *view) {
  struct frame *frame = wave_frame(m, type, view_length(view));
  view_write(frame, view);
  return frame;
}

/* ---- The end of an epoch ---- */

/* A neighbour that has gone on to a higher wave sees only that the cable has closed. */
static void exclude(struct membership *m, struct frame *last_frame) {
  FOR_OPEN_PORTS(port, m->mesh) { mesh_hang_up(m->mesh, port, frame_duplicate(last_frame)); }
  FOR_CONNECTED_PORTS(port, m->mesh) { mesh_close_port(m->mesh, port); }
  free(last_frame);
  m->excluded = true;
  m->phase = WAVE_NONE;
}

static bool takes_connection(const struct view *view, const struct mesh *mesh, int port) {
  const struct cable_offer *offer = view_find_offer(view, mesh_cable_at(mesh, port));
  return offer && offer->incarnation == mesh->ports[port].incarnation;
}

static void follow_view_at_ports(struct membership *m, const struct frame *decision) {
  struct mesh *mesh = m->mesh;
  FOR_CONNECTED_PORTS(port, mesh) {
    struct mesh_port *p = &mesh->ports[port];
    int cable = mesh_cable_at(mesh, port);
    bool is_outdated = m->members.is_cut[cable] || view_find_offer(&m->view, cable);
    bool leads_outside = !membership_includes(m, port_peer(mesh->topology, mesh->rank, port));
    if (takes_connection(&m->view, mesh, port)) {
      p->state = PORT_IN_USE;
      m->ports[port] = (struct wave_port){.mark_epoch = m->epoch + 1};
    } else if ((p->state == PORT_IN_USE && is_outdated) ||
               (p->state == PORT_SPARE && leads_outside)) {
      mesh_hang_up(mesh, port, frame_duplicate(decision));
    }
  }
}

/* A view that outlived its proposer has cables that have been cut since. Those cuts stay. */
static void follow_view_in_cuts(struct membership *m) {
  struct mesh *mesh = m->mesh;
  memcpy(mesh->is_cut, m->members.is_cut, mesh->topology->cables * sizeof *mesh->is_cut);
  size_t kept = 0;
  for (size_t i = 0; i < mesh->cuts.count; i++) {
    int cable = arc_cable(mesh->cuts.items[i].arc);
    if (mesh->is_cut[cable] || view_find_offer(&m->view, cable))
      continue;
    mesh->is_cut[cable] = true;
    mesh->cuts.items[kept++] = mesh->cuts.items[i];
  }
  mesh->cuts.count = kept;
  mesh->cuts_noted = 0;
  mesh->changes++;
}

static void begin_era(struct membership *m) {
  struct mesh *mesh = m->mesh;
  const rondo_topology *t = mesh->topology;
  mesh->era = m->epoch;
  for (size_t i = 0; i < m->view.taken.count; i++)
    if (m->view.taken.items[i].newcomer)
      liveness_forget(m->liveness, arc_head(t, m->view.taken.items[i].arc));
  FOR_OPEN_PORTS(port, mesh) {
    frame_queue_clear(&mesh->ports[port].bulk);
    liveness_resend_news(m->liveness, port);
  }
  for (int port = 0; port < mesh->degree; port++)
    if (view_find_offer(&m->view, mesh_cable_at(mesh, port)) &&
        mesh->ports[port].state != PORT_IN_USE)
      mesh_learn_cut(mesh, (struct cable_cut){port_arc(t, mesh->rank, port), CUT_BROKEN},
                     FROM_HERE);
}

/* Starts the next epoch with a view that has been chosen. */
static void install(struct membership *m, const struct view *view, int from_port) {
  struct mesh *mesh = m->mesh;
  view_spell_out(mesh, view, &m->next_members);
  if (mesh->pool.failed)
    return;
  struct frame *decision = view_frame(m, FRAME_DECIDE, view);
  if (!member_set_has(&m->next_members, mesh->rank)) {
    exclude(m, decision);
    return;
  }
  view_copy(&mesh->pool, &m->view, view);
  struct member_set old_members = m->members;
  m->members = m->next_members;
  m->next_members = old_members;
  follow_view_at_ports(m, decision);
  /* At the start of an era, even the sender must be told where the old frames end. */
  bool begins_era = view->taken.count > 0;
  mesh_flood(mesh, begins_era ? FROM_HERE : from_port, decision);
  m->epoch++;
  m->newcomer = 0;
  m->joined = false;
  m->ballot = m->accepted_ballot = 0;
  m->phase = WAVE_NONE;
  liveness_begin_epoch(m->liveness, m->epoch, m->view.is_growth);
  follow_view_in_cuts(m);
  if (begins_era)
    begin_era(m);
}

/* ---- Waves ---- */

/* Two votes a member and a third for the lowest make the total odd, so there is no tie. */
static uint64_t own_votes(const struct membership *m) {
  return 2 + (m->mesh->rank == m->members.lowest);
}
static bool is_quorum(const struct membership *m, uint64_t votes) {
  return votes > (uint64_t)m->members.size;
}

static void count_in(struct promise_sum *tally, uint64_t votes, struct view_request best,
                     int leader) {
  if (!tally->votes || best.priority > tally->best.priority ||
      (best.priority == tally->best.priority && leader < tally->leader)) {
    tally->best.priority = best.priority;
    tally->leader = leader;
  }
  tally->best.finished = tally->votes ? MIN(tally->best.finished, best.finished) : best.finished;
  tally->best.purpose = tally->votes ? MIN(tally->best.purpose, best.purpose) : best.purpose;
  tally->votes += votes;
}

/* Accepts the view that is in m->accepted, and asks the children to. */
static void accept(struct membership *m) {
  m->accepted_ballot = m->ballot;
  m->phase = WAVE_ACCEPTING;
  for (int port = 0; port < m->mesh->degree; port++) {
    m->ports[port].awaited = m->ports[port].child;
    if (m->ports[port].child)
      mesh_send(m->mesh, port, view_frame(m, FRAME_ACCEPT, &m->accepted));
  }
}

/* Each member's departure has come before its promise, and it posts nothing after that. */
static void count_broadcasts(struct membership *m, struct view *view) {
  for (int rank = 0; rank < m->mesh->topology->nodes; rank++) {
    const struct departure *departure = liveness_departure_of(m->liveness, rank);
    if (member_set_has(&m->next_members, rank) && departure && departure->broadcasts > 0)
      VECTOR_PUSH(&m->mesh->pool, &view->broadcasts,
                  (struct broadcast_total){rank, departure->broadcasts});
  }
}

/* An era may cost a reliable broadcast that is under way, and those are promised to outlast a
 * recovery. So in a job that makes any, a recovery takes spares only to keep a rank. */
static bool does_without_spares(struct membership *m, struct view *view) {
  view_choose_cables(m->mesh, &m->members, &(offer_list){0}, view, &m->next_members);
  if (m->mesh->pool.failed)
    return true;
  count_broadcasts(m, view);
  bool does = view->broadcasts.count > 0 && (uint64_t)m->next_members.size == m->tally.votes / 2;
  view->broadcasts.count = 0;
  return does;
}

static void draft_view(struct membership *m, struct view *view) {
  struct mesh *mesh = m->mesh;
  const struct promise_sum *tally = &m->tally;
  bool is_growth = tally->best.purpose != TO_RECOVER && m->liveness->alarm.status == RONDO_OK &&
                   mesh->cuts.count == 0;
  view_copy(&mesh->pool, view,
            &(struct view){tally->leader, tally->best.finished, is_growth,
                           .generation = m->view.generation + !is_growth});
  if (!view->is_growth && does_without_spares(m, view))
    return;
  view_choose_cables(mesh, &m->members, &tally->offers, view, &m->next_members);
  if (mesh->pool.failed)
    return;
  for (size_t i = 0; tally->best.purpose == TO_GROW_FURTHER && i < m->view.joined.count; i++)
    if (member_set_has(&m->next_members, m->view.joined.items[i]))
      VECTOR_PUSH(&mesh->pool, &view->joined, m->view.joined.items[i]);
  if (view->taken.count > 0)
    count_broadcasts(m, view);
}

static void propose(struct membership *m) {
  assert(m->joined && is_quorum(m, m->tally.votes));
  /* Paxos's rule: a view that may have been chosen already goes before a fresh one. */
  if (m->tally.accepted_ballot)
    view_copy(&m->mesh->pool, &m->accepted, &m->tally.accepted);
  else
    draft_view(m, &m->accepted);
  accept(m);
}

static void add_own_offers(struct membership *m) {
  struct mesh *mesh = m->mesh;
  FOR_CONNECTED_PORTS(port, mesh) {
    const struct mesh_port *p = &mesh->ports[port];
    struct cable_offer offer = {port_arc(mesh->topology, mesh->rank, port), p->incarnation,
                                p->newcomer};
    if (p->state == PORT_SPARE || (p->state == PORT_WAITING && p->newcomer))
      VECTOR_PUSH(&mesh->pool, &m->tally.offers, offer);
  }
}

static struct frame *promise_frame(const struct membership *m) {
  const struct promise_sum *tally = &m->tally;
  struct frame *frame = wave_frame(
      m, FRAME_PROMISE, 6 + offers_length(&tally->offers) + view_length(&tally->accepted));
  frame_put_all(frame, NUMBERS(tally->votes, tally->best.finished, tally->best.priority,
                               tally->best.purpose, tally->leader));
  offers_write(frame, &tally->offers);
  frame_put(frame, tally->accepted_ballot);
  if (tally->accepted_ballot)
    view_write(frame, &tally->accepted);
  return frame;
}

static void promise(struct membership *m) {
  struct promise_sum *tally = &m->tally;
  count_in(tally, own_votes(m), m->request, m->mesh->rank);
  add_own_offers(m);
  if (m->accepted_ballot > tally->accepted_ballot) {
    tally->accepted_ballot = m->accepted_ballot;
    view_copy(&m->mesh->pool, &tally->accepted, &m->accepted);
  }
  m->phase = WAVE_PROMISED;
  if (m->parent != FROM_HERE)
    mesh_send(m->mesh, m->parent, promise_frame(m));
  else if (is_quorum(m, tally->votes))
    propose(m);
  else
    exclude(m, wave_frame(m, FRAME_NO_QUORUM, 0));
}

static bool awaits_any(const struct membership *m) {
  for (int port = 0; port < m->mesh->degree; port++)
    if (m->ports[port].awaited)
      return true;
  return false;
}

/* Echoes, once all that this phase waits for is in. */
static void advance(struct membership *m) {
  if (m->phase == WAVE_PREPARING && m->joined && !awaits_any(m))
    promise(m);
  if (m->phase != WAVE_ACCEPTING || awaits_any(m) || m->mesh->pool.failed)
    return;
  if (m->parent == FROM_HERE) {
    install(m, &m->accepted, FROM_HERE);
  } else {
    mesh_send(m->mesh, m->parent, wave_frame(m, FRAME_ACCEPTED, 0));
    m->phase = WAVE_NONE;
  }
}

static void enter_wave(struct membership *m, uint64_t ballot, int parent) {
  assert(!m->excluded && !m->newcomer);
  m->ballot = ballot;
  m->parent = parent;
  m->phase = WAVE_PREPARING;
  m->tally.votes = m->tally.accepted_ballot = 0;
  m->tally.offers.count = 0;
  for (int port = 0; port < m->mesh->degree; port++) {
    m->ports[port].awaited = mesh_is_open(m->mesh, port) && port != parent;
    m->ports[port].child = false;
  }
  mesh_flood(m->mesh, parent, wave_frame(m, FRAME_PREPARE, 0));
}

/* A ballot is a round and its proposer's rank, so no two waves share one. */
static void start_wave(struct membership *m) {
  uint64_t nodes = m->mesh->topology->nodes;
  enter_wave(m, (m->ballot / nodes + 1) * nodes + m->mesh->rank, FROM_HERE);
  advance(m);
}

/* Returns whether the wave that this rank is in, if any, must give way to another. */
static bool take_in_changes(struct membership *m) {
  struct mesh *mesh = m->mesh;
  bool must_restart = mesh->spares_have_changed;
  mesh->spares_have_changed = false;
  for (; mesh->cuts_noted < mesh->cuts.count; mesh->cuts_noted++) {
    struct cable_cut cut = mesh->cuts.items[mesh->cuts_noted];
    liveness_raise_for_cut(m->liveness, cut);
    must_restart |= m->parent == FROM_HERE || arc_tail(mesh->topology, cut.arc) == mesh->rank ||
                    arc_head(mesh->topology, cut.arc) == mesh->rank;
  }
  return must_restart;
}

/* A rank that is left alone may go through a whole wave here, and begin an epoch. */
void membership_note_cables(struct membership *m) {
  while (take_in_changes(m) && m->ballot && !m->excluded)
    start_wave(m);
}

void membership_join(struct membership *m, struct view_request request, const uint64_t *marks) {
  if (m->joined || m->excluded)
    return;
  FOR_PORTS_IN_USE(port, m->mesh) {
    mesh_send(m->mesh, port, frame_of(FRAME_MARK, NUMBERS(m->epoch + 1, marks[port])));
  }
  m->joined = true;
  m->request = request;
  if (m->ballot)
    advance(m);
  else
    start_wave(m);
}

static void receive_promise(struct membership *m, struct reader *reader) {
  uint64_t votes = read_number(reader);
  struct view_request best = {.finished = read_number(reader)};
  best.priority = read_number(reader);
  best.purpose = read_below(reader, VIEW_PURPOSES);
  count_in(&m->tally, votes, best, (int)read_below(reader, m->mesh->topology->nodes));
  offers_read(m->mesh, reader, &m->tally.offers);
  uint64_t accepted_ballot = read_number(reader);
  if (accepted_ballot > m->tally.accepted_ballot) {
    m->tally.accepted_ballot = accepted_ballot;
    view_read(m->mesh, reader, &m->tally.accepted);
  }
}

/* A frame of the wave that this rank is in. */
static void receive_in_wave(struct membership *m, int port, enum frame_type type,
                            struct reader *reader) {
  if (type == FRAME_ACCEPT) {
    view_read(m->mesh, reader, &m->accepted);
    accept(m);
    return;
  }
  if (type == FRAME_PROMISE) {
    receive_promise(m, reader);
    m->ports[port].child = true;
  }
  m->ports[port].awaited = false;
}

/* A port that waits is believed only if the view names its connection, and with that the job. */
static void receive_decision(struct membership *m, int port, uint64_t epoch,
                             struct reader *reader) {
  struct mesh *mesh = m->mesh;
  mesh->ports[port].epoch = MAX(mesh->ports[port].epoch, epoch + 1);
  if (epoch != m->epoch && !m->newcomer)
    return;
  view_read(mesh, reader, &m->decided);
  if (reader->garbled || (!mesh_is_open(mesh, port) && !takes_connection(&m->decided, mesh, port)))
    return;
  if (m->newcomer && m->newcomer != view_newcomer(&m->decided, mesh->topology, mesh->rank))
    return;
  m->epoch = epoch;
  install(m, &m->decided, port);
}

void membership_receive(struct membership *m, int port, enum frame_type type,
                        struct reader *reader) {
  uint64_t epoch = read_number(reader);
  if (type == FRAME_MARK) {
    m->ports[port].mark_epoch = epoch;
    m->ports[port].mark = read_number(reader);
    return;
  }
  /* DECIDE travels ahead of all that follows from it, so no frame is of a later epoch. */
  uint64_t ballot = read_number(reader);
  if (!reader->garbled && type == FRAME_DECIDE)
    receive_decision(m, port, epoch, reader);
  if (reader->garbled || type == FRAME_DECIDE || epoch != m->epoch)
    return;
  if (type == FRAME_NO_QUORUM) {
    if (ballot == m->ballot)
      exclude(m, wave_frame(m, FRAME_NO_QUORUM, 0));
  } else if (type == FRAME_PREPARE && ballot > m->ballot) {
    enter_wave(m, ballot, port);
  } else if (ballot == m->ballot) {
    receive_in_wave(m, port, type, reader);
  }
  if (!reader->garbled)
    advance(m);
}
