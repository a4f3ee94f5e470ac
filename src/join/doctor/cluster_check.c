#include "join/doctor/cluster_check.h"

#include "base/util.h"
#include "join/job/discovery.h"
#include "os/address.h"
#include "os/system.h"
#include "protocol/discovery/repairs.h"

#include <string.h>

/* A rank with a dead cable waits out the connect timeout, and then fills its other cables. */
#define TIME_TO_FILL 6.0
#define LEAST_WAIT 3.0

void cluster_check_add_finding(const struct job *job, int port, const rondo_checkup *checkup,
                               const char *device, bool drops_large_frames,
                               struct rank_entry *info) {
  const struct cable_plan *w = &job->connect_plan.cables[port];
  bool is_inside = address_is_loopback(w->far) || w->shares_memory;
  if ((is_inside && checkup->health == RONDO_CABLE_OK) ||
      info->finding_count == RECORD_MOST_FINDINGS)
    return;
  struct cable_finding *f = &info->findings[info->finding_count++];
  *f = (struct cable_finding){.bits_per_second = (uint64_t)(8 * checkup->bytes_per_second),
                              .arc = port_arc(job->topology, job->rank, port),
                              .health = checkup->health,
                              .drops_large_frames = drops_large_frames};
  snprintf(f->port, sizeof f->port, "%s", is_inside ? "" : device);
}

rondo_status cluster_check_run(const struct job *job, const struct rank_entry *info,
                               double began_at, const struct cluster_check_client *client) {
  SCOPED_POOL(pool);
  double deadline =
      MAX(began_at + job->connect_plan.timeout + TIME_TO_FILL, clock_now() + LEAST_WAIT);
  struct flooding_plan plan = discovery_follow_up(job, TOPIC_HEALTH, deadline);
  plan.info.finding_count = info->finding_count;
  memcpy(plan.info.findings, info->findings, sizeof info->findings);
  struct flooding_result found;
  rondo_status status = flooding_io_run(&pool, &plan, &found);
  advice_list list = {0};
  *client->verdict = RONDO_CLUSTER_UNKNOWN;
  if (status == RONDO_OK)
    TRY(repairs_list(&pool, &found.map, job->topology, job->found.machine_count > 0, &list,
                     client->verdict));
  else if (status != RONDO_NO_MEMORY) /* this rank's own findings still stand */
    VECTOR_PUSH(
        &pool, &list,
        (rondo_advice){.problem = pool_printf(&pool, "the ranks cannot pool their findings: %s",
                                              rondo_last_error())});
  else
    return status;
  TRY(pool_status(&pool));
  for (size_t i = 0; i < list.count; i++)
    client->advise(&list.items[i], client->context);
  return RONDO_OK;
}
