#include "base/float_mode.h"
#include "base/util.h"
#include "join/discover/flooding_io.h"
#include "join/job/own_rank.h"
#include "join/job/steps.h"
#include "join/settings/variables.h"
#include "join/settings/warnings.h"
#include "os/system.h"
#include "protocol/discovery/cabling.h"
#include "protocol/discovery/phrases.h"

#include <rondo/discovery.h>

#include <string.h>

static rondo_status check_options(const rondo_options *o) {
  if (o->ranks == 0)
    return FAIL(RONDO_INVALID, "RONDO_CLUSTER=auto needs to know how many ranks to wait for; set "
                               "RONDO_SIZE, or give -n");
  if (o->local)
    return FAIL(
        RONDO_INVALID,
        "RONDO_LOCAL rehearses a cluster file, so it cannot be used with RONDO_CLUSTER=auto");
  if (o->rank < NO_RANK || o->rank >= o->ranks)
    return FAIL(RONDO_INVALID, "there is no rank %d among %d", o->rank, o->ranks);
  if (o->local_ranks > RECORD_MOST_RANKS)
    return FAIL(RONDO_TOO_LARGE, "discovery's limit is %d ranks a machine, not %d",
                RECORD_MOST_RANKS, o->local_ranks);
  if (o->port < 0 || o->port > UINT16_MAX)
    return FAIL(RONDO_INVALID, "there is no port %d", o->port);
  return RONDO_OK;
}

static rondo_status explain_timeout(const struct machine_map *map, const struct flooding_plan *plan,
                                    double timeout) {
  double spare = plan->deadline - clock_now();
  if (machine_map_is_full(map))
    return FAIL(RONDO_TIMEOUT,
                "discovery found all ranks, on %s, but they did not agree on the cabling within "
                "%g s; RONDO_CONNECT_TIMEOUT allows more time",
                describe_machines(map).text, timeout);
  if (plan->all_have_started && spare > 0)
    return FAIL(RONDO_TIMEOUT, "after %.1f s, %s", timeout - spare, describe_shortfall(map).text);
  return FAIL(RONDO_TIMEOUT, "after %g s (RONDO_CONNECT_TIMEOUT), %s", timeout,
              describe_shortfall(map).text);
}

/* A stated bandwidth is the only way to overrule a port. */
static void forget_rates(rondo_topology *t) {
  for (; t; t = t->hosts)
    memset(t->rates, 0, t->cables * sizeof *t->rates);
}

/* Such cables are not timed, since a plan that followed a timing would add in another order on
 * another day. */
static rondo_status remark_on_missing_rates(rondo_topology *t) {
  const rondo_topology *machines = t->hosts ? t->hosts : t;
  int count = 0;
  for (int cable = 0; cable < machines->cables; cable++)
    count += machines->rates[cable] == 0 && !cable_is_inside_host(machines, cable);
  if (count > 0)
    t->remark = pool_printf(&t->pool,
                            "%s%sthe ports of %d cable%s state no rate, so plans assume 1 Gbit/s; "
                            "set RONDO_BANDWIDTH, or RONDO_PROFILE to what rondo calibrate writes",
                            t->remark ? t->remark : "", t->remark ? ". Also, " : "", count,
                            count == 1 ? "" : "s");
  return pool_status(&t->pool);
}

static rondo_status map_lone_machine(struct pool *pool, int ranks, struct machine_map *map) {
  struct record *record = POOL_NEW(pool, struct record, 1);
  TRY(pool_status(pool));
  *record = (struct record){.job_size = ranks, .host = "localhost", .rank_count = ranks};
  memset(record->ranks, UNNUMBERED, sizeof record->ranks);
  return machine_map_make(pool, record, 1, 0, map);
}

static rondo_status ask_running_job(const rondo_options *o, double deadline, struct job *job) {
  rondo_status status =
      job->cabling_server.udp_port
          ? cabling_server_ask(&job->pool, &job->cabling_server, deadline, &job->found)
          : map_lone_machine(&job->pool, o->ranks, &job->found);
  if (status == RONDO_TIMEOUT)
    return FAIL(status,
                "cannot rejoin: in %g s (RONDO_CONNECT_TIMEOUT), %s; the secret, RONDO_JOB and "
                "RONDO_PORT must be the job's",
                job_connect_timeout(o), rondo_last_error());
  TRY(status);
  if (job->found.rank_count != o->ranks || !machine_map_is_full(&job->found))
    return FAIL(RONDO_MISMATCH, "the job began with %d ranks, but RONDO_SIZE is %d",
                job->found.rank_count, o->ranks);
  TRY(cabling_make(&job->found, 0, &job->topology, &job->rank));
  job->rank = o->rank; /* since the map does not say which machine this is */
  if (o->rank != NO_RANK)
    return RONDO_OK;
  return own_rank_find(job->topology, o->local_rank, MAX(o->local_ranks, 1), &job->rank);
}

static rondo_status flood(const rondo_options *o, const struct flooding_plan *plan,
                          struct job *job) {
  struct flooding_result found;
  TRY(flooding_io_run(&job->pool, plan, &found));
  job->found = found.map;
  if (!found.is_decided)
    return explain_timeout(&job->found, plan, job_connect_timeout(o));
  return cabling_make(&job->found, found.local_index, &job->topology, &job->rank);
}

/* cli/remote/remote.c sets it, to the identity in its machine's inventory. */
static bool launcher_is_here(void) {
  return variable_is("RONDO_LAUNCH_MACHINE", network_stack_id().text) ||
         variable_is("RONDO_LAUNCH_MACHINE", host_name().text);
}

rondo_status discovery_find(const rondo_options *options, struct job *job) {
  const rondo_options *o = options;
  TRY(check_options(o));
  struct flooding_plan plan = {.job = job->identity,
                               .udp_port = o->port ? o->port : JOB_DEFAULT_PORT,
                               .topic = TOPIC_CABLING,
                               .deadline = clock_now() + job_connect_timeout(o),
                               .is_alone = MAX(o->local_ranks, 1) >= o->ranks,
                               .warns = warnings_are_wanted(o) && !launcher_has_discovered(),
                               .all_have_started = launcher_has_started_all(),
                               .has_launcher = launcher_is_here(),
                               .info = {o->rank, o->local_rank, .job_size = o->ranks}};
  bool has_secret;
  TRY(job_read_key(o, !plan.is_alone, &plan.key, &has_secret));
  flooding_io_derive_key(&plan, "rejoin", job->cabling_server.key.bytes,
                         sizeof job->cabling_server.key.bytes);
  job->cabling_server.udp_port = plan.is_alone ? 0 : plan.udp_port;
  job->cabling_server.map = &job->found;
  rondo_status status = o->rejoin ? ask_running_job(o, plan.deadline, job) : flood(o, &plan, job);
  sodium_memzero(&plan.key, sizeof plan.key);
  TRY(status);
  if (o->bandwidth > 0)
    forget_rates(job->topology);
  return o->bandwidth > 0 || o->profile ? RONDO_OK : remark_on_missing_rates(job->topology);
}

static void report_ports(const struct machine_map *map, rondo_port_function *report,
                         void *context) {
  FOR_EACH_MAPPED_PORT(p, map) {
    const struct port_record *record = machine_map_port(map, p);
    struct phrase finding;
    rondo_port port = {.host = map->machines[p.machine]->host,
                       .name = record->name,
                       .use = describe_use(map, p, &finding),
                       .finding = finding.text,
                       .mtu = (int)record->mtu,
                       .bytes_per_second = (double)record->bits_per_second / 8};
    report(&port, context);
  }
}

rondo_status rondo_discover(const rondo_options *options, rondo_port_function *report,
                            void *context, rondo_topology **topology, int *rank) {
  DEFAULT_FLOAT_MODE();
  NEED(topology, rank);
  rondo_options own;
  TRY(job_take_options(options, &own));
  own.cluster = "auto";
  own.topology = own.hostfile = NULL;
  own.rejoin = false;
  struct job job = {0};
  rondo_status status = job_read(&own, &job);
  if (report)
    report_ports(&job.found, report, context);
  if (status == RONDO_OK) {
    job.topology->base_port = own.port;
    *topology = job.topology;
    *rank = job.rank;
    job.topology = NULL;
  }
  job_free(&job);
  return status;
}
