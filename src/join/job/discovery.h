/* RONDO_CLUSTER=auto: the job's topology and this rank's number, from the cables themselves. */
#ifndef RONDO_JOIN_JOB_DISCOVERY_H
#define RONDO_JOIN_JOB_DISCOVERY_H

#include "join/discover/flooding_io.h"
#include "join/job/job.h"

/* Gives the job its topology and rank. Its `found` has the machines, even if some are missing. */
rondo_status discovery_find(const rondo_options *options, struct job *job);

/* For flooding again, once the job's connections are planned. */
struct flooding_plan discovery_follow_up(const struct job *job, enum flooding_topic topic,
                                         double deadline);

#endif
