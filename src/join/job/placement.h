/* Where a job's ranks are: its topology, and their hosts and addresses. */
#ifndef RONDO_JOIN_JOB_PLACEMENT_H
#define RONDO_JOIN_JOB_PLACEMENT_H

#include "join/job/job.h"

/* Start it with the first two fields set, and the rest zero. */
struct placement {
  const rondo_options *options;
  struct job *job;
  const char **hosts; /* by rank, from a host file; or NULL */
  int *first_rank;    /* by host that has ranks, and one more */
  int host_count;
  /* Where a launcher may read the host file otherwise. */
  bool gathers_lines, skips_slots;
};

/* Gives the job its rank, and its topology unless it has one. */
rondo_status placement_read(struct placement *p);

/* The address of the end that an arc leaves, or NULL if the job states none. */
const char *stated_address(const struct placement *p, int arc);

/* Whether all the addresses are loopback. */
bool is_on_one_host(const struct placement *p);

/* Ranks share a host if they have one address. */
bool is_inside_host(const struct placement *p, int cable);
int count_inside_hosts(const struct placement *p);

#endif
