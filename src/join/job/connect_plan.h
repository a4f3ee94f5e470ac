/* What a rank needs to reach its neighbours: its cables, ports and key, and the summary of the job
 * that they compare. */
#ifndef RONDO_JOIN_JOB_CONNECT_PLAN_H
#define RONDO_JOIN_JOB_CONNECT_PLAN_H

#include "join/job/placement.h"

double job_connect_timeout(const rondo_options *options);

/* The key that the secret stands for. Without a secret, it is one that everybody has. */
rondo_status job_read_key(const rondo_options *options, bool is_across_hosts, struct key *key,
                          bool *has_secret);

/* Fills in the job's `connect_plan`, once all the rest is set. */
rondo_status job_plan_connecting(struct placement *p);

#endif
