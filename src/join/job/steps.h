/* The steps of job_read, in their order, and what they share. */
#ifndef RONDO_JOIN_JOB_STEPS_H
#define RONDO_JOIN_JOB_STEPS_H

#include "join/job/job.h"

/* Where a job's ranks are. Start it with the first two fields set, and the rest zero. */
struct placement {
  const rondo_options *options;
  struct job *job;
  const char **hosts; /* by rank, from a host file; or NULL */
  int *first_rank;    /* by host that has ranks, and one more */
  int host_count;
  /* Where a launcher may read the host file otherwise. */
  bool gathers_lines, skips_slots;
};

/* RONDO_CLUSTER=auto: gives the job its topology and rank, from the cables themselves. Its `found`
 * has the machines, even if some are missing. */
rondo_status discovery_find(const rondo_options *options, struct job *job);

/* Otherwise: gives the job its rank, and its topology unless it has one. */
rondo_status placement_read(struct placement *p);

/* Fills in the job's `connect_plan`, once all the rest is set: the rank's cables, ports and key,
 * and the summary of the job that neighbours compare. */
rondo_status job_plan_connecting(struct placement *p);

/* A rank that is not on the machine that the host file gives it tells its neighbours, which takes
 * up to two seconds, and then fails. */
rondo_status machine_check(struct placement *p);

double job_connect_timeout(const rondo_options *options);

/* The key that the secret stands for. Without a secret, it is one that everybody has. */
rondo_status job_read_key(const rondo_options *options, bool is_across_hosts, struct key *key,
                          bool *has_secret);

/* The address of the end that an arc leaves, or NULL if the job states none. */
const char *stated_address(const struct placement *p, int arc);

/* Whether all the addresses are loopback. */
bool is_on_one_host(const struct placement *p);

/* Ranks share a host if they have one address. */
bool is_inside_host(const struct placement *p, int cable);
int count_inside_hosts(const struct placement *p);

#endif
