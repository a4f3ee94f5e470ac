/* The event loop. Each direction of a cable is a queue of a few frames that come out in order after
 * random delays, so a frozen receiver holds its neighbours up as it would over TCP. A run has three
 * acts: faults strike, the job calms down and is judged, and then all ranks leave. */
#include "study/faults/world.h"

#include <math.h>
#include <stdarg.h>

enum { WIRE_FRAMES = 8, MOST_EVENTS = 20000000 };

/* Long enough for a silence to be noticed at one end of a cable, and then at the other. */
#define CALM_TIME 3.0

static const char *const shapes[] = {
    "ring:2",      "ring:3",      "ring:4",       "ring:5",      "ring:8",    "line:2",
    "line:5",      "full:3",      "full:4",       "full:5",      "mesh:2x3",  "mesh:3x3",
    "hypercube:3", "hyperring:6", "hyperring:11", "hyperring:8", "torus:3x3", "torus:4x4"};

void trace(const struct world *w, int rank, const char *format, ...) {
  if (!w->run.trace)
    return;
  va_list arguments;
  va_start(arguments, format);
  fprintf(w->run.trace, "%9.5f  rank %2d  ", w->now, rank);
  vfprintf(w->run.trace, format, arguments);
  fputc('\n', w->run.trace);
  va_end(arguments);
}

void world_wake(struct world *w, int rank, double time) {
  struct host *host = &w->hosts[rank];
  if (time < host->alarm_clock) {
    host->alarm_clock = time;
    heap_push(&w->pool, &w->events, time, 2 * w->t->cables + rank);
  }
}

void world_schedule_wire(struct world *w, int arc) {
  struct virtual_stream *wire = &w->wires[arc];
  if (wire->scheduled || (!wire->queued && !wire->opening && wire->closed == wire->close_seen))
    return;
  double from = MAX(w->now, MAX(wire->held_until, w->hosts[arc_head(w->t, arc)].frozen_until));
  double delay = random_span(w, w->latency) * (random_below(&w->random, 16) ? 1 : 20);
  wire->scheduled = true;
  if (from < INFINITY)
    heap_push(&w->pool, &w->events, from + delay, arc);
}

static void fill_wire(struct world *w, int rank, int port) {
  struct host *host = &w->hosts[rank];
  int arc = port_arc(w->t, rank, port);
  struct virtual_stream *wire = &w->wires[arc];
  if (wire->closed || w->wires[arc_reverse(arc)].opening)
    return;
  for (struct frame *frame;
       wire->queued < WIRE_FRAMES && (frame = control_next_frame(&host->control, port));
       wire->queued++)
    frame_queue_push(&wire->frames, frame);
  wire->closed = !control_is_open(&host->control, port);
  const bool *is_cut = host->control.mesh.is_cut;
  wire->was_given_up = wire->closed && !w->wires[arc_reverse(arc)].close_seen &&
                       (!host->control.membership.excluded || (is_cut && is_cut[arc_cable(arc)]));
  if (host->control.mesh.ports[port].state == PORT_WAITING &&
      !host->control.admission.gates[port].has_proved_itself)
    w->calm_from = MAX(w->calm_from, w->now);
  world_schedule_wire(w, arc);
}

static void fill_wires(struct world *w, int rank) {
  for (int port = 0; port < topology_degree(w->t, rank); port++)
    fill_wire(w, rank, port);
}

void world_close_wires(struct world *w, int rank) {
  for (int port = 0; port < topology_degree(w->t, rank); port++) {
    w->wires[port_arc(w->t, rank, port)].closed = true;
    world_schedule_wire(w, port_arc(w->t, rank, port));
  }
}

void world_let_exit(struct world *w, int rank) {
  struct host *host = &w->hosts[rank];
  if (host->program.state == LEAVING && control_may_stop(&host->control)) {
    trace(w, rank, "exits");
    host->gone = true;
    world_close_wires(w, rank);
  }
}

static bool is_running(const struct world *w, int rank) {
  return !w->hosts[rank].gone && !is_frozen(w, rank);
}

static rondo_status run_host(struct world *w, int rank) {
  struct host *host = &w->hosts[rank];
  sabotage_host(w, rank);
  TRY(program_step(w, rank));
  if (w->has_returns) {
    fill_wires(w, rank); /* with their last words */
    dial_lost_cables(w, rank);
  }
  double due = control_tick(&host->control, w->now);
  TRY(program_step(w, rank));
  fill_wires(w, rank);
  world_let_exit(w, rank);
  world_wake(w, rank, MIN(MIN(due, host->program.next_step), host->restart_at));
  return pool_status(&host->control.mesh.pool);
}

static void deliver(struct world *w, int rank, int port, struct frame *frame) {
  static const char *const names[FRAME_TYPES] = {
      "heartbeat", "cut",     "alarm",  "departure", "farewell", "mark",
      "prepare",   "promise", "accept", "accepted",  "decide",   "no quorum",
      "share",     "receipt", "piece",  "credit",    "birth",    "hello"};
  enum frame_type type = frame->bytes[FRAME_PREFIX];
  if (type != FRAME_HEARTBEAT) {
    trace(w, rank, "gets %s from rank %d", names[type], port_peer(w->t, rank, port));
    w->calm_from = MAX(w->calm_from, w->now);
  }
  w->fault_countdown -= type >= FRAME_PREPARE && type <= FRAME_NO_QUORUM;
  sabotage_frame(w, frame);
  control_hear(&w->hosts[rank].control, port, w->now);
  control_receive(&w->hosts[rank].control, port, frame->bytes + FRAME_PREFIX,
                  frame->size - FRAME_PREFIX);
}

static rondo_status run_wire(struct world *w, int arc) {
  struct virtual_stream *wire = &w->wires[arc];
  int sender = arc_tail(w->t, arc), rank = arc_head(w->t, arc);
  wire->scheduled = false;
  if (wire->held_until > w->now || is_frozen(w, rank)) {
    world_schedule_wire(w, arc);
    return RONDO_OK;
  }
  if (wire->opening) {
    answer_dial(w, arc);
    world_schedule_wire(w, arc);
    return is_running(w, rank) ? run_host(w, rank) : RONDO_OK;
  }
  if (!wire->queued && !wire->closed) /* the event was for an earlier connection */
    return RONDO_OK;
  struct frame *frame = frame_queue_pop(&wire->frames);
  wire->queued -= frame != NULL;
  wire->close_seen = !frame;
  int port = arc_port(w->t, arc_reverse(arc));
  if (frame && !w->hosts[rank].gone)
    deliver(w, rank, port, frame);
  else if (!w->hosts[rank].gone)
    control_lose(&w->hosts[rank].control, port, CUT_CLOSED);
  free(frame);
  world_schedule_wire(w, arc);
  if (wire->queued == WIRE_FRAMES - 1 && is_running(w, sender))
    world_wake(w, sender, w->now);
  return is_running(w, rank) ? run_host(w, rank) : RONDO_OK;
}

static rondo_status run_event(struct world *w, struct heap_entry event) {
  int rank = (int)event.item - 2 * w->t->cables;
  if (rank < 0)
    return run_wire(w, (int)event.item);
  struct host *host = &w->hosts[rank];
  if (event.key != host->alarm_clock)
    return RONDO_OK;
  host->alarm_clock = INFINITY;
  if (w->now >= host->restart_at && !is_frozen(w, rank))
    TRY(restart(w, rank));
  if (is_running(w, rank))
    return run_host(w, rank);
  world_wake(w, rank, MAX(host->frozen_until, host->gone ? host->restart_at : 0));
  return RONDO_OK;
}

static rondo_status run_until_calm(struct world *w) {
  for (int events = 0; w->events.count > 0; events++) {
    if (events == MOST_EVENTS)
      return FAIL(RONDO_FAULTY, "the job never calms down");
    if (w->faults_left == 0 && w->events.items[0].key > w->calm_from + CALM_TIME)
      break;
    struct heap_entry event = heap_pop(&w->events);
    w->now = event.key;
    TRY(run_event(w, event));
    while (w->faults_left > 0 && (w->now >= w->fault_time || w->fault_countdown <= 0))
      strike(w);
  }
  return pool_status(&w->pool);
}

static rondo_status create(struct world *w) {
  TRY(rondo_topology_parse(shapes[random_below(&w->random, COUNT_OF(shapes))], &w->t));
  w->hosts = POOL_NEW(&w->pool, struct host, w->t->nodes);
  w->wires = POOL_NEW(&w->pool, struct virtual_stream, 2 * w->t->cables);
  w->epochs = POOL_NEW(&w->pool, struct epoch_record, MOST_EPOCHS);
  TRY(pool_status(&w->pool));
  w->epochs[0] = (struct epoch_record){.known = true, .members = (1U << w->t->nodes) - 1};
  w->latency = random_below(&w->random, 2) ? 1e-4 : 5e-3;
  w->faults_left = 1 + (int)random_below(&w->random, MOST_FAULTS);
  w->has_returns = random_below(&w->random, 4) > 0;
  w->grows = w->has_returns && random_below(&w->random, 4) > 0;
  trace(w, 0, "starts on %s", w->t->name);
  for (int rank = 0; rank < w->t->nodes; rank++) {
    struct host *host = &w->hosts[rank];
    TRY(control_init(&host->control, w->t, rank, 1, 0));
    for (int port = 0; port < topology_degree(w->t, rank); port++)
      control_hear(&host->control, port, 0);
    host->program.errands = random_below(&w->random, w->t->nodes) < 2 ? 4 : 0;
    admission_learn_job(&host->control.admission, 1, FROM_HERE);
    if (w->has_returns)
      control_admit_returns(&host->control, 1);
    host->alarm_clock = host->restart_at = INFINITY;
    world_wake(w, rank, random_span(w, 0.1));
  }
  plan_fault(w);
  return RONDO_OK;
}

static rondo_status play(struct world *w) {
  TRY(create(w));
  TRY(run_until_calm(w));
  TRY(referee_outcome(w));
  w->calm_from = w->now;
  for (int rank = 0; rank < w->t->nodes; rank++) {
    struct host *host = &w->hosts[rank];
    host->gone |= host->program.state == REJOINING;
    host->restart_at = INFINITY;
    if (host->gone)
      world_close_wires(w, rank);
    host->program.state = LEAVING;
    control_announce_departure(&host->control, 0, NULL);
    control_leave(&host->control, true);
  }
  TRY(run_until_calm(w));
  return referee_departure(w);
}

rondo_status simulate_faults(struct fault_run run, struct fault_totals *totals) {
  struct world w = {.run = run, .totals = totals, .random = {run.seed}};
  rondo_status status = play(&w);
  for (int rank = 0; w.hosts && rank < w.t->nodes; rank++) {
    control_clear(&w.hosts[rank].control);
    free(w.hosts[rank].program.outgoing);
  }
  for (int arc = 0; w.wires && arc < 2 * w.t->cables; arc++)
    frame_queue_clear(&w.wires[arc].frames);
  pool_free(&w.pool);
  rondo_topology_free(w.t);
  return status;
}
