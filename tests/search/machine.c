/* A state is made again, whenever a new step is asked of it, by replaying the inputs that first led
 * there. Two states are the same if all that can affect their later steps is.
 *
 * There is no clock: a cable is lost, or has proved itself, whenever the search says so.
 * Heartbeats, marks and departures are dropped, since the membership does not read them. */
#include "machine.h"

#include "base/random.h"
#include "catalogue.h"

#include <string.h>

#define FOR_EVER 1e9

struct state {
  uint32_t parent;
  struct input input;
  struct look look;
};

static const rondo_topology *topology;
static enum bug planted;
static struct catalogue state_numbers, step_numbers, frame_numbers;
static struct state *states;
static struct step *steps;
static struct frame **frames;

void machines_begin(const rondo_topology *t, enum bug bug) {
  topology = t;
  planted = bug;
}

/* ---- Fingerprints ---- */

static void mix(uint64_t *print, const uint64_t *numbers, size_t count) {
  for (size_t i = 0; i < count; i++)
    *print = fingerprint(*print, numbers[i]);
}

/* Takes over the frame. */
static uint64_t print_of_frame(struct frame *frame) {
  uint64_t print = 0;
  for (size_t i = 0; i < frame->size; i++)
    print = fingerprint(print, frame->bytes[i]);
  free(frame);
  return print;
}

static uint64_t print_of_view(const struct view *view) {
  struct frame *frame = frame_new(FRAME_DECIDE, view_length(view), 0);
  view_write(frame, view);
  return print_of_frame(frame);
}

static void mix_wave(uint64_t *print, const struct membership *m) {
  const struct promise_sum *t = &m->tally;
  mix(print, NUMBERS(m->ballot, m->phase, m->parent, m->accepted_ballot));
  mix(print, NUMBERS(m->accepted_ballot ? print_of_view(&m->accepted) : 0));
  for (int port = 0; m->phase != WAVE_NONE && port < m->mesh->degree; port++)
    mix(print, NUMBERS(m->ports[port].awaited, m->ports[port].child));
  if (m->phase != WAVE_PREPARING || t->votes == 0)
    return;
  mix(print, NUMBERS(t->votes, t->best.purpose, t->leader, t->accepted_ballot));
  mix(print, NUMBERS(t->accepted_ballot ? print_of_view(&t->accepted) : 0));
  for (const struct cable_offer *o = t->offers.items; o < t->offers.items + t->offers.count; o++)
    mix(print, NUMBERS(o->arc, o->incarnation, o->newcomer));
}

static void mix_port(uint64_t *print, const struct control *c, int port) {
  const struct mesh_port *p = &c->mesh.ports[port];
  const struct reconnection *g = &c->admission.reconnections[port];
  mix(print, NUMBERS(p->state));
  if (p->state != PORT_CLOSED)
    mix(print, NUMBERS(p->incarnation, p->epoch >= c->mesh.era, p->epoch > c->membership.epoch));
  if (p->state == PORT_SPARE || p->state == PORT_WAITING)
    mix(print, NUMBERS(p->newcomer, g->has_their_hello));
  if (p->state == PORT_WAITING)
    mix(print, NUMBERS(g->has_sent_hello, g->hello_epoch, g->has_their_hello ? g->their_epoch : 0));
}

static uint64_t print_of_state(const struct control *c) {
  const struct membership *m = &c->membership;
  uint64_t print = fingerprint(c->mesh.rank, m->excluded);
  if (m->excluded)
    return print;
  mix(&print, NUMBERS(m->epoch, m->newcomer, print_of_view(&m->view), c->liveness.alarm.status));
  mix(&print, NUMBERS(m->joined, m->joined ? m->request.purpose : 0));
  for (size_t i = 0; i < c->mesh.cuts.count; i++)
    mix(&print, NUMBERS(c->mesh.cuts.items[i].arc, c->mesh.cuts.items[i].cause));
  for (int port = 0; port < c->mesh.degree; port++)
    mix_port(&print, c, port);
  if (m->ballot)
    mix_wave(&print, m);
  return print;
}

static struct look look_at(const struct control *c) {
  const struct membership *m = &c->membership;
  struct look look = {.is_newcomer = m->newcomer,
                      .is_excluded = m->excluded,
                      .is_alarmed = c->liveness.alarm.status != RONDO_OK,
                      .has_offer = admission_has_offer(&c->admission),
                      .has_joined = m->joined,
                      .is_growing = m->joined && m->request.purpose != TO_RECOVER,
                      .grew_in_vain = m->view.is_growth && m->view.taken.count == 0,
                      .epoch = m->epoch,
                      .view = print_of_view(&m->view)};
  for (int port = 0; port < c->mesh.degree; port++) {
    look.is_open[port] = control_is_open(c, port);
    look.roles[port] = admission_role(&c->admission, port);
  }
  for (int rank = 0; rank < topology->nodes; rank++) {
    look.members |= (unsigned)membership_includes(m, rank) << rank;
    look.newcomers[rank] = (int)view_newcomer(&m->view, topology, rank);
  }
  for (size_t i = 0; i < m->view.cut_cables.count; i++)
    look.cut_cables |= 1U << m->view.cut_cables.items[i];
  return look;
}

/* ---- Steps ---- */

static void be_born(struct control *c, int rank, uint32_t life) {
  if (control_init(c, topology, rank, FOR_EVER, 0) != RONDO_OK)
    errx(2, "out of memory");
  c->admission.job = 1;
  c->admission.is_ready = true;
  if (life > 0)
    control_become_newcomer(c, life);
  else
    control_admit_returns(c, 1);
}

static void plant_bug(struct control *c) {
  if (planted == BUG_AMNESIA)
    c->membership.accepted_ballot = 0;
  if (planted == BUG_SMALL_QUORUM)
    c->membership.members.size = topology->nodes / 2;
}

static void apply(struct control *c, struct input in) {
  switch (in.kind) {
  case IN_BIRTH: be_born(c, in.port, in.value); break;
  case IN_FRAME:
    control_receive(c, in.port, frames[in.value]->bytes + FRAME_PREFIX,
                    frames[in.value]->size - FRAME_PREFIX);
    break;
  case IN_LOSS: control_lose(c, in.port, in.value); break;
  case IN_CONNECTION:
    admission_connect(&c->admission, in.port, in.value, 0);
    c->admission.reconnections[in.port].has_proved_itself = true;
    break;
  case IN_JOIN:
    control_join_recovery(c, (struct view_request){.purpose = in.value}, (uint64_t[MOST_PORTS]){0});
    break;
  }
  c->liveness.alarm.text[0] = '\0'; /* it would only tell states apart */
  control_tick(c, 0);
  plant_bug(c);
}

static uint32_t number_frame(struct frame *frame) {
  uint32_t number;
  if (catalogue_add(&frame_numbers, print_of_frame(frame_duplicate(frame)), &number)) {
    MAKE_ROOM(frames, number); /* NOLINT(bugprone-sizeof-expression): they are pointers */
    frames[number] = frame_duplicate(frame);
  }
  return number;
}

static void collect(struct control *c, struct step *step) {
  *step = (struct step){0};
  for (int port = 0; port < c->mesh.degree; port++) {
    int count = 0;
    for (struct frame *frame; (frame = control_next_frame(c, port)); free(frame)) {
      enum frame_type type = frame->bytes[FRAME_PREFIX];
      if (type == FRAME_HEARTBEAT || type == FRAME_MARK || type == FRAME_DEPARTURE)
        continue;
      if (count == MOST_SENT)
        errx(2, "a step sends more than %d frames by a port", MOST_SENT);
      step->sent[port][count++] = number_frame(frame);
    }
  }
}

static void replay(struct control *c, uint32_t state) {
  if (state == 0)
    return;
  replay(c, states[state].parent);
  apply(c, states[state].input);
  collect(c, &(struct step){0});
}

const struct step *machine_step(uint32_t state, struct input input) {
  uint64_t key = state;
  mix(&key, NUMBERS(input.kind, input.port, input.value));
  uint32_t number;
  if (!catalogue_add(&step_numbers, key, &number))
    return &steps[number];
  MAKE_ROOM(steps, number);
  struct step *step = &steps[number];
  struct control c = {0};
  replay(&c, state);
  apply(&c, input);
  collect(&c, step);
  if (catalogue_add(&state_numbers, print_of_state(&c), &step->state)) {
    MAKE_ROOM(states, step->state);
    states[step->state] = (struct state){state, input, look_at(&c)};
  }
  control_clear(&c);
  return step;
}

const struct look *machine_look(uint32_t state) { return &states[state].look; }

enum frame_type frame_type_of(uint32_t frame) { return frames[frame]->bytes[FRAME_PREFIX]; }
