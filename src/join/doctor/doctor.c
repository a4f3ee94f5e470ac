/* Connects a rank as a job would, but goes on past bad cables, and then fills the good ones. */
#include "base/float_mode.h"
#include "base/util.h"
#include "join/connect/connect_all.h"
#include "join/discover/flooding_io.h"
#include "join/doctor/neighbour_probe.h"
#include "join/doctor/rdma_test.h"
#include "join/doctor/speed_test.h"
#include "join/job/job.h"
#include "link/tcp.h"
#include "os/ports.h"
#include "os/system.h"
#include "protocol/discovery/repairs.h"

#include <rondo/doctor.h>

#include <math.h>
#include <string.h>

/* Beyond the connect timeout, for which a neighbour may wait on a bad cable of its own. */
#define GRACE 10.0

#define SENDING_TIME 0.7

/* A rank with a dead cable waits out the connect timeout, and then fills its other cables. */
#define TIME_TO_FILL 6.0
#define LEAST_WAIT 3.0

struct cable_failure {
  rondo_status status;
  const char *text; /* if the status is not RONDO_OK */
};

/* In bytes a second. Above this, an encrypted link may be held back by a core, and not its cable.
 */
#define SURELY_ENCRYPTED_RATE 125e6

/* Of their stated rates. A DGX Spark with both sockets in use reaches a quarter. */
#define LEAST_SHARE_OF_A_MACHINE 0.2

struct doctor {
  struct pool *pool;
  const struct job *job;
  struct neighbour_probe probe;
  /* By port. */
  struct cable_test *speed_tests;
  struct cable_failure *failures;
  struct link **spare_links; /* for the test of RDMA */
  struct rdma_finding *rdma;
  struct device *devices; /* that the routes send it by */
  bool *is_encrypted;

  struct cable_failure general; /* of no one cable */
  port_list traffic;            /* with the bytes of the speed tests alone */
};

static void note(struct doctor *d, struct cable_failure *failure, rondo_status status) {
  if (failure->status == RONDO_OK)
    *failure = (struct cable_failure){status, pool_printf(d->pool, "%s", rondo_last_error())};
}

static void on_connected(void *context, const struct attempt *a) {
  struct doctor *d = context;
  int port = a->dial.port;
  d->is_encrypted[port] |= a->link->is_encrypted;
  if (a->dial.channel == CHANNEL_DATA && d->failures[port].status == RONDO_OK)
    d->speed_tests[port].link = a->link;
  else if (a->dial.channel == CHANNEL_RELAY && d->failures[port].status == RONDO_OK)
    d->spare_links[port] = a->link;
  else
    link_close(&(struct link *){a->link});
}

static void on_failed(void *context, rondo_status status) {
  struct doctor *d = context;
  note(d, &d->general, status);
}

static void on_lost(void *context, int port, rondo_status status) {
  struct doctor *d = context;
  link_close(&d->speed_tests[port].link);
  link_close(&d->spare_links[port]);
  note(d, &d->failures[port], status);
}

static rondo_status measure(struct doctor *d) {
  const struct connect_plan *plan = &d->job->connect_plan;
  for (int i = 0; i < plan->cable_count; i++) {
    struct cable_test *e = &d->speed_tests[i];
    if (e->link)
      d->devices[i] = tcp_device(e->link->fd);
    e->own.mtu = device_mtu(&d->devices[i]);
    e->sending_time = SENDING_TIME;
    e->sends_first = plan->rank < plan->cables[i].peer;
  }
  port_list before;
  ports_list(d->pool, &before); /* a sandbox may hide them, and then no detour is found */
  for (int i = 0; i < plan->cable_count; i++)
    d->speed_tests[i].own.share = rate_share_of(d->job, &before, d->devices, i);
  TRY(speed_tests_run(d->speed_tests, plan->cable_count, plan->timeout + GRACE));
  ports_list(d->pool, &d->traffic);
  for (struct port_facts *t = d->traffic.items; t < d->traffic.items + d->traffic.count; t++)
    for (const struct port_facts *b = before.items; b < before.items + before.count; b++)
      if (device_equals(t->device, b->device)) {
        t->bytes[INWARD] -= b->bytes[INWARD];
        t->bytes[OUTWARD] -= b->bytes[OUTWARD];
        t->damaged_frames -= b->damaged_frames;
      }
  return pool_status(d->pool);
}

/* ---- Whether a cable's data went by that cable ---- */

static double bytes_moved(const struct cable_test *e, enum traffic_direction way) {
  return (double)(way == INWARD ? e->received : e->acknowledged);
}

/* What a device's counter shows beyond the data of the cables that should use it. */
static double surplus(const struct doctor *d, const struct port_facts *t,
                      enum traffic_direction way) {
  double bytes = (double)t->bytes[way];
  for (int i = 0; i < d->job->connect_plan.cable_count; i++)
    if (device_equals(d->devices[i], t->device))
      bytes -= bytes_moved(&d->speed_tests[i], way);
  return bytes;
}

/* Some drivers count late. So bytes that one device lacks must also have turned up on another. */
static const struct device *find_other_carrier(const struct doctor *d, int port,
                                               enum traffic_direction way) {
  double half = bytes_moved(&d->speed_tests[port], way) / 2;
  const struct device *carrier = NULL;
  bool is_lacking = false;
  for (const struct port_facts *t = d->traffic.items; t < d->traffic.items + d->traffic.count; t++)
    if (device_equals(t->device, d->devices[port]))
      is_lacking = surplus(d, t, way) < -half;
    else if (surplus(d, t, way) > half)
      carrier = &t->device;
  return is_lacking ? carrier : NULL;
}

/* Behind a switch one device serves several neighbours, but then with the same address. */
static const struct cable_plan *find_intended_cable(const struct doctor *d, int port) {
  const struct connect_plan *plan = &d->job->connect_plan;
  const struct probed_port *ports = d->probe.ports;
  struct device used = d->devices[port];
  bool is_misrouted = *ports[port].device.name && !device_equals(ports[port].device, used);
  for (int i = 0; *used.name && i < plan->cable_count; i++) {
    bool is_twin = i < port && plan->cables[i].peer == plan->cables[port].peer &&
                   device_equals(d->devices[i], used);
    if (is_twin || (is_misrouted && device_equals(ports[i].device, used)))
      return &plan->cables[i];
  }
  return NULL;
}

/* Or NULL. */
static const char *find_detour(const struct doctor *d, int port) {
  const struct cable_plan *other = find_intended_cable(d, port);
  if (other)
    return pool_printf(d->pool, "the routes send its data by %s, which is cable %d's port",
                       d->devices[port].name, other->number);
  for (int way = 0; way < DIRECTIONS; way++) {
    const struct device *carrier = find_other_carrier(d, port, way);
    if (carrier)
      return pool_printf(d->pool,
                         "its data %s by %s, not %s; see the routes at both ends, and where two "
                         "ports hear each other arp_ignore",
                         way == INWARD ? "arrives" : "leaves", carrier->name,
                         d->devices[port].name);
  }
  return NULL;
}

/* ---- Verdicts ---- */

static uint64_t damaged_frames(const struct doctor *d, int port) {
  for (size_t i = 0; i < d->traffic.count; i++)
    if (device_equals(d->traffic.items[i].device, d->devices[port]))
      return d->traffic.items[i].damaged_frames;
  return 0;
}

static bool has_stated_rate(const struct doctor *d, int cable) {
  return d->job->rates_are_stated || rondo_cable_rate(d->job->topology, cable) > 0;
}

/* Cables go bad one at a time, and then damage frames or carry next to nothing. So if all of a
 * rank's carry much the same share of their stated rates, a machine is what holds them back. */
static bool all_fall_short_alike(const struct doctor *d) {
  const struct connect_plan *plan = &d->job->connect_plan;
  double least = INFINITY, most = 0;
  int count = 0;
  for (int port = 0; port < plan->cable_count; port++) {
    int cable = plan->cables[port].number;
    if (plan->cables[port].shares_memory || d->speed_tests[port].rate == 0)
      continue;
    if (!has_stated_rate(d, cable) || damaged_frames(d, port) > 0)
      return false;
    double share = d->speed_tests[port].rate / arc_rate(&d->job->network, 2 * cable);
    least = MIN(least, share);
    most = MAX(most, share);
    count++;
  }
  return count > 1 && least >= LEAST_SHARE_OF_A_MACHINE && least >= RONDO_SLOW_SHARE * most;
}

/* Returns whether a limit that nobody has stated holds the cable back. */
static bool judge_rate(const struct doctor *d, int port, rondo_checkup *c) {
  double expected = 0;
  for (int i = 0; i < d->job->connect_plan.cable_count; i++)
    expected = MAX(expected, d->speed_tests[i].rate);
  bool is_stated = has_stated_rate(d, c->cable);
  if (is_stated)
    expected = arc_rate(&d->job->network, 2 * c->cable);
  if (d->is_encrypted[port])
    expected = MIN(expected, SURELY_ENCRYPTED_RATE);
  const struct cable_test *e = &d->speed_tests[port];
  struct rate_share share = lesser_share(e->own.share, e->far.share);
  bool looks_slow = c->bytes_per_second < RONDO_SLOW_SHARE * expected;
  expected = MIN(expected, share.rate);
  char rate[32], usual[32];
  rondo_format_rate(c->bytes_per_second, rate, sizeof rate);
  rondo_format_rate(expected, usual, sizeof usual);
  bool falls_short = c->bytes_per_second < RONDO_SLOW_SHARE * expected;
  bool is_held = falls_short && all_fall_short_alike(d);
  c->health = falls_short && !is_held ? RONDO_CABLE_SLOW : RONDO_CABLE_OK;
  c->finding = pool_printf(d->pool, c->health == RONDO_CABLE_OK ? "%s" : "%s, but %s %s", rate,
                           is_stated ? "it should do" : "this rank's best does", usual);
  if (c->finding && is_held)
    c->finding =
        pool_printf(d->pool,
                    "%s of the expected %s; this rank's cables all fall short alike, so the "
                    "limit is most likely a machine's",
                    c->finding, usual);
  else if (c->finding && looks_slow && c->health == RONDO_CABLE_OK)
    c->finding = pool_printf(d->pool, "%s; %s", c->finding,
                             share.cause == CAUSE_MACHINE_LIMIT
                                 ? "a machine's limit allows no more, with all cables in use"
                                 : "one core does this test, and rondo bench may reach more");
  if (c->finding && damaged_frames(d, port) > 0)
    c->finding =
        pool_printf(d->pool, "%s; %s counted damaged frames", c->finding, d->devices[port].name);
  if (c->finding && d->is_encrypted[port])
    c->finding = pool_printf(d->pool, "%s; it is encrypted, which %s", c->finding,
                             c->health == RONDO_CABLE_OK ? "may limit that rate (RONDO_ENCRYPT)"
                                                         : "may be the cause (RONDO_ENCRYPT)");
  /* TCP keeps to the smaller, so the cable works. */
  if (c->finding && e->own.mtu > 0 && e->far.mtu > 0 && e->own.mtu != e->far.mtu)
    c->finding = pool_printf(d->pool, "%s; the MTU is %d on %s, but %d at the other end",
                             c->finding, (int)e->own.mtu, d->devices[port].name, (int)e->far.mtu);
  return is_held;
}

/* A job that does not ask for RDMA does not need it to work. */
static void judge_rdma(const struct doctor *d, int port, rondo_checkup *c) {
  static const char *const words[] = {
      [RDMA_ABSENT] = "no RDMA: ", [RDMA_FAILS] = "RDMA fails: ", [RDMA_WORKS] = "it passes "};
  const struct rdma_finding *f = &d->rdma[port];
  bool is_wanted = d->job->connect_plan.rdma;
  if (c->finding && (is_wanted || f->result != RDMA_ABSENT))
    c->finding = pool_printf(d->pool, "%s; %s%s", c->finding, words[f->result], f->text);
  if (is_wanted && f->result == RDMA_FAILS)
    c->health = RONDO_CABLE_DOWN;
}

static void judge_stall(const struct doctor *d, int port, rondo_checkup *c) {
  const struct cable_test *e = &d->speed_tests[port];
  c->health = RONDO_CABLE_DOWN;
  c->finding = "it connected, and then its data stopped";
  if (e->own.mtu > 0)
    c->finding = pool_printf(d->pool,
                             "small frames pass but large ones do not: the MTU is %d on %s and %d "
                             "at the other end; lower both to what the cable carries",
                             (int)e->own.mtu, d->devices[port].name, (int)e->far.mtu);
}

static void judge_failure(const struct doctor *d, int port, rondo_checkup *c) {
  const struct cable_failure *t =
      d->failures[port].status == RONDO_OK ? &d->general : &d->failures[port];
  const struct probed_port *probed = &d->probe.ports[port];
  c->finding = t->text ? t->text : "it connected, but carried no data";
  c->health = t->status == RONDO_MISMATCH  ? RONDO_CABLE_REFUSED
              : t->status == RONDO_INVALID ? RONDO_CABLE_MISWIRED
                                           : RONDO_CABLE_DOWN;
  if (c->health != RONDO_CABLE_DOWN || !probed->index)
    return;
  const char *name = probed->device.name;
  if (device_is_down(&probed->device)) {
    c->finding = pool_printf(d->pool, "%s is switched off or has no carrier", name);
  } else if (probed->heard_cable >= 0 && probed->heard_cable != c->cable) {
    c->health = RONDO_CABLE_MISWIRED;
    c->finding = pool_printf(d->pool, "%s leads to rank %d's socket for cable %d", name,
                             probed->heard_rank, probed->heard_cable);
  } else {
    c->finding =
        pool_printf(d->pool, "%s has a carrier%s, but %s", name,
                    probed->heard_cable >= 0 ? " and leads to the right place" : "", c->finding);
  }
}

static rondo_checkup judge(const struct doctor *d, int port, bool *is_held_by_machine) {
  const struct cable_plan *cable = &d->job->connect_plan.cables[port];
  const struct cable_test *e = &d->speed_tests[port];
  rondo_checkup c = {d->job->rank, cable->peer, cable->number, .bytes_per_second = e->rate};
  const char *detour = e->rate > 0 ? find_detour(d, port) : NULL;
  if (e->stalled) {
    judge_stall(d, port, &c);
  } else if (detour) {
    c.health = RONDO_CABLE_MISWIRED;
    c.finding = detour;
  } else if (e->rate > 0) {
    *is_held_by_machine = judge_rate(d, port, &c);
    judge_rdma(d, port, &c);
  } else {
    judge_failure(d, port, &c);
  }
  return c;
}

/* Adds a checkup to this rank's findings, unless there is no room. */
static void add_finding(const struct doctor *d, int port, const rondo_checkup *checkup,
                        bool is_held_by_machine, struct rank_entry *info) {
  const struct cable_plan *w = &d->job->connect_plan.cables[port];
  bool is_inside = address_is_loopback(w->far) || w->shares_memory;
  if ((is_inside && checkup->health == RONDO_CABLE_OK) ||
      info->finding_count == RECORD_MOST_FINDINGS)
    return;
  struct cable_finding *f = &info->findings[info->finding_count++];
  *f = (struct cable_finding){.bits_per_second = (uint64_t)(8 * checkup->bytes_per_second),
                              .arc = port_arc(d->job->topology, d->job->rank, port),
                              .health = checkup->health,
                              .drops_large_frames = d->speed_tests[port].stalled,
                              .is_held_by_machine = is_held_by_machine};
  const struct device *meant = &d->probe.ports[port].device;
  if (!is_inside)
    snprintf(f->port, sizeof f->port, "%s", *meant->name ? meant->name : d->devices[port].name);
}

static rondo_status examine(const struct job *job, rondo_checkup_function *report, void *context,
                            struct rank_entry *findings) {
  SCOPED_POOL(pool);
  int cables = job->connect_plan.cable_count;
  struct doctor d = {.pool = &pool,
                     .job = job,
                     .speed_tests = POOL_NEW(&pool, struct cable_test, cables),
                     .failures = POOL_NEW(&pool, struct cable_failure, cables),
                     .spare_links = POOL_NEW(&pool, struct link *, cables),
                     .rdma = POOL_NEW(&pool, struct rdma_finding, cables),
                     .is_encrypted = POOL_NEW(&pool, bool, cables),
                     .devices = POOL_NEW(&pool, struct device, cables)};
  TRY(pool_status(&pool));
  TRY(neighbour_probe_start(&d.probe, &pool, &job->connect_plan));
  connect_all(&job->connect_plan,
              &(struct connect_caller){&d, on_connected, on_failed, -1, .lost = on_lost});
  rondo_status status = measure(&d);
  neighbour_probe_stop(&d.probe);
  if (status == RONDO_OK)
    status =
        rdma_test_run(&job->connect_plan, d.spare_links, job->connect_plan.timeout + GRACE, d.rdma);
  for (int i = 0; i < cables; i++) {
    link_close(&d.speed_tests[i].link);
    link_close(&d.spare_links[i]);
  }
  TRY(status);
  if (d.general.status != RONDO_OK && d.general.status != RONDO_MISMATCH)
    return FAIL(d.general.status, "%s", d.general.text);

  for (int i = 0; i < cables; i++) {
    bool is_held_by_machine = false;
    rondo_checkup checkup = judge(&d, i, &is_held_by_machine);
    TRY(pool_status(&pool));
    report(&checkup, context);
    add_finding(&d, i, &checkup, is_held_by_machine, findings);
  }
  return RONDO_OK;
}

/* The last step: all ranks pool what they found, by flooding, which also gets through cables that
 * are in the wrong ports. This rank began on its cables at `began_at`. */
static rondo_status check_cluster(const struct job *job, struct rank_entry info, double began_at,
                                  rondo_advice_function *advise, void *context,
                                  rondo_diagnosis *verdict) {
  SCOPED_POOL(pool);
  const struct connect_plan *c = &job->connect_plan;
  info.rank = job->rank;
  info.job_size = job->topology->nodes;
  /* On one machine, each rank may have made its own key, and only the job's name is common. */
  struct flooding_plan plan = {
      .key = c->shares_key ? (struct key){{0}} : c->key,
      .job = c->job ? c->job : job->identity,
      .udp_port = c->base_port,
      .topic = TOPIC_HEALTH,
      .deadline = MAX(began_at + c->timeout + TIME_TO_FILL, clock_now() + LEAST_WAIT),
      .is_alone = job->is_on_one_host,
      .needs_address = !job->is_on_one_host,
      .info = info};
  struct flooding_result found;
  rondo_status status = flooding_io_run(&pool, &plan, &found);
  advice_list list = {0};
  *verdict = RONDO_CLUSTER_UNKNOWN;
  if (status == RONDO_OK)
    TRY(repairs_list(&pool, &found.map, job->topology, job->found.machine_count > 0, &list,
                     verdict));
  else if (status != RONDO_NO_MEMORY) /* this rank's own findings still stand */
    VECTOR_PUSH(
        &pool, &list,
        (rondo_advice){.problem = pool_printf(&pool, "the ranks cannot pool their findings: %s",
                                              rondo_last_error())});
  else
    return status;
  TRY(pool_status(&pool));
  for (size_t i = 0; i < list.count; i++)
    advise(&list.items[i], context);
  return RONDO_OK;
}

static rondo_status check(const rondo_options *options, rondo_checkup_function *report,
                          rondo_advice_function *advise, void *context, rondo_diagnosis *verdict) {
  rondo_options own;
  TRY(job_take_options(options, &own));
  struct job job = {0};
  struct rank_entry findings = {0};
  rondo_status status = job_read(&own, &job);
  double began_at = clock_now();
  if (status == RONDO_OK)
    status = examine(&job, report, context, &findings);
  if (status == RONDO_OK && verdict)
    status = check_cluster(&job, findings, began_at, advise, context, verdict);
  job_free(&job);
  return status;
}

rondo_status rondo_check_cables(const rondo_options *options, rondo_checkup_function *report,
                                void *context) {
  DEFAULT_FLOAT_MODE();
  NEED(report);
  return check(options, report, NULL, context, NULL);
}

rondo_status rondo_check_cluster(const rondo_options *options, rondo_checkup_function *report,
                                 rondo_advice_function *advise, void *context,
                                 rondo_diagnosis *verdict) {
  DEFAULT_FLOAT_MODE();
  NEED(report, advise, verdict);
  return check(options, report, advise, context, verdict);
}
