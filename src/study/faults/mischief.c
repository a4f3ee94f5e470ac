/* The faults. Most are timed by counting the frames of a recovery, so that they land inside one. */
#include "study/faults/world.h"

#include <math.h>

void plan_fault(struct world *w) {
  w->fault_time = w->now + random_span(w, random_below(&w->random, 4) ? 2 : 0.02);
  int recoveries = w->grows && random_below(&w->random, 2) ? 3 : 1;
  w->fault_countdown = (int)random_below(&w->random, 3 * recoveries * (w->t->cables + w->t->nodes));
  if (w->now == 0)
    w->fault_countdown++;
}

static double end_of_pause(struct world *w) {
  double end = w->now + random_span(w, 2.5);
  w->calm_from = MAX(w->calm_from, end);
  return end;
}

static void hold(struct world *w, int arc, double until) {
  trace(w, arc_tail(w->t, arc), "FAULT: cannot reach rank %d until %g", arc_head(w->t, arc), until);
  w->wires[arc].held_until = MAX(w->wires[arc].held_until, until);
  w->hosts[arc_tail(w->t, arc)].disturbed = w->hosts[arc_head(w->t, arc)].disturbed = true;
}

static int any_arc(struct world *w, int rank) {
  return port_arc(w->t, rank, (int)random_below(&w->random, topology_degree(w->t, rank)));
}

/* Whether it is a newcomer that has been offered to the job, or a member that is taking one in. */
static bool is_joining(const struct world *w, int rank) {
  const struct control *control = &w->hosts[rank].control;
  if (control->membership.newcomer)
    return admission_is_near_job(&control->admission);
  return control->membership.joined && control->membership.request.purpose != TO_RECOVER;
}

static void crash(struct world *w, int rank) {
  trace(w, rank, "FAULT: crashes");
  w->totals->deaths_in_joining += is_joining(w, rank);
  w->hosts[rank].gone = w->hosts[rank].disturbed = true;
  /* What it had written may or may not have left. */
  for (int port = 0; port < topology_degree(w->t, rank); port++) {
    struct virtual_stream *wire = &w->wires[port_arc(w->t, rank, port)];
    if (random_below(&w->random, 2)) {
      frame_queue_clear(&wire->frames);
      wire->queued = 0;
    }
  }
  world_close_wires(w, rank);
  plan_restart(w, rank);
}

static void freeze(struct world *w, int rank) {
  struct host *host = &w->hosts[rank];
  double until = random_below(&w->random, 3) ? end_of_pause(w) : INFINITY;
  trace(w, rank, "FAULT: freezes until %g", until);
  host->frozen_until = MAX(host->frozen_until, until);
  host->disturbed = true;
}

static void cut_one_way(struct world *w, int rank) { hold(w, any_arc(w, rank), INFINITY); }
static void delay(struct world *w, int rank) { hold(w, any_arc(w, rank), end_of_pause(w)); }

static void cut(struct world *w, int rank) {
  int arc = any_arc(w, rank);
  hold(w, arc, INFINITY);
  hold(w, arc_reverse(arc), INFINITY);
}

static void unplug_for_a_while(struct world *w, int rank) {
  int arc = any_arc(w, rank);
  double until = end_of_pause(w) + 1;
  w->calm_from = MAX(w->calm_from, until);
  hold(w, arc, until);
  hold(w, arc_reverse(arc), until);
}

/* Parts the ranks nearest to one from the rest, often exactly in half. */
static void partition(struct world *w, int rank) {
  int hops[MOST_RANKS], order[MOST_RANKS], nodes = w->t->nodes;
  bool inside[MOST_RANKS] = {false};
  topology_search(w->t, rank, hops, order);
  int size = random_below(&w->random, 2) ? nodes / 2 : 1 + (int)random_below(&w->random, nodes / 2);
  for (int i = 0; i < size; i++)
    inside[order[i]] = true;
  double until = w->has_returns && random_below(&w->random, 2) ? end_of_pause(w) : INFINITY;
  for (int arc = 0; arc < 2 * w->t->cables; arc++)
    if (inside[arc_tail(w->t, arc)] != inside[arc_head(w->t, arc)])
      hold(w, arc, until);
}

static void miss_deadline(struct world *w, int rank) {
  if (w->hosts[rank].program.state == REJOINING)
    return;
  trace(w, rank, "FAULT: misses a deadline");
  liveness_raise(&w->hosts[rank].control.liveness, RONDO_TIMEOUT, "a deadline passed");
}

static void give_up(struct world *w, int rank) {
  struct host *host = &w->hosts[rank];
  if (host->program.state == REJOINING) {
    crash(w, rank);
    return;
  }
  trace(w, rank, "FAULT: leaves the job");
  unicast_end_send(&host->control.unicast);
  control_announce_departure(&host->control, 0, NULL);
  control_leave(&host->control, false);
  host->program.state = LEAVING;
  host->disturbed = true;
  world_let_exit(w, rank);
}

/* Often a rank that is proposing a view, or one that is waiting to be let in. */
static int choose_victim(struct world *w) {
  int victim = (int)random_below(&w->random, w->t->nodes);
  uint64_t highest = 0;
  bool wants_proposer = random_below(&w->random, 2);
  for (int rank = 0; rank < w->t->nodes; rank++) {
    const struct membership *m = &w->hosts[rank].control.membership;
    if (!w->hosts[rank].gone && m->phase != WAVE_NONE && m->ballot > highest) {
      highest = m->ballot;
      victim = wants_proposer ? (int)(highest % w->t->nodes) : victim;
    }
  }
  for (int rank = 0; rank < w->t->nodes; rank++)
    if (w->hosts[rank].program.state == REJOINING && random_below(&w->random, 3) == 0)
      victim = rank;
  w->totals->faults_in_recovery += highest > 0;
  return victim;
}

void strike(struct world *w) {
  static void (*const faults[])(struct world *, int) = {crash,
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
  int victim = choose_victim(w);
  faults[random_below(&w->random, COUNT_OF(faults))](w, victim);
  w->calm_from = MAX(w->calm_from, w->now);
  w->totals->faults++;
  w->faults_left--;
  plan_fault(w);
}

void sabotage_host(struct world *w, int rank) {
  struct control *control = &w->hosts[rank].control;
  if (w->run.sabotage == SABOTAGE_AMNESIA)
    control->membership.accepted_ballot = 0;
  if (w->run.sabotage == SABOTAGE_SMALL_QUORUM)
    control->membership.members.size = w->t->nodes / 2;
  if (w->run.sabotage == SABOTAGE_SHUT_DOORS)
    control->admission.is_open = control->membership.newcomer;
  for (int port = 0; w->run.sabotage == SABOTAGE_DEAFNESS && port < control->mesh.degree; port++)
    control_hear(control, port, w->now);
}

void sabotage_frame(struct world *w, struct frame *frame) {
  if (w->run.sabotage == SABOTAGE_BIT_FLIPS && frame->size > PIECE_BYTES)
    frame->bytes[frame->size - 1] ^= 1;
}
