/* Runs a census on this machine's real ports. */
#ifndef RONDO_JOIN_CANVASS_H
#define RONDO_JOIN_CANVASS_H

#include "join/handshake.h"
#include "join/seats.h"
#include "protocol/discovery/roster.h"

enum canvass_topic { CANVASS_CABLING, CANVASS_HEALTH };

struct canvass_plan {
  struct key key;
  const char *job; /* its identity */
  int udp_port;
  enum canvass_topic topic;
  double deadline;
  bool is_alone;    /* all the job's ranks are on this machine, so nothing need be sent */
  bool needs_ipv6;  /* to be there already; else it may yet come */
  struct seat seat; /* this rank's */
};

struct canvass {
  struct roster roster; /* of all the machines, or of those that were found in time */
  int seat;
  bool is_decided;
};

/* All ranks of the job call it. Missing machines are no failure. */
rondo_status canvass_run(struct pool *pool, const struct canvass_plan *plan, struct canvass *found);

/* A key for one use. Jobs with the same secret and different names get different ones, and so take
 * each other for strangers. */
void canvass_derive_key(const struct canvass_plan *plan, const char *use, unsigned char *key,
                        size_t size);

#endif
