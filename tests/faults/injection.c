/* The faults. Most are timed by counting the frames of a recovery, so that they land inside one. */
#include "faults/simulator.h"

#include <math.h>

void plan_fault(struct simulator *sim) {
  sim->fault_time = sim->now + random_span(sim, random_below(&sim->random, 4) ? 2 : 0.02);
  int recoveries = sim->grows && random_below(&sim->random, 2) ? 3 : 1;
  sim->fault_countdown =
      (int)random_below(&sim->random, 3 * recoveries * (sim->t->cables + sim->t->nodes));
  if (sim->now == 0)
    sim->fault_countdown++;
}

static double end_of_pause(struct simulator *sim) {
  double end = sim->now + random_span(sim, 2.5);
  sim->calm_from = MAX(sim->calm_from, end);
  return end;
}

static void hold(struct simulator *sim, int arc, double until) {
  trace(sim, arc_tail(sim->t, arc), "FAULT: cannot reach rank %d until %g", arc_head(sim->t, arc),
        until);
  sim->wires[arc].held_until = MAX(sim->wires[arc].held_until, until);
  sim->hosts[arc_tail(sim->t, arc)].disturbed = sim->hosts[arc_head(sim->t, arc)].disturbed = true;
}

static int any_arc(struct simulator *sim, int rank) {
  return port_arc(sim->t, rank, (int)random_below(&sim->random, topology_degree(sim->t, rank)));
}

/* Whether it is a newcomer that has been offered to the job, or a member that is taking one in. */
static bool is_joining(const struct simulator *sim, int rank) {
  const struct control *control = &sim->hosts[rank].control;
  if (control->membership.newcomer)
    return admission_is_near_job(&control->admission);
  return control->membership.joined && control->membership.request.purpose != TO_RECOVER;
}

static void crash(struct simulator *sim, int rank) {
  trace(sim, rank, "FAULT: crashes");
  sim->totals->deaths_in_joining += is_joining(sim, rank);
  sim->hosts[rank].gone = sim->hosts[rank].disturbed = true;
  /* What it had written may or may not have left. */
  for (int port = 0; port < topology_degree(sim->t, rank); port++) {
    struct virtual_stream *wire = &sim->wires[port_arc(sim->t, rank, port)];
    if (random_below(&sim->random, 2)) {
      frame_queue_clear(&wire->frames);
      wire->queued = 0;
    }
  }
  sim_close_wires(sim, rank);
  plan_restart(sim, rank);
}

static void freeze(struct simulator *sim, int rank) {
  struct simulated_rank *host = &sim->hosts[rank];
  double until = random_below(&sim->random, 3) ? end_of_pause(sim) : INFINITY;
  trace(sim, rank, "FAULT: freezes until %g", until);
  host->frozen_until = MAX(host->frozen_until, until);
  host->disturbed = true;
}

static void cut_one_way(struct simulator *sim, int rank) {
  hold(sim, any_arc(sim, rank), INFINITY);
}
static void delay(struct simulator *sim, int rank) {
  hold(sim, any_arc(sim, rank), end_of_pause(sim));
}

static void cut(struct simulator *sim, int rank) {
  int arc = any_arc(sim, rank);
  hold(sim, arc, INFINITY);
  hold(sim, arc_reverse(arc), INFINITY);
}

static void unplug_for_a_while(struct simulator *sim, int rank) {
  int arc = any_arc(sim, rank);
  double until = end_of_pause(sim) + 1;
  sim->calm_from = MAX(sim->calm_from, until);
  hold(sim, arc, until);
  hold(sim, arc_reverse(arc), until);
}

/* Parts the ranks nearest to one from the rest, often exactly in half. */
static void partition(struct simulator *sim, int rank) {
  int hops[MOST_RANKS], order[MOST_RANKS], nodes = sim->t->nodes;
  bool inside[MOST_RANKS] = {false};
  topology_search(sim->t, rank, hops, order);
  int size =
      random_below(&sim->random, 2) ? nodes / 2 : 1 + (int)random_below(&sim->random, nodes / 2);
  for (int i = 0; i < size; i++)
    inside[order[i]] = true;
  double until = sim->has_returns && random_below(&sim->random, 2) ? end_of_pause(sim) : INFINITY;
  for (int arc = 0; arc < 2 * sim->t->cables; arc++)
    if (inside[arc_tail(sim->t, arc)] != inside[arc_head(sim->t, arc)])
      hold(sim, arc, until);
}

static void miss_deadline(struct simulator *sim, int rank) {
  if (sim->hosts[rank].program.state == REJOINING)
    return;
  trace(sim, rank, "FAULT: misses a deadline");
  liveness_raise(&sim->hosts[rank].control.liveness, RONDO_TIMEOUT, "a deadline passed");
}

static void give_up(struct simulator *sim, int rank) {
  struct simulated_rank *host = &sim->hosts[rank];
  if (host->program.state == REJOINING) {
    crash(sim, rank);
    return;
  }
  trace(sim, rank, "FAULT: leaves the job");
  unicast_end_send(&host->control.unicast);
  control_announce_departure(&host->control, 0, NULL);
  control_leave(&host->control, false);
  host->program.state = LEAVING;
  host->disturbed = true;
  sim_let_exit(sim, rank);
}

/* Often a rank that is proposing a view, or one that is waiting to be let in. */
static int choose_victim(struct simulator *sim) {
  int victim = (int)random_below(&sim->random, sim->t->nodes);
  uint64_t highest = 0;
  bool wants_proposer = random_below(&sim->random, 2);
  for (int rank = 0; rank < sim->t->nodes; rank++) {
    const struct membership *m = &sim->hosts[rank].control.membership;
    if (!sim->hosts[rank].gone && m->phase != WAVE_NONE && m->ballot > highest) {
      highest = m->ballot;
      victim = wants_proposer ? (int)(highest % sim->t->nodes) : victim;
    }
  }
  for (int rank = 0; rank < sim->t->nodes; rank++)
    if (sim->hosts[rank].program.state == REJOINING && random_below(&sim->random, 3) == 0)
      victim = rank;
  sim->totals->faults_in_recovery += highest > 0;
  return victim;
}

void inject_fault(struct simulator *sim) {
  static void (*const faults[])(struct simulator *, int) = {crash,
                                                            crash,
                                                            crash,
                                                            freeze,
                                                            freeze,
                                                            cut,
                                                            cut_one_way,
                                                            delay,
                                                            partition,
                                                            miss_deadline,
                                                            give_up,
                                                            unplug_for_a_while,
                                                            unplug_for_a_while};
  int victim = choose_victim(sim);
  faults[random_below(&sim->random, COUNT_OF(faults))](sim, victim);
  sim->calm_from = MAX(sim->calm_from, sim->now);
  sim->totals->faults++;
  sim->faults_left--;
  plan_fault(sim);
}

void plant_bug_in_rank(struct simulator *sim, int rank) {
  struct control *control = &sim->hosts[rank].control;
  if (sim->run.bug == BUG_FORGETS_ACCEPTED)
    control->membership.accepted_ballot = 0;
  if (sim->run.bug == BUG_SMALL_QUORUM)
    control->membership.members.size = sim->t->nodes / 2;
  if (sim->run.bug == BUG_NEVER_RECONNECTS)
    control->admission.is_open = control->membership.newcomer;
  for (int port = 0; sim->run.bug == BUG_IGNORES_SILENCE && port < control->mesh.degree; port++)
    control_hear(control, port, sim->now);
}

void plant_bug_in_frame(struct simulator *sim, struct frame *frame) {
  if (sim->run.bug == BUG_BIT_FLIPS && frame->size > PIECE_BYTES)
    frame->bytes[frame->size - 1] ^= 1;
}
