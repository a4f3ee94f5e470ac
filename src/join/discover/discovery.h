/* RONDO_CLUSTER=auto: the job's topology and this rank's number, from the cables themselves. */
#ifndef RONDO_JOIN_DISCOVER_DISCOVERY_H
#define RONDO_JOIN_DISCOVER_DISCOVERY_H

#include "join/discover/census_io.h"
#include "join/settings/job.h"

/* Gives the job its topology and rank. Its `found` has the machines, even if some are missing. */
rondo_status discovery_find(const rondo_options *options, struct job *job);

/* For a later census of a job whose connections are planned. */
struct census_io_plan discovery_follow_up(const struct job *job, enum census_io_topic topic,
                                          double deadline);

#endif
