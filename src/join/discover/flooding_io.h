/* Runs the flooding protocol on this machine's real ports. */
#ifndef RONDO_JOIN_DISCOVER_FLOODING_IO_H
#define RONDO_JOIN_DISCOVER_FLOODING_IO_H

#include "join/connect/handshake.h"
#include "join/discover/local_ranks.h"
#include "protocol/discovery/machine_map.h"

enum flooding_topic { TOPIC_CABLING, TOPIC_HEALTH };

struct flooding_plan {
  struct key key;
  const char *job; /* its identity */
  int udp_port;
  enum flooding_topic topic;
  double deadline;
  bool is_alone;          /* all the job's ranks are on this machine, so nothing need be sent */
  bool needs_address;     /* on some port already; else one may yet come */
  bool warns;             /* of what it suspects, while it waits */
  bool all_have_started;  /* so a rank that is missing for long is not merely late */
  bool has_launcher;      /* which runs on this machine */
  struct rank_entry info; /* this rank's */
};

struct flooding_result {
  struct machine_map map; /* of all the machines, or of those that were found in time */
  int local_index;
  bool is_decided;
};

/* All ranks of the job call it. Missing machines are no failure. */
rondo_status flooding_io_run(struct pool *pool, const struct flooding_plan *plan,
                             struct flooding_result *found);

/* A key for one use. Jobs with the same secret and different names get different ones, and so
 * ignore each other. */
void flooding_io_derive_key(const struct flooding_plan *plan, const char *use, unsigned char *key,
                            size_t size);

#endif
