/* What comes back: ranks that restart, and cables that are connected again. */
#include "faults/simulator.h"

#include <math.h>

void plan_restart(struct simulator *sim, int rank) {
  if (!sim->has_returns || random_below(&sim->random, 4) == 0)
    return;
  double pause = random_span(sim, random_below(&sim->random, 2) ? 30 * sim->latency : 3);
  sim->hosts[rank].restart_at = sim->now + pause;
  sim->calm_from = MAX(sim->calm_from, sim->now + pause);
  sim_wake(sim, rank, sim->now + pause);
}

/* The planted bug: it keeps its epoch and its members, but not what it had promised. */
static void restart_as_member(struct simulator *sim, int rank) {
  struct simulated_rank *host = &sim->hosts[rank];
  struct membership *m = &host->control.membership;
  mesh_close(&host->control.mesh);
  m->ballot = m->accepted_ballot = 0;
  m->phase = WAVE_NONE;
  m->joined = false;
  host->program.state = host->program.state == RECOVERING ? WORKING : host->program.state;
}

rondo_status restart(struct simulator *sim, int rank) {
  struct simulated_rank *host = &sim->hosts[rank];
  trace(sim, rank, "restarts");
  sim_close_wires(sim, rank);
  host->gone = false;
  host->disturbed = true;
  host->restart_at = INFINITY;
  host->life++;
  if (sim->run.bug == BUG_RESTARTS_AS_MEMBER && !host->control.membership.newcomer) {
    restart_as_member(sim, rank);
    return RONDO_OK;
  }
  control_clear(&host->control);
  free(host->program.outgoing);
  host->program =
      (struct application){REJOINING, .messages_left = (int)random_below(&sim->random, 3)};
  TRY(control_init(&host->control, sim->t, rank, 1, sim->now));
  control_become_newcomer(&host->control, host->life);
  return RONDO_OK;
}

bool cable_passes(const struct simulator *sim, int arc) {
  return sim->wires[arc].held_until <= sim->now &&
         sim->wires[arc_reverse(arc)].held_until <= sim->now;
}

static enum reconnect_role role_at_tail(const struct simulator *sim, int arc) {
  const struct simulated_rank *host = &sim->hosts[arc_tail(sim->t, arc)];
  if (host->gone || is_frozen(sim, arc_tail(sim->t, arc)))
    return RECONNECT_NONE;
  return admission_role(&host->control.admission, arc_port(sim->t, arc));
}

/* An event for the old connection may still be due, and then serves the new one. */
static void renew(struct virtual_stream *wire) {
  frame_queue_clear(&wire->frames);
  *wire = (struct virtual_stream){.scheduled = wire->scheduled, .held_until = wire->held_until};
}

/* The end that dials has its connection first. */
void dial_lost_cables(struct simulator *sim, int rank) {
  for (int port = 0; port < topology_degree(sim->t, rank); port++) {
    int arc = port_arc(sim->t, rank, port), back = arc_reverse(arc);
    if (role_at_tail(sim, arc) != RECONNECT_DIAL || role_at_tail(sim, back) == RECONNECT_NONE ||
        sim->wires[back].opening || !cable_passes(sim, arc))
      continue;
    sim->calm_from = MAX(sim->calm_from, sim->now);
    if (random_below(&sim->random, 4) == 0)
      continue;
    trace(sim, rank, "dials rank %d", arc_head(sim->t, arc));
    renew(&sim->wires[arc]);
    renew(&sim->wires[back]);
    sim->wires[arc].opening = ++sim->connections;
    admission_connect(&sim->hosts[rank].control.admission, port, sim->connections, sim->now);
    sim_schedule_wire(sim, arc);
  }
}

void answer_dial(struct simulator *sim, int arc) {
  int back = arc_reverse(arc);
  if (role_at_tail(sim, back) != RECONNECT_NONE && !sim->wires[back].closed)
    admission_connect(&sim->hosts[arc_head(sim->t, arc)].control.admission, arc_port(sim->t, back),
                      sim->wires[arc].opening, sim->now);
  else
    sim->wires[back].closed = true;
  sim->wires[arc].opening = 0;
  sim_schedule_wire(sim, back);
}
