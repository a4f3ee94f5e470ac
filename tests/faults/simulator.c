/* The event loop. Each direction of a cable is a queue of a few frames that come out in order after
 * random delays, so a frozen receiver holds its neighbours up as it would over TCP. A run has three
 * phases: faults happen, the job calms down and is judged, and then all ranks leave. */
#include "faults/simulator.h"

#include <math.h>
#include <stdarg.h>

enum { WIRE_FRAMES = 8, MOST_EVENTS = 20000000 };

/* Long enough for a silence to be noticed at one end of a cable, and then at the other. */
#define CALM_TIME 3.0

static const char *const shapes[] = {
    "ring:2",      "ring:3",      "ring:4",       "ring:5",      "ring:8",    "line:2",
    "line:5",      "full:3",      "full:4",       "full:5",      "mesh:2x3",  "mesh:3x3",
    "hypercube:3", "hyperring:6", "hyperring:11", "hyperring:8", "torus:3x3", "torus:4x4"};

void trace(const struct simulator *sim, int rank, const char *format, ...) {
  if (!sim->run.trace)
    return;
  va_list arguments;
  va_start(arguments, format);
  fprintf(sim->run.trace, "%9.5f  rank %2d  ", sim->now, rank);
  vfprintf(sim->run.trace, format, arguments);
  fputc('\n', sim->run.trace);
  va_end(arguments);
}

void sim_wake(struct simulator *sim, int rank, double time) {
  struct simulated_rank *host = &sim->hosts[rank];
  if (time < host->wake_at) {
    host->wake_at = time;
    heap_push(&sim->pool, &sim->events, time, 2 * sim->t->cables + rank);
  }
}

void sim_schedule_wire(struct simulator *sim, int arc) {
  struct virtual_stream *wire = &sim->wires[arc];
  if (wire->scheduled || (!wire->queued && !wire->opening && wire->closed == wire->close_seen))
    return;
  double from =
      MAX(sim->now, MAX(wire->held_until, sim->hosts[arc_head(sim->t, arc)].frozen_until));
  double delay = random_span(sim, sim->latency) * (random_below(&sim->random, 16) ? 1 : 20);
  wire->scheduled = true;
  if (from < INFINITY)
    heap_push(&sim->pool, &sim->events, from + delay, arc);
}

static void fill_wire(struct simulator *sim, int rank, int port) {
  struct simulated_rank *host = &sim->hosts[rank];
  int arc = port_arc(sim->t, rank, port);
  struct virtual_stream *wire = &sim->wires[arc];
  if (wire->closed || sim->wires[arc_reverse(arc)].opening)
    return;
  for (struct frame *frame;
       wire->queued < WIRE_FRAMES && (frame = control_next_frame(&host->control, port));
       wire->queued++)
    QUEUE_PUSH(&wire->frames, frame);
  wire->closed = !control_is_open(&host->control, port);
  const bool *is_cut = host->control.mesh.is_cut;
  wire->was_given_up = wire->closed && !sim->wires[arc_reverse(arc)].close_seen &&
                       (!host->control.membership.excluded || (is_cut && is_cut[arc_cable(arc)]));
  if (host->control.mesh.ports[port].state == PORT_WAITING &&
      !host->control.admission.reconnections[port].has_proved_itself)
    sim->calm_from = MAX(sim->calm_from, sim->now);
  sim_schedule_wire(sim, arc);
}

static void fill_wires(struct simulator *sim, int rank) {
  for (int port = 0; port < topology_degree(sim->t, rank); port++)
    fill_wire(sim, rank, port);
}

void sim_close_wires(struct simulator *sim, int rank) {
  for (int port = 0; port < topology_degree(sim->t, rank); port++) {
    sim->wires[port_arc(sim->t, rank, port)].closed = true;
    sim_schedule_wire(sim, port_arc(sim->t, rank, port));
  }
}

void sim_let_exit(struct simulator *sim, int rank) {
  struct simulated_rank *host = &sim->hosts[rank];
  if (host->program.state == LEAVING && control_may_stop(&host->control)) {
    trace(sim, rank, "exits");
    host->gone = true;
    sim_close_wires(sim, rank);
  }
}

static bool is_running(const struct simulator *sim, int rank) {
  return !sim->hosts[rank].gone && !is_frozen(sim, rank);
}

static rondo_status run_host(struct simulator *sim, int rank) {
  struct simulated_rank *host = &sim->hosts[rank];
  plant_bug_in_rank(sim, rank);
  TRY(program_step(sim, rank));
  if (sim->has_returns) {
    fill_wires(sim, rank); /* with their last frames */
    dial_lost_cables(sim, rank);
  }
  double due = control_tick(&host->control, sim->now);
  TRY(program_step(sim, rank));
  fill_wires(sim, rank);
  sim_let_exit(sim, rank);
  sim_wake(sim, rank, MIN(MIN(due, host->program.next_step), host->restart_at));
  return pool_status(&host->control.mesh.pool);
}

static void deliver(struct simulator *sim, int rank, int port, struct frame *frame) {
  static const char *const names[FRAME_TYPES] = {
      "heartbeat", "cut",     "alarm",  "departure", "closing", "mark",
      "prepare",   "promise", "accept", "accepted",  "decide",  "no quorum",
      "share",     "receipt", "piece",  "credit",    "job id",  "hello"};
  enum frame_type type = frame->bytes[FRAME_PREFIX];
  if (type != FRAME_HEARTBEAT) {
    trace(sim, rank, "gets %s from rank %d", names[type], port_peer(sim->t, rank, port));
    sim->calm_from = MAX(sim->calm_from, sim->now);
  }
  sim->fault_countdown -= type >= FRAME_PREPARE && type <= FRAME_NO_QUORUM;
  plant_bug_in_frame(sim, frame);
  control_hear(&sim->hosts[rank].control, port, sim->now);
  control_receive(&sim->hosts[rank].control, port, frame->bytes + FRAME_PREFIX,
                  frame->size - FRAME_PREFIX);
}

static rondo_status run_wire(struct simulator *sim, int arc) {
  struct virtual_stream *wire = &sim->wires[arc];
  int sender = arc_tail(sim->t, arc), rank = arc_head(sim->t, arc);
  wire->scheduled = false;
  if (wire->held_until > sim->now || is_frozen(sim, rank)) {
    sim_schedule_wire(sim, arc);
    return RONDO_OK;
  }
  if (wire->opening) {
    answer_dial(sim, arc);
    sim_schedule_wire(sim, arc);
    return is_running(sim, rank) ? run_host(sim, rank) : RONDO_OK;
  }
  if (!wire->queued && !wire->closed) /* the event was for an earlier connection */
    return RONDO_OK;
  struct frame *frame = QUEUE_POP(&wire->frames);
  wire->queued -= frame != NULL;
  wire->close_seen = !frame;
  int port = arc_port(sim->t, arc_reverse(arc));
  if (frame && !sim->hosts[rank].gone)
    deliver(sim, rank, port, frame);
  else if (!sim->hosts[rank].gone)
    control_lose(&sim->hosts[rank].control, port, CUT_CLOSED);
  free(frame);
  sim_schedule_wire(sim, arc);
  if (wire->queued == WIRE_FRAMES - 1 && is_running(sim, sender))
    sim_wake(sim, sender, sim->now);
  return is_running(sim, rank) ? run_host(sim, rank) : RONDO_OK;
}

static rondo_status run_event(struct simulator *sim, struct heap_entry event) {
  int rank = (int)event.item - 2 * sim->t->cables;
  if (rank < 0)
    return run_wire(sim, (int)event.item);
  struct simulated_rank *host = &sim->hosts[rank];
  if (event.key != host->wake_at)
    return RONDO_OK;
  host->wake_at = INFINITY;
  if (sim->now >= host->restart_at && !is_frozen(sim, rank))
    TRY(restart(sim, rank));
  if (is_running(sim, rank))
    return run_host(sim, rank);
  sim_wake(sim, rank, MAX(host->frozen_until, host->gone ? host->restart_at : 0));
  return RONDO_OK;
}

static rondo_status run_until_calm(struct simulator *sim) {
  for (int events = 0; sim->events.count > 0; events++) {
    if (events == MOST_EVENTS)
      return FAIL(RONDO_FAULTY, "the job never calms down");
    if (sim->faults_left == 0 && sim->events.items[0].key > sim->calm_from + CALM_TIME)
      break;
    struct heap_entry event = heap_pop(&sim->events);
    sim->now = event.key;
    TRY(run_event(sim, event));
    while (sim->faults_left > 0 && (sim->now >= sim->fault_time || sim->fault_countdown <= 0))
      inject_fault(sim);
  }
  return pool_status(&sim->pool);
}

static rondo_status create(struct simulator *sim) {
  TRY(rondo_topology_parse(shapes[random_below(&sim->random, COUNT_OF(shapes))], &sim->t));
  sim->hosts = POOL_NEW(&sim->pool, struct simulated_rank, sim->t->nodes);
  sim->wires = POOL_NEW(&sim->pool, struct virtual_stream, 2 * sim->t->cables);
  sim->epochs = POOL_NEW(&sim->pool, struct epoch_record, MOST_EPOCHS);
  TRY(pool_status(&sim->pool));
  sim->epochs[0] = (struct epoch_record){.known = true, .members = (1U << sim->t->nodes) - 1};
  sim->latency = random_below(&sim->random, 2) ? 1e-4 : 5e-3;
  sim->faults_left = 1 + (int)random_below(&sim->random, MOST_FAULTS);
  sim->has_returns = random_below(&sim->random, 4) > 0;
  sim->grows = sim->has_returns && random_below(&sim->random, 4) > 0;
  trace(sim, 0, "starts on %s", sim->t->name);
  for (int rank = 0; rank < sim->t->nodes; rank++) {
    struct simulated_rank *host = &sim->hosts[rank];
    TRY(control_init(&host->control, sim->t, rank, 1, 0));
    for (int port = 0; port < topology_degree(sim->t, rank); port++)
      control_hear(&host->control, port, 0);
    host->program.messages_left = random_below(&sim->random, sim->t->nodes) < 2 ? 4 : 0;
    admission_learn_job(&host->control.admission, 1, FROM_HERE);
    if (sim->has_returns)
      control_admit_returns(&host->control, 1);
    host->wake_at = host->restart_at = INFINITY;
    sim_wake(sim, rank, random_span(sim, 0.1));
  }
  plan_fault(sim);
  return RONDO_OK;
}

static rondo_status play(struct simulator *sim) {
  TRY(create(sim));
  TRY(run_until_calm(sim));
  TRY(check_outcome(sim));
  sim->calm_from = sim->now;
  for (int rank = 0; rank < sim->t->nodes; rank++) {
    struct simulated_rank *host = &sim->hosts[rank];
    host->gone |= host->program.state == REJOINING;
    host->restart_at = INFINITY;
    if (host->gone)
      sim_close_wires(sim, rank);
    host->program.state = LEAVING;
    control_announce_departure(&host->control, 0, NULL);
    control_leave(&host->control, true);
  }
  TRY(run_until_calm(sim));
  return check_departure(sim);
}

rondo_status simulate_faults(struct fault_run run, struct fault_totals *totals) {
  struct simulator sim = {.run = run, .totals = totals, .random = {run.seed}};
  rondo_status status = play(&sim);
  for (int rank = 0; sim.hosts && rank < sim.t->nodes; rank++) {
    control_clear(&sim.hosts[rank].control);
    free(sim.hosts[rank].program.outgoing);
  }
  for (int arc = 0; sim.wires && arc < 2 * sim.t->cables; arc++)
    frame_queue_clear(&sim.wires[arc].frames);
  pool_free(&sim.pool);
  rondo_topology_free(sim.t);
  return status;
}
