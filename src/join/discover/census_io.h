/* Runs a census on this machine's real ports. */
#ifndef RONDO_JOIN_DISCOVER_CENSUS_IO_H
#define RONDO_JOIN_DISCOVER_CENSUS_IO_H

#include "join/connect/handshake.h"
#include "join/discover/seats.h"
#include "protocol/discovery/roster.h"

enum census_io_topic { CENSUS_IO_CABLING, CENSUS_IO_HEALTH };

struct census_io_plan {
  struct key key;
  const char *job; /* its identity */
  int udp_port;
  enum census_io_topic topic;
  double deadline;
  bool is_alone;    /* all the job's ranks are on this machine, so nothing need be sent */
  bool needs_ipv6;  /* to be there already; else it may yet come */
  struct seat seat; /* this rank's */
};

struct census_io {
  struct roster roster; /* of all the machines, or of those that were found in time */
  int seat;
  bool is_decided;
};

/* All ranks of the job call it. Missing machines are no failure. */
rondo_status census_io_run(struct pool *pool, const struct census_io_plan *plan,
                           struct census_io *found);

/* A key for one use. Jobs with the same secret and different names get different ones, and so take
 * each other for strangers. */
void census_io_derive_key(const struct census_io_plan *plan, const char *use, unsigned char *key,
                          size_t size);

#endif
