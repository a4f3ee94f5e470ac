/* Measures every cable, by running small schedules of its own on the ordinary engine.
 *
 * The cables take turns in rounds in which no rank has two, so that none is slowed by its
 * neighbours. Latency is half a round trip of one byte. The rate is that of both directions at
 * once, from the extra time that three times the data takes; that cancels the latency, and any
 * burst that a rate limiter lets through.
 *
 * A machine's limit is measured in the same way, with all its cables at once, each of which gets
 * data in proportion to its rate. The machines take turns. A trial in which a core set the pace
 * says nothing of the machine. */
#include "base/util.h"
#include "comm/request.h"
#include "os/processor_time.h"
#include "os/system.h"

#include <rondo/doctor.h>

#include <math.h>
#include <string.h>

enum { ROUND_TRIPS = 50, REPEATS = 3, FIRST_BYTES = 16 << 10, MOST_BYTES = 16 << 20, NONE = -1 };

#define LONG_ENOUGH 0.04

/* Before each timing, so that all find a rate limiter in the same state. */
#define REST 0.025

/* Seconds, each the most of any rank in a trial. */
struct trial_time {
  double elapsed, working;
};

/* A round has several trials at once: each of one cable, or of all the cables of one machine. It is
 * known by its first cable. A rank takes part in one at most. */
struct cable_timing {
  rondo_comm *comm;
  int trial;                /* this rank's; or NONE */
  double *parts;            /* by cable: its part of the bytes of this rank's trial */
  char *buffer;             /* for both directions of the largest exchange */
  struct trial_time *times; /* by trial */
  struct transfer *transfers;
  bool meters_threads;
};

/* Leaves every rank with the largest of each element. */
static rondo_status share_largest(rondo_comm *comm, void *values, size_t count, rondo_type type) {
  return request_run(comm, &(struct arguments){RONDO_ALLREDUCE, values, values, count, type,
                                               RONDO_MAX, .purpose = CALL_CALIBRATE});
}

/* Each way once if `steps` is 1, and otherwise back and forth. Both ends of a cable put its data at
 * the same place, and so deal it out to their shards alike. */
static rondo_status make_program(const struct cable_timing *s, size_t bytes, int steps,
                                 struct program *program) {
  const rondo_topology *t = s->comm->topology;
  int rank = rondo_rank(s->comm);
  size_t count = 0, start = 0;
  for (int cable = 0; cable < t->cables; cable++) {
    size_t part = (size_t)(s->parts[cable] * (double)bytes);
    bool is_own = arc_tail(t, 2 * cable) == rank || arc_head(t, 2 * cable) == rank;
    for (int i = 0; is_own && part > 0 && i < MAX(steps, 2); i++)
      s->transfers[count++] =
          (struct transfer){start + (steps == 1 ? i * part : 0), part, steps == 1 ? 0 : i,
                            2 * cable + i % 2, .action = ACTION_COPY};
    start += 2 * part;
  }
  struct schedule schedule = {t, call_on_buffer(RONDO_ALLREDUCE, t->nodes, 0, 2 * bytes, 1),
                              .transfers = {s->transfers, count, count}};
  schedule.call.shards = shards_for_call(&s->comm->shard_setup, &schedule.call);
  return program_build(&schedule, rank, true, program);
}

static rondo_status run_program(const struct cable_timing *s, const struct program *program,
                                struct trial_time *own) {
  struct processor_meter meter = {.polling_clock = rondo_polling_time};
  if (s->meters_threads)
    processor_meter_resume(&meter);
  double start = clock_now();
  rondo_status status =
      request_run(s->comm, &(struct arguments){RONDO_BARRIER, .recv = s->buffer,
                                               .purpose = CALL_CALIBRATE, .program = program});
  own->elapsed = clock_now() - start;
  if (s->meters_threads)
    processor_meter_pause(&meter);
  struct processor_time processor;
  if (processor_meter_finish(&meter, 1, &processor) != RONDO_OK)
    return comm_fail(s->comm, RONDO_NO_MEMORY);
  own->working = processor.working;
  return status;
}

static rondo_status time_program(struct cable_timing *s, const struct program *program, double rest,
                                 struct trial_time *time) {
  size_t trials = s->comm->topology->cables;
  struct trial_time own;
  poll_for(NULL, 0, rest);
  TRY(request_run(s->comm, &(struct arguments){RONDO_BARRIER, .purpose = CALL_CALIBRATE}));
  TRY(run_program(s, program, &own));
  memset(s->times, 0, trials * sizeof *s->times);
  if (s->trial != NONE)
    s->times[s->trial] = own;
  TRY(share_largest(s->comm, s->times, trials * sizeof own / sizeof(double), RONDO_F64));
  if (s->trial != NONE)
    *time = s->times[s->trial];
  return RONDO_OK;
}

/* The least of several times, since noise only adds. All ranks of a trial get the same. */
static rondo_status measure(struct cable_timing *s, size_t bytes, int steps, int repeats,
                            struct trial_time *least) {
  struct program program;
  *least = (struct trial_time){.elapsed = INFINITY};
  rondo_status status = make_program(s, bytes, steps, &program);
  if (status != RONDO_OK)
    return comm_fail(s->comm, status);

  for (int i = 0; i < repeats && status == RONDO_OK; i++) {
    struct trial_time time = {.elapsed = INFINITY};
    status = time_program(s, &program, steps == 1 && repeats > 1 ? REST : 0, &time);
    if (time.elapsed < least->elapsed)
      *least = time;
  }
  program_free(&program);
  return status;
}

static rondo_status find_size(struct cable_timing *s, size_t *bytes) {
  *bytes = FIRST_BYTES;
  for (uint8_t any_grew = true; any_grew;) {
    struct trial_time time;
    TRY(measure(s, *bytes, 1, 1, &time));
    any_grew = time.elapsed < LONG_ENOUGH && *bytes < MOST_BYTES;
    *bytes <<= any_grew;
    TRY(share_largest(s->comm, &any_grew, 1, RONDO_U8));
  }
  return RONDO_OK;
}

static rondo_status measure_rate(struct cable_timing *s, double *rate, struct trial_time *large) {
  struct trial_time small;
  size_t bytes;
  TRY(find_size(s, &bytes));
  TRY(measure(s, bytes, 1, REPEATS, &small));
  TRY(measure(s, 3 * bytes, 1, REPEATS, large));
  *rate = s->trial == NONE
              ? 0
              : 2 * (double)bytes / MAX(large->elapsed - small.elapsed, large->elapsed / 2);
  return RONDO_OK;
}

static rondo_status begin(struct cable_timing *s, struct pool *pool, rondo_comm *comm) {
  const rondo_topology *t = comm->topology;
  *s = (struct cable_timing){
      comm,
      NONE,
      POOL_NEW(pool, double, t->cables),
      POOL_NEW(pool, char, 6 * (size_t)MOST_BYTES),
      POOL_NEW(pool, struct trial_time, t->cables),
      .transfers =
          POOL_NEW(pool, struct transfer, 2 * MAX(ROUND_TRIPS, topology_degree(t, comm->rank)))};
  if (pool->failed)
    return comm_fail(comm, FAIL_NO_MEMORY());
  return request_run(comm, &(struct arguments){RONDO_BARRIER, .purpose = CALL_CALIBRATE,
                                               .sets_up_shards = t->cables > 0});
}

static void clear_round(struct cable_timing *s, bool *busy) {
  const rondo_topology *t = s->comm->topology;
  memset(busy, 0, t->nodes * sizeof *busy);
  memset(s->parts, 0, t->cables * sizeof *s->parts);
  s->trial = NONE;
}

/* ---- Cables ---- */

/* Takes cables that have no figure yet and share no rank. Returns whether there were any. */
static bool choose_cables(struct cable_timing *s, bool *done, bool *busy) {
  const rondo_topology *t = s->comm->topology;
  bool any = false;
  clear_round(s, busy);
  for (int cable = 0; cable < t->cables; cable++) {
    int a = arc_tail(t, 2 * cable), b = arc_head(t, 2 * cable);
    if (done[cable] || busy[a] || busy[b])
      continue;
    any = done[cable] = busy[a] = busy[b] = true;
    if (a == rondo_rank(s->comm) || b == rondo_rank(s->comm)) {
      s->trial = cable;
      s->parts[cable] = 1;
    }
  }
  return any;
}

rondo_status rondo_calibrate_cables(rondo_comm *comm, double *latencies, double *bandwidths,
                                    int *had_busy_core) {
  NEED(comm, latencies, bandwidths, had_busy_core);
  const rondo_topology *t = comm->topology;
  SCOPED_POOL(pool);
  struct cable_timing s;
  bool *done = POOL_NEW(&pool, bool, t->cables), *busy = POOL_NEW(&pool, bool, t->nodes);
  TRY(begin(&s, &pool, comm));
  memset(latencies, 0, t->cables * sizeof *latencies);
  memset(bandwidths, 0, t->cables * sizeof *bandwidths);
  memset(had_busy_core, 0, t->cables * sizeof *had_busy_core);
  s.meters_threads = true;
  while (choose_cables(&s, done, busy)) {
    struct trial_time trips, exchange;
    double rate;
    TRY(measure(&s, 1, 2 * ROUND_TRIPS, REPEATS, &trips));
    TRY(measure_rate(&s, &rate, &exchange));
    if (s.trial != NONE) {
      latencies[s.trial] = trips.elapsed / (2 * ROUND_TRIPS);
      bandwidths[s.trial] = rate;
      had_busy_core[s.trial] = is_held_back_by_core(exchange.working, exchange.elapsed);
    }
  }
  TRY(share_largest(comm, latencies, t->cables, RONDO_F64));
  TRY(share_largest(comm, had_busy_core, t->cables, RONDO_I32));
  return share_largest(comm, bandwidths, t->cables, RONDO_F64);
}

rondo_status rondo_calibrate(rondo_comm *comm, double *latencies, double *bandwidths) {
  NEED(comm, latencies, bandwidths);
  SCOPED_POOL(pool);
  int *had_busy_core = POOL_NEW(&pool, int, comm->topology->cables);
  if (pool.failed)
    return comm_fail(comm, FAIL_NO_MEMORY());
  return rondo_calibrate_cables(comm, latencies, bandwidths, had_busy_core);
}

/* ---- Machines ---- */

struct machine_trials {
  const double *bandwidths;
  int *machine_of_rank, count;
  struct machine_trial {
    int first_cable, cables; /* of those that leave it */
    double cables_rate;
    int stated_limit;
    bool is_settled;
  } * machines;
  bool *busy; /* by machine */
};

static bool leaves(const struct machine_trials *m, const rondo_topology *t, int arc, int machine) {
  return m->machine_of_rank[arc_tail(t, arc)] == machine &&
         m->machine_of_rank[arc_head(t, arc)] != machine;
}

/* A lone cable's own rate shows its machine's limit. */
static void survey_machines(struct machine_trials *m, const rondo_topology *t) {
  m->count = topology_number_machines(t, m->machine_of_rank);
  for (int arc = 0; arc < 2 * t->cables; arc++) {
    int machine = m->machine_of_rank[arc_tail(t, arc)], limit = limit_of_arc(&t->limits, arc);
    struct machine_trial *own = &m->machines[machine];
    if (!leaves(m, t, arc, machine))
      continue;
    if (own->cables++ == 0)
      *own = (struct machine_trial){arc_cable(arc), 1, .stated_limit = limit};
    own->cables_rate += m->bandwidths[arc_cable(arc)];
    own->is_settled |= limit != own->stated_limit;
  }
  for (int machine = 0; machine < m->count; machine++)
    m->machines[machine].is_settled |= m->machines[machine].cables < 2;
}

static bool has_busy_neighbour(const struct machine_trials *m, const rondo_topology *t,
                               int machine) {
  for (int arc = 0; arc < 2 * t->cables; arc++)
    if (leaves(m, t, arc, machine) && m->busy[m->machine_of_rank[arc_head(t, arc)]])
      return true;
  return false;
}

static void start_trial(struct cable_timing *s, struct machine_trials *m, int machine) {
  const rondo_topology *t = s->comm->topology;
  struct machine_trial *trial = &m->machines[machine];
  int own = m->machine_of_rank[rondo_rank(s->comm)];
  bool was_busy = m->busy[own];
  trial->is_settled = m->busy[machine] = true;
  for (int arc = 0; arc < 2 * t->cables; arc++)
    m->busy[m->machine_of_rank[arc_head(t, arc)]] |= leaves(m, t, arc, machine);
  if (was_busy || !m->busy[own])
    return;
  s->trial = trial->first_cable;
  for (int arc = 0; arc < 2 * t->cables; arc++)
    if (leaves(m, t, arc, machine))
      s->parts[arc_cable(arc)] = m->bandwidths[arc_cable(arc)] / trial->cables_rate;
}

/* Takes machines that have no figure yet and share no neighbour. Returns whether there were any. */
static bool choose_machines(struct cable_timing *s, struct machine_trials *m, bool *takes_own) {
  bool any = *takes_own = false;
  clear_round(s, m->busy);
  for (int machine = 0; machine < m->count; machine++) {
    if (m->machines[machine].is_settled || m->busy[machine] ||
        has_busy_neighbour(m, s->comm->topology, machine))
      continue;
    start_trial(s, m, machine);
    any = true;
    *takes_own |= machine == m->machine_of_rank[rondo_rank(s->comm)];
  }
  return any;
}

rondo_status rondo_calibrate_limits(rondo_comm *comm, const double *bandwidths, double *limits,
                                    const char **obstacles) {
  NEED(comm, bandwidths, limits, obstacles);
  const rondo_topology *t = comm->topology;
  for (int cable = 0; cable < t->cables; cable++)
    if (!(bandwidths[cable] > 0 && isfinite(bandwidths[cable])))
      return FAIL(RONDO_INVALID, "the bandwidth of cable %d is %g", cable, bandwidths[cable]);
  SCOPED_POOL(pool);
  struct cable_timing s;
  struct machine_trials m = {bandwidths, POOL_NEW(&pool, int, t->nodes),
                             .machines = POOL_NEW(&pool, struct machine_trial, t->nodes),
                             .busy = POOL_NEW(&pool, bool, t->nodes)};
  uint8_t *had_busy_core = POOL_NEW(&pool, uint8_t, t->nodes);
  TRY(begin(&s, &pool, comm));
  s.meters_threads = true;
  survey_machines(&m, t);
  memset(limits, 0, t->nodes * sizeof *limits);
  bool is_one_host = comm->job->has_one_machine;
  for (bool takes_own; !is_one_host && choose_machines(&s, &m, &takes_own);) {
    struct trial_time time;
    double rate;
    TRY(measure_rate(&s, &rate, &time));
    if (takes_own && is_held_back_by_core(time.working, time.elapsed))
      had_busy_core[comm->rank] = true;
    else if (takes_own &&
             rate < RONDO_SLOW_SHARE * m.machines[m.machine_of_rank[comm->rank]].cables_rate)
      limits[comm->rank] = rate;
  }
  TRY(share_largest(comm, had_busy_core, t->nodes, RONDO_U8));
  for (int rank = 0; rank < t->nodes; rank++)
    obstacles[rank] = is_one_host ? "all ranks are on one host"
                      : had_busy_core[rank]
                          ? "a core set the pace; free some cores, or raise RONDO_THREADS"
                          : NULL;
  return share_largest(comm, limits, t->nodes, RONDO_F64);
}
