/* What comes back: ranks that restart, and cables that are connected again. */
#include "study/faults/world.h"

#include <math.h>

void plan_restart(struct world *w, int rank) {
  if (!w->has_returns || random_below(&w->random, 4) == 0)
    return;
  double pause = random_span(w, random_below(&w->random, 2) ? 30 * w->latency : 3);
  w->hosts[rank].restart_at = w->now + pause;
  w->calm_from = MAX(w->calm_from, w->now + pause);
  world_wake(w, rank, w->now + pause);
}

/* The planted bug: it keeps its epoch and its members, but not what it had promised. */
static void restart_as_member(struct world *w, int rank) {
  struct host *host = &w->hosts[rank];
  struct membership *m = &host->control.membership;
  mesh_close(&host->control.mesh);
  m->ballot = m->accepted_ballot = 0;
  m->phase = WAVE_NONE;
  m->joined = false;
  host->program.state = host->program.state == RECOVERING ? WORKING : host->program.state;
}

rondo_status restart(struct world *w, int rank) {
  struct host *host = &w->hosts[rank];
  trace(w, rank, "restarts");
  world_close_wires(w, rank);
  host->gone = false;
  host->disturbed = true;
  host->restart_at = INFINITY;
  host->life++;
  if (w->run.sabotage == SABOTAGE_EAGER_VOTES && !host->control.membership.newcomer) {
    restart_as_member(w, rank);
    return RONDO_OK;
  }
  control_clear(&host->control);
  free(host->program.outgoing);
  host->program = (struct application){REJOINING, .errands = (int)random_below(&w->random, 3)};
  TRY(control_init(&host->control, w->t, rank, 1, w->now));
  control_become_newcomer(&host->control, host->life);
  return RONDO_OK;
}

bool cable_passes(const struct world *w, int arc) {
  return w->wires[arc].held_until <= w->now && w->wires[arc_reverse(arc)].held_until <= w->now;
}

static enum errand errand_at_tail(const struct world *w, int arc) {
  const struct host *host = &w->hosts[arc_tail(w->t, arc)];
  if (host->gone || is_frozen(w, arc_tail(w->t, arc)))
    return ERRAND_NONE;
  return admission_errand(&host->control.admission, arc_port(w->t, arc));
}

/* An event for the old connection may still be due, and then serves the new one. */
static void renew(struct virtual_stream *wire) {
  frame_queue_clear(&wire->frames);
  *wire = (struct virtual_stream){.scheduled = wire->scheduled, .held_until = wire->held_until};
}

/* The end that dials has its connection first. */
void dial_lost_cables(struct world *w, int rank) {
  for (int port = 0; port < topology_degree(w->t, rank); port++) {
    int arc = port_arc(w->t, rank, port), back = arc_reverse(arc);
    if (errand_at_tail(w, arc) != ERRAND_DIAL || errand_at_tail(w, back) == ERRAND_NONE ||
        w->wires[back].opening || !cable_passes(w, arc))
      continue;
    w->calm_from = MAX(w->calm_from, w->now);
    if (random_below(&w->random, 4) == 0)
      continue;
    trace(w, rank, "dials rank %d", arc_head(w->t, arc));
    renew(&w->wires[arc]);
    renew(&w->wires[back]);
    w->wires[arc].opening = ++w->connections;
    admission_connect(&w->hosts[rank].control.admission, port, w->connections, w->now);
    world_schedule_wire(w, arc);
  }
}

void answer_dial(struct world *w, int arc) {
  int back = arc_reverse(arc);
  if (errand_at_tail(w, back) != ERRAND_NONE && !w->wires[back].closed)
    admission_connect(&w->hosts[arc_head(w->t, arc)].control.admission, arc_port(w->t, back),
                      w->wires[arc].opening, w->now);
  else
    w->wires[back].closed = true;
  w->wires[arc].opening = 0;
  world_schedule_wire(w, back);
}
