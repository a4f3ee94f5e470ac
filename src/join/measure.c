/* Rates for cables whose ports state none. Each rank fills such cables for a moment, and a second
 * census gives all ranks all the figures.
 *
 * Plans are best where equal cables have equal figures, and a short measurement is rough. So
 * cables that come out close to each other are given one figure. */
#include "join/discovery.h"

#include "base/util.h"
#include "join/exercise.h"
#include "os/system.h"

#include <math.h>
#include <string.h>

#define SENDING_TIME 0.2
#define CLOSE_SHARE 0.7

struct trial {
  struct exercise *exercises; /* by wire */
  rondo_status status;
  char failure[ERROR_TEXT_SIZE];
};

static bool lacks_rate(const rondo_topology *t, int cable) {
  return t->rates[cable] == 0 && !cable_is_inside_host(t, cable);
}

static void on_connected(void *context, int wire, enum channel channel, int fd) {
  struct trial *trial = context;
  if (channel == CHANNEL_DATA)
    trial->exercises[wire].fd = fd;
  else
    descriptor_close(&fd);
}

static void on_failed(void *context, rondo_status status) {
  struct trial *trial = context;
  if (trial->status == RONDO_OK) {
    trial->status = status;
    snprintf(trial->failure, sizeof trial->failure, "%s", rondo_last_error());
  }
}

static rondo_status exercise_wires(const struct wiring_plan *plan, struct trial *trial) {
  static const struct lender nobody;
  wiring_connect(plan,
                 &(struct wiring_client){trial, on_connected, on_failed, -1, .lender = &nobody});
  rondo_status status = trial->status == RONDO_OK
                            ? exercise_all(trial->exercises, plan->wire_count, plan->timeout)
                            : FAIL(trial->status, "%s", trial->failure);
  for (int i = 0; i < plan->wire_count; i++)
    descriptor_close(&trial->exercises[i].fd);
  return status;
}

static rondo_status measure_own(struct pool *pool, const struct job *job, struct seat *seat) {
  const rondo_topology *t = job->topology;
  struct wiring_plan plan = job->wiring;
  struct wire *wires = POOL_NEW(pool, struct wire, plan.wire_count);
  struct trial trial = {.exercises = POOL_NEW(pool, struct exercise, plan.wire_count)};
  TRY(pool_status(pool));
  int count = 0;
  for (int port = 0; port < plan.wire_count && count < RECORD_MOST_FINDINGS; port++) {
    if (!lacks_rate(t, plan.wires[port].cable))
      continue;
    wires[count] = plan.wires[port];
    trial.exercises[count] = (struct exercise){
        .fd = -1, .sends_first = plan.rank < wires[count].peer, .sending_time = SENDING_TIME};
    seat->findings[count++].arc = port_arc(t, plan.rank, port);
  }
  plan.wires = wires;
  plan.wire_count = count;
  if (count > 0)
    TRY(exercise_wires(&plan, &trial));
  for (int i = 0; i < count; i++)
    seat->findings[i].bits_per_second = (uint64_t)(8 * trial.exercises[i].rate);
  seat->finding_count = count;
  return RONDO_OK;
}

/* Noise only ever slows a measurement, so the better direction counts. */
static void collect(const struct roster *roster, int cables, double *measured) {
  for (int machine = 0; machine < roster->machine_count; machine++) {
    const struct record *r = roster->machines[machine];
    for (const struct finding *f = r->findings; f < r->findings + r->finding_count; f++)
      if (f->arc / 2 < (uint32_t)cables)
        measured[f->arc / 2] = MAX(measured[f->arc / 2], (double)f->bits_per_second / 8);
  }
}

static double round_to_three_digits(double bytes_per_second) {
  uint64_t bits = (uint64_t)(8 * bytes_per_second), unit = 1;
  while (bits / unit >= 1000)
    unit *= 10;
  return (double)(bits - bits % unit) / 8;
}

/* The fastest cable that is left gives its figure to all that are close to it. */
static void assign(rondo_topology *t, double *measured) {
  for (;;) {
    double fastest = 0;
    for (int cable = 0; cable < t->cables; cable++)
      fastest = MAX(fastest, measured[cable]);
    if (fastest == 0)
      return;
    for (int cable = 0; cable < t->cables; cable++)
      if (measured[cable] >= CLOSE_SHARE * fastest) {
        t->rates[cable] = round_to_three_digits(fastest);
        measured[cable] = 0;
      }
  }
}

rondo_status discovery_measure(struct job *job) {
  rondo_topology *t = job->topology;
  bool is_needed = false;
  for (int cable = 0; cable < t->cables; cable++)
    is_needed |= lacks_rate(t, cable);
  if (!is_needed)
    return RONDO_OK;

  SCOPED_POOL(pool);
  double *measured = POOL_NEW(&pool, double, t->cables);
  struct canvass_plan plan = discovery_follow_up(job, CANVASS_RATES, INFINITY);
  TRY(measure_own(&pool, job, &plan.seat));
  plan.deadline = clock_now() + job->wiring.timeout;
  struct canvass canvass;
  TRY(canvass_run(&pool, &plan, &canvass));
  if (!canvass.is_decided)
    return FAIL(RONDO_TIMEOUT,
                "only %d of the %d ranks came back from measuring their cables; RONDO_BANDWIDTH "
                "states a rate instead",
                canvass.roster.rank_count, t->nodes);
  collect(&canvass.roster, t->cables, measured);
  assign(t, measured);
  if (t->hosts)
    memcpy(t->hosts->rates, t->rates, t->hosts->cables * sizeof *t->rates);
  return RONDO_OK;
}
