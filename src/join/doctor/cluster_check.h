/* The doctor's last step: all ranks pool what they found, by flooding, which also gets through
 * cables that are in the wrong ports. */
#ifndef RONDO_JOIN_DOCTOR_CLUSTER_CHECK_H
#define RONDO_JOIN_DOCTOR_CLUSTER_CHECK_H

#include "join/discover/local_ranks.h"
#include "join/job/job.h"

#include <rondo/doctor.h>

struct cluster_check_client {
  rondo_advice_function *advise;
  void *context;
  rondo_verdict *verdict;
};

/* Adds a checkup of one of this rank's cables to its findings, unless there is no room. */
void cluster_check_add_finding(const struct job *job, int port, const rondo_checkup *checkup,
                               const char *device, bool drops_large_frames,
                               struct rank_entry *info);

/* The rank began on its cables at `began_at`. */
rondo_status cluster_check_run(const struct job *job, const struct rank_entry *info,
                               double began_at, const struct cluster_check_client *client);

#endif
